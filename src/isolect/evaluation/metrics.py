"""Measures of communication, and a loss's two controls. All take arrays or CPU tensors."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from isolect.errors import IsolectError


class LewisScore(NamedTuple):
    accuracy: float
    chance: float


def blind_loss(samples: ArrayLike) -> float:
    """The loss of always guessing the samples' mean, on the 0..1 scale."""
    rows = np.asarray(samples)
    # A few columns at a time, since the variance takes a float64 copy.
    parts = np.array_split(rows.reshape(len(rows), -1), 1 + rows.size // 2**22, axis=1)
    variances = np.concatenate([part.var(axis=0, dtype=np.float64) for part in parts])
    return float(variances.mean()) / (255**2 if rows.dtype == np.uint8 else 1)


def with_controls(loss: float, spread: float, blind: float, count: int) -> dict[str, float]:
    """The loss of pictures y of `count` samples x, with the shuffled and blind losses.

    `spread` is the mean of (y - mean x)². Over all a and b, (y_a - x_b)² has the mean
    spread + blind; the shuffled loss leaves out a = b.
    """
    shuffled = (count * (spread + blind) - loss) / (count - 1)
    return {"loss": loss, "shuffled_loss": shuffled, "blind_loss": blind}


def picture_losses(pictures: ArrayLike, samples: ArrayLike) -> dict[str, float]:
    """`loss`, `shuffled_loss` and `blind_loss` of a listener's pictures of 2 samples or more."""
    y, x = _paired_rows(pictures, samples)
    loss, spread = (float(np.square(y - target).mean()) for target in (x, x.mean(axis=0)))
    return with_controls(loss, spread, blind_loss(x), len(x))


def psnr(loss: float) -> float:
    """Peak signal-to-noise ratio in decibels, from a mean squared error on the 0..1 scale."""
    if loss < 0:
        raise IsolectError(f"loss={loss}: pass a mean squared error, which is 0 or more.")
    return -10 * math.log10(loss) if loss else math.inf


def principal_plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, 2) coordinates on the two principal axes, and each axis's share of the variance."""
    centred = points.astype(np.float64) - points.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return centred @ axes[:, :-3:-1], variances[:-3:-1] / variances.sum()


def lewis_game(pictures: ArrayLike, samples: ArrayLike, distractors: int = 9) -> LewisScore:
    """How often a listener's picture is nearer its own sample than all of some random others.

    This is the exact mean over every draw of distractors, so it needs no seed. Ties are broken at
    random, and a listener that ignores the message scores exactly `chance`.
    """
    drawn, true = _paired_rows(pictures, samples)
    if drawn.shape != true.shape:
        raise IsolectError("Pictures and samples differ in size. Pass one picture for each sample.")
    if not 1 <= distractors < len(true):
        raise IsolectError(
            f"distractors={distractors}: with {len(true)} samples, use 1 to {len(true) - 1}."
        )
    # Equal samples share one column of the product, so that their distances tie exactly.
    distinct, which = np.unique(true.view(f"V{true[0].nbytes}").ravel(), return_inverse=True)
    kinds = distinct.view(true.dtype).reshape(len(distinct), -1)
    # ways[k]: the chance that all the distractors fall among k given others.
    others = len(true) - 1
    draws = math.comb(others, distractors)
    ways = [math.comb(k, distractors) / draws for k in range(len(true))]
    # A sample tied with t others takes each of their t + 1 ranks equally often.
    running = np.concatenate([[0], np.cumsum(ways)])
    lengths, wins = np.square(kinds).sum(axis=1), []
    for start in range(0, len(true), 1024):
        distances = (lengths - 2 * drawn[start : start + 1024] @ kinds.T)[:, which]
        right = distances.diagonal(start)[:, None]
        farther, level = (distances > right).sum(axis=1), (distances == right).sum(axis=1)
        wins.append((running[farther + level] - running[farther]) / level)
    return LewisScore(float(np.concatenate(wins).mean()), 1 / (1 + distractors))


def code_entropy(indices: ArrayLike) -> float:
    """Bits per index, from how often each code occurs."""
    array = np.asarray(indices)
    if not array.size or array.dtype.kind not in "iu":
        raise IsolectError("There are no indices to count. Pass a discrete message's indices.")
    counts = np.unique(array, return_counts=True)[1]
    return float(counts @ np.log2(counts.sum() / counts) / counts.sum())


def perplexity(indices: ArrayLike) -> float:
    """The number of evenly used codes that would have the same entropy."""
    return 2 ** code_entropy(indices)


def topographic_similarity(
    samples: ArrayLike, messages: ArrayLike, pairs: int = 2000, seed: int = 0
) -> float:
    """Spearman's correlation between the distances of samples and those of their messages.

    Distances are Euclidean, but Hamming for messages of integers, such as indices. They are taken
    over all pairs of different samples or, if there are more than `pairs`, over that many, drawn by
    `seed` without repeats. NaN if either distance never varies.
    """
    from scipy.stats import rankdata  # slow to import, and needed here only

    discrete = np.asarray(messages).dtype.kind in "iub"
    true, sent = _paired_rows(samples, messages, scale_second=False)
    if len(true) < 3 or pairs < 3:
        raise IsolectError("Topographic similarity needs at least 3 samples and 3 pairs.")
    total = math.comb(len(true), 2)
    drawn = np.random.default_rng(seed).choice(total, min(pairs, total), replace=False)
    # Pair number t joins sample t mod n to the one 1 + t // n places on, round a ring.
    first = drawn % len(true)
    second = (first + 1 + drawn // len(true)) % len(true)

    def distance_ranks(rows: np.ndarray, hamming: bool) -> np.ndarray:
        gaps = (rows[i] - rows[j] for i, j in zip(first, second, strict=True))
        return rankdata([np.count_nonzero(gap) if hamming else gap @ gap for gap in gaps])

    ranks = distance_ranks(true, False), distance_ranks(sent, discrete)
    return float(np.corrcoef(*ranks)[0, 1]) if all(map(np.ptp, ranks)) else math.nan


def _paired_rows(
    first: ArrayLike, second: ArrayLike, scale_second: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Both as one float row per sample, with uint8 images brought to the 0..1 scale."""
    rows = []
    for array, scale in [(np.asarray(first), True), (np.asarray(second), scale_second)]:
        if not array.size or not array.ndim or not np.isfinite(array).all():
            raise IsolectError("A measure got no values, or some that are NaN or infinite.")
        unit = array / 255 if scale and array.dtype == np.uint8 else array
        rows.append(np.ascontiguousarray(unit.reshape(len(array), -1), dtype=np.float64))
    if len(rows[0]) != len(rows[1]):
        raise IsolectError(f"Got {len(rows[0])} and {len(rows[1])} samples. Pass equally many.")
    return rows[0], rows[1]
