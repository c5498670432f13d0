"""Tables of what was recorded during training (Figs. 10 to 12, and 14). Imports no torch."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isolect.data.experiment import load_experiment
from isolect.evaluation.metrics import blind_loss
from isolect.tables import write_table
from isolect.training.trace import Trace, load_traces

# How look-ups were counted -> the trace's (records, codes) array.
_COUNTINGS = {"all": "counts", "equal": "counts_equal"}


def settled(steps: Any) -> Any:
    """Which of these steps, an array or a column, lie in the last quarter of training."""
    return steps > 0.75 * steps.max()


def tabulate_traces(
    output: Path, population: Path, dataset: Path, partition: Path, of: str
) -> None:
    """Each agent's "curves" or "usage"."""
    traces, tabulate = load_traces(population), {"curves": curves, "usage": usage}[of]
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
        seen = split.validation if "test_loss" in trace else split.train[agent]
        late = settled(trace["step"])
        row = {
            "agent": agent,
            "settled_loss": float(trace.get("test_loss", trace["loss"])[late].mean()),
            "blind_loss": blind_loss(samples[seen[:: max(1, len(seen) // 2000)]]),
        }
        if "counts" in trace:
            row["codes_used"] = int(trace["counts"][late].any(axis=0).sum())
        rows.append(row)
    return pd.DataFrame(rows)
