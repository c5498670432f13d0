"""Scaling of tables."""

import numpy as np
from numpy.typing import ArrayLike

from isolect.data.partition import Split
from isolect.errors import IsolectError


def scale_table(rows: ArrayLike, split: Split) -> np.ndarray:
    """Map each column's range over the training rows to 0..1, as float32 (n, features).

    Validation rows have no say in the range, so they may fall outside it.
    """
    table = np.asarray(rows, np.float64)
    if table.ndim != 2 or not np.isfinite(table).all():
        raise IsolectError(
            f"The table, of shape {table.shape}, must be (rows, columns) of finite numbers. "
            "Fill in or remove missing values."
        )
    training = table[np.unique(np.concatenate(split.train))]
    low, span = training.min(axis=0), np.ptp(training, axis=0)
    return ((table - low) / np.where(span > 0, span, 1)).astype(np.float32)
