"""Tables of what was recorded during training (`training`, Figs. 10 to 12, and 14)."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isolect.data.experiment import load_experiment
from isolect.errors import IsolectError
from isolect.evaluation.metrics import blind_loss
from isolect.tables import write_table
from isolect.training.trace import Trace, load_traces

# How look-ups were counted -> the trace's (records, codes) array.
_COUNTINGS = {"all": "counts", "equal": "counts_equal"}
_NEEDS_CODES = "This figure needs a channel with a codebook, such as vq8"
_CURES = {
    "counts": f"{_NEEDS_CODES}.",
    "codebook": f"{_NEEDS_CODES}, trained at overlap 0.1 or on all the data.",
    "validation_loss": "Train them with validate=True.",
}


def settled(steps: Any) -> Any:
    """Which of these steps, an array or a column, lie in the last quarter of training."""
    return steps > 0.75 * steps.max()


def traces_with(name: str, population: Path) -> list[Trace]:
    """The agents' traces, which must have recorded `name`."""
    traces = load_traces(population)
    if name not in traces[0]:
        raise IsolectError(f"The agents of {population} did not record {name}. {_CURES[name]}")
    return traces


def tabulate_traces(
    output: Path, population: Path, dataset: Path, partition: Path, of: str
) -> None:
    """Each agent's "curves", "training" (curves with a validation loss) or "usage"."""
    tabulate = usage if of == "usage" else curves
    needed = {"curves": "loss", "training": "validation_loss", "usage": "counts"}[of]
    traces = traces_with(needed, population)
    rows = pd.concat([tabulate(trace).assign(agent=agent) for agent, trace in enumerate(traces)])
    write_table(rows.merge(outcomes(traces, dataset, partition), on="agent"), output)


def curves(trace: Trace) -> pd.DataFrame:
    """The recorded losses and, of a codebook, the share of codes that each step used."""
    table = pd.DataFrame({name: trace[name] for name in sorted(trace) if trace[name].ndim == 1})
    for counting, name in _COUNTINGS.items():
        if name in trace:
            table[f"used_{counting}"] = (trace[name] > 0).mean(axis=1)
    return table


def usage(trace: Trace) -> pd.DataFrame:
    """The codes' shares of a step's look-ups, largest first, averaged over the settled steps."""
    tables = []
    for counting, name in _COUNTINGS.items():
        counts = trace[name][settled(trace["step"])].astype(np.float64)
        shares = counts / counts.sum(axis=1, keepdims=True)
        columns = {
            "counting": counting,
            "rank": np.arange(1, counts.shape[1] + 1),
            "share": np.sort(shares, axis=1).mean(axis=0)[::-1].astype(np.float32),
            "share_variance": shares.var(axis=1).mean(),
            "look_ups": counts.sum(axis=1).mean(),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)


def outcomes(traces: list[Trace], dataset: Path, partition: Path) -> pd.DataFrame:
    """One row per agent, with what shows whether it learned: see `claims.flags`."""
    samples, split = load_experiment(dataset, partition)
    rows = []
    for agent, trace in enumerate(traces):
        # The blind guess for a training loss is the mean of the agent's own training samples.
        loss = next(name for name in ("test_loss", "validation_loss", "loss") if name in trace)
        seen = split.train[agent] if loss == "loss" else split.validation
        late = settled(trace["step"])
        row = {
            "agent": agent,
            "settled_loss": float(trace[loss][late].mean()),
            "blind_loss": blind_loss(samples[seen[:: max(1, len(seen) // 2000)]]),
        }
        if "counts" in trace:
            row["codes_used"] = int(trace["counts"][late].any(axis=0).sum())
        rows.append(row)
    reached = {"overlap_reached": split.overlap_reached} if split.overlap_reached < 1 else {}
    return pd.DataFrame(rows).assign(**reached)
