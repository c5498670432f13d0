"""How a quantity changes along a sweep."""

import math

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


def transient_steps(recipe: str, tokens: int, decay: float) -> float:
    """How long the codebook is ruled by how it was started, and not by what was learnt.

    Under the reference recipe an unused code is decayᵘ times its start, over a count that smoothing
    holds near 1e-5 / (1 - decay). It is back under a hundredth of its start after u updates, of
    which a step makes one for each token.
    """
    if recipe != "reference" or not decay:
        return 1
    return max(1, math.log(0.01 * 1e-5 / (1 - decay), decay) / tokens)


def since_transient(distances: pd.DataFrame) -> pd.DataFrame:
    """Fig. 13's later records, with each distance's relative change since the first of them."""
    rows = with_tokens(distances).sort_values("step", kind="stable")
    ends = list(map(transient_steps, rows["recipe"], rows["tokens"], rows["decay"], strict=True))
    rows = rows[rows["step"] > ends]
    measures = ["eq5_distance", "shape_distance"]
    first = rows.groupby(["recipe", "channel", "seed"])[measures].transform("first")
    change = rows[measures] / first - 1
    return rows.assign(eq5_change=change["eq5_distance"], shape_change=change["shape_distance"])


def change_per_doubling(rows: pd.DataFrame, x: str, y: str) -> pd.Series:
    """For each seed, the relative change of `y` when `x` doubles: a least-squares power law."""

    def fit(sweep: pd.DataFrame) -> float:
        means = sweep.groupby(x)[y].mean()
        if len(means) < 2 or not (means > 0).all():
            return np.nan
        return 2 ** np.polyfit(np.log2(means.index), np.log2(means), 1)[0] - 1

    return pd.Series({seed: fit(sweep) for seed, sweep in rows.groupby("seed")})
