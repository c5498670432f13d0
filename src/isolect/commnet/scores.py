"""The step that turns a run into rows of a learning curve."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from isolect.channels.lookup import token_count
from isolect.commnet.runs import Run, load_run
from isolect.commnet.settings import RunSettings
from isolect.commnet.tasks.base import make_environment
from isolect.tables import write_table


def bits_per_message(settings: RunSettings) -> float:
    """Continuous values count as 32 bits each."""
    if settings.controller == "independent":
        return 0.0
    if settings.controller == "discrete":
        return math.log2(settings.symbols)
    if settings.channel is None:
        return 32.0 * settings.hidden
    if tokens := token_count(settings.channel):
        return tokens * math.log2(settings.codebook_size)
    return 32.0 * settings.message_dim if settings.channel in ("ae", "vae") else math.nan


def describe(run: Run) -> dict[str, Any]:
    """The columns that say which run a row came from."""
    settings = asdict(run.settings)
    names = ("task", "module", "training", "optimiser", "returns", "reset_on_join", "batch_size")
    local = "" if run.settings.reach is None else "_local"
    return {
        "controller": run.settings.controller + local,
        "channel": run.settings.channel or "",
        **{name: settings[name] for name in names},
        "budget": run.settings.env_steps,
        "vision": getattr(make_environment(run.settings, 1), "vision", 0),
        "bits": bits_per_message(run.settings),
        "seed": run.seed,
    }


def curve_table(run: Run) -> pd.DataFrame:
    """One row per evaluation. The row marked `final` is the run's result."""
    curve = pd.DataFrame(run.curve).sort_index(axis="columns")
    return (
        pd.DataFrame(describe(run), curve.index)
        .join(curve)
        .assign(final=curve.index == len(curve) - 1)
    )


def write_curve(output: Path, run: Path) -> None:
    write_table(curve_table(load_run(run)), output)
