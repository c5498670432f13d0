"""How a quantity changes along a sweep."""

import numpy as np
import pandas as pd

from isolect.channels.lookup import token_count


def with_tokens(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the vqN channels, with N as the column `tokens`."""
    rows = table.assign(tokens=table["channel"].map(token_count)).dropna(subset="tokens")
    return rows.astype({"tokens": int})


def once_started(curves: pd.DataFrame) -> pd.DataFrame:
    """Leave out the record of the first step, which shows only the initial weights."""
    return curves[curves["step"] > 1]


def change_per_doubling(rows: pd.DataFrame, x: str, y: str) -> pd.Series:
    """For each seed, the relative change of `y` when `x` doubles: a least-squares power law."""

    def fit(sweep: pd.DataFrame) -> float:
        means = sweep.groupby(x)[y].mean()
        if len(means) < 2 or not (means > 0).all():
            return np.nan
        return 2 ** np.polyfit(np.log2(means.index), np.log2(means), 1)[0] - 1

    return pd.Series({seed: fit(sweep) for seed, sweep in rows.groupby("seed")})
