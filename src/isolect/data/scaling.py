"""Scaling of tables, in which no single cell can swamp the loss."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from isolect.data.partition import Split
from isolect.errors import IsolectError

STRAY_BEYOND = 3  # widths of a column's usual range
STRAY_SHARE = 0.05  # values that fill more of a column belong to it, however far out they lie


def scale_table(rows: ArrayLike, split: Split) -> np.ndarray:
    """Map each column's range over all agents' training rows to 0..1, as float32 (n, features).

    Validation rows and stray cells (such as 9999 among 0..100) have no say in the range, and are
    moved to its nearer end if they lie outside it. A warning names the first stray cell.
    """
    scaled, strays = scale_columns(rows, split)
    if len(strays):
        row, column = strays[0]
        warnings.warn(
            f"rows[{row}, {column}] = {np.asarray(rows)[row, column]} lies far from the rest of "
            f"its column, and was moved to the end of their range. Such cells: {len(strays):,}.",
            stacklevel=2,
        )
    return scaled


def scale_columns(rows: ArrayLike, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The scaled table, and the (row, column) of each stray cell."""
    table = np.asarray(rows, np.float64)
    if table.ndim != 2 or not np.isfinite(table).all():
        raise IsolectError(
            f"The table, of shape {table.shape}, must be (rows, columns) of finite numbers. "
            "Fill in or remove missing values."
        )
    training = np.unique(np.concatenate(split.train))
    scaled, is_stray = np.empty(table.shape, np.float32), np.empty(table.shape, bool)
    for k, column in enumerate(table.T):
        is_stray[:, k] = find_strays(column, column[training])
        usual = column[training][~is_stray[training, k]]
        scaled[:, k] = np.clip((column - usual.min()) / (np.ptp(usual) or np.inf), 0, 1)
    return scaled, np.argwhere(is_stray)


def find_strays(column: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Mark the values that lie far outside the narrowest range that holds most of `reference`.

    It is a range of distinct values, so that neither many zeros nor a repeated 9999 move it.
    """
    distinct, is_stray = np.unique(reference), np.zeros(len(column), bool)
    if len(distinct) < 3:
        return is_stray
    spare = min(len(distinct) - 2, max(2, int(STRAY_SHARE * len(distinct))))
    lows, highs = distinct[: spare + 1], distinct[-spare - 1 :]
    k = np.argmin(highs - lows)
    reach = STRAY_BEYOND * (highs[k] - lows[k])
    for beyond, fence in ((np.less, lows[k] - reach), (np.greater, highs[k] + reach)):
        if max(1, beyond(reference, fence).sum()) <= STRAY_SHARE * len(reference):
            is_stray |= beyond(column, fence)
    return is_stray
