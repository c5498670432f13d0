"""The step that writes the headline numbers for `dvc metrics show`."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from isolect.storage import atomic_path
from isolect.tables import read_table


def headline(pairs: pd.DataFrame, by: Sequence[str] = ("dataset", "channel")) -> pd.DataFrame:
    """Mean losses over all pairs, and over the settings that `by` does not name."""
    pairs = pairs[pairs.part == "both"]
    is_own = pairs.speaker == pairs.listener
    losses = {
        "own": pairs.loss.where(is_own),
        "stranger": pairs.loss.mask(is_own),
        "shuffled": pairs.shuffled_loss.mask(is_own),
        "blind": pairs.blind_loss.mask(is_own),
    }
    return pd.DataFrame(losses).groupby([pairs[column] for column in by], sort=False).mean()


def write_metrics(output: Path, pairs: Path | None = None) -> None:
    """DVC wants the file even from a build without Fig. 5, which leaves it empty."""
    by_dataset = headline(read_table(pairs)).groupby("dataset") if pairs else []
    metrics = {
        dataset: rows.droplevel("dataset").astype(float).round(5).to_dict("index")
        for dataset, rows in by_dataset
    }
    with atomic_path(output) as temporary:
        temporary.write_text(json.dumps(metrics, indent=1) + "\n", encoding="utf-8")
