"""How far apart agents' codebooks are (Figs. 2 and 13). Imports no torch.

A codebook is an (L, M/N) array: one row per code.
"""

from collections.abc import Sequence
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from isolect.evaluation.metrics import principal_plane
from isolect.evaluation.traces import outcomes, traces_with
from isolect.tables import write_table

_TINY = np.finfo(np.float64).tiny


def average_distance(codebooks: Sequence[np.ndarray]) -> float:
    """Eq. 5: the mean over pairs of agents of the Frobenius distance, code i against code i."""
    return float(pdist(np.reshape(codebooks, (len(codebooks), -1))).mean())


def code_length(codebook: np.ndarray) -> float:
    """The root-mean-square length of the codes."""
    return float(np.sqrt(np.square(codebook, dtype=np.float64).sum(axis=1).mean()))


def shape_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean distance from a code to the other codebook's nearest, both scaled to length 1.

    This is the Chamfer distance, taken both ways. Reordering or rescaling either leaves it as is.
    """
    a, b = (book.astype(np.float64) / max(code_length(book), _TINY) for book in (first, second))
    squared = a @ (-2 * b.T)
    squared += np.square(a).sum(axis=1)[:, None]
    squared += np.square(b).sum(axis=1)
    return float(np.mean([np.sqrt(squared.min(axis).clip(0)).mean() for axis in (0, 1)]))


def closest_cosine(codebook: np.ndarray, other: np.ndarray | None = None) -> float:
    """The mean cosine of a code with its best match in `other`, or else among its fellows."""
    books = [book.astype(np.float64) for book in (codebook, codebook if other is None else other)]
    a, b = (book / np.linalg.norm(book, axis=1, keepdims=True).clip(_TINY) for book in books)
    cosines = a @ b.T
    if other is None:
        np.fill_diagonal(cosines, -1)
    return float(cosines.max(axis=1).mean())


def track_distances(output: Path, population: Path, dataset: Path, partition: Path) -> None:
    """One row per recorded step and agent; the distances belong to the whole population."""
    traces = traces_with("codebook", population)
    rows = []
    for record, step in enumerate(traces[0]["step"]):
        books = [trace["codebook"][record] for trace in traces]
        distances = {
            "eq5_distance": average_distance(books),
            "shape_distance": np.mean([shape_distance(*pair) for pair in combinations(books, 2)]),
        }
        rows += [
            {"step": step, "agent": agent, "code_length": code_length(book), **distances}
            for agent, book in enumerate(books)
        ]
    write_table(pd.DataFrame(rows).merge(outcomes(traces, dataset, partition), on="agent"), output)


def compare_codebooks(output: Path, population: Path, dataset: Path, partition: Path) -> None:
    """Rows with an `x` and `y` place one code; rows with an `other` agent compare two codebooks."""
    traces = traces_with("codebook", population)
    books = [trace["codebook"][-1] for trace in traces]
    plane, shares = principal_plane(np.concatenate(books))
    codes = pd.DataFrame(plane.astype(np.float32), columns=["x", "y"]).assign(
        agent=np.repeat(np.arange(len(books)), len(books[0])), x_share=shares[0], y_share=shares[1]
    )
    pairs = pd.DataFrame(
        {"agent": i, "other": j, "cosine": closest_cosine(books[i], None if i == j else books[j])}
        for i, j in product(range(len(books)), repeat=2)
    )
    rows = pd.concat([codes, pairs])
    write_table(rows.merge(outcomes(traces, dataset, partition), on="agent"), output)
