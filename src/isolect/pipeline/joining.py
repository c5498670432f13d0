"""The steps that make one table, or a few numbers, of many jobs' tables."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from isolect.evaluation.losses import mean_losses, whole_messages
from isolect.storage import write_text
from isolect.tables import read_table, write_table


def collect_tables(output: Path, tables: list[Path], labels: list[list[Any]]) -> None:
    named = zip(tables, labels, strict=True)
    parts = [_labelled(read_table(path), dict(own)) for path, own in named]
    write_table(pd.concat(parts, ignore_index=True), output)


def _labelled(table: pd.DataFrame, labels: dict[str, Any]) -> pd.DataFrame:
    # NaN, unlike None, leaves a column such as overlap numeric.
    columns = {k: float("nan") if v is None else v for k, v in labels.items() if k not in table}
    return pd.concat([pd.DataFrame(columns, index=table.index), table], axis="columns")


def join_pairs(output: Path, tables: list[Path], pair_tables: int) -> None:
    """Stack the first tables. The rest give `handshake_loss` to the pairs that tried one."""
    pairs = pd.concat(map(read_table, tables[:pair_tables]), ignore_index=True)
    if handshakes := tables[pair_tables:]:
        pair = ["dataset", "channel", "optimiser", "overlap", "seed", "speaker", "listener"]
        tried = pd.concat(map(read_table, handshakes))[[*pair, "loss"]].assign(part="both")
        pairs = pairs.merge(tried.rename(columns={"loss": "handshake_loss"}), how="left")
    write_table(pairs, output)


def write_metrics(output: Path, pairs: Path | None = None) -> None:
    """Mean losses for `dvc metrics show`. DVC wants the file even from a build without Fig. 5."""
    metrics = {}
    if pairs:
        losses = mean_losses(whole_messages(read_table(pairs)), ["dataset", "channel"])
        for dataset, rows in losses.set_index("channel").groupby("dataset"):
            metrics[dataset] = rows.drop(columns="dataset").astype(float).round(5).to_dict("index")
    write_text(output, json.dumps(metrics, indent=1) + "\n")
