"""Ridge regression from the speaker's vectors to the listener's own."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from isolect.translation.methods.pilots import Pilots
from isolect.translation.translator import Translator

_MOST_FEATURES = 600
_FAINTEST = 1e-6  # share of the first component's variance below which the rest is rounding
_PENALTY = 8.0  # as if this many cells had shown each weight to be zero; less if cells are few


def leading_axes(moments: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of a symmetric matrix and, as columns, their eigenvectors."""
    values, vectors = (part.to(moments) for part in torch.linalg.eigh(moments.cpu()))
    keep = min(most, max(1, int((values > _FAINTEST * values[-1]).sum())))
    return values.flip(0)[:keep].clamp(min=1e-20), vectors.flip(1)[:, :keep]


def principal_axes(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """`leading_axes` of the rows' second moments, through the smaller of the two Gram matrices."""
    if rows.shape[1] <= len(rows):
        return leading_axes(rows.T @ rows / len(rows), most)
    values, mixtures = leading_axes(rows @ rows.T / len(rows), most)
    return values, functional.normalize(rows.T @ mixtures, dim=0)


def fit_ridge(pilots: Pilots, reach: int) -> Translator:
    return weighted_ridge(pilots, reach, torch.ones(len(pilots.own), 1, *pilots.grid))[0]


def weighted_ridge(pilots: Pilots, reach: int, weights: Tensor) -> tuple[Translator, Tensor]:
    """The translator, and the weighted second moments of its features."""
    reach = min(reach, 2 * max(pilots.grid) - 1)
    heard, targets = pilots.on_grid(pilots.heard).flatten(0, 2), pilots.on_grid(pilots.own)
    mean = heard.mean(dim=0)
    variances, axes = principal_axes(heard - mean, _MOST_FEATURES // reach**2)
    # One scale for all axes, not whitening: the penalty then falls on the faint, noisy ones.
    # A speaker that always says the same has no axes, only rounding errors in its mean.
    basis = axes / variances[0].sqrt() * (heard != heard[0]).any()
    translator = Translator(method="ridge", reach=reach, mean=mean, basis=basis, **pilots.shapes)

    roots = weights.to(heard).sqrt().reshape(-1, 1)
    offset = targets.mean(dim=(0, 1, 2))
    wanted = (targets - offset).flatten(0, 2) * roots
    size = (basis.shape[1] + 1) * reach**2
    # These are small and want float64, so like every factorisation here they stay on the CPU.
    moments = torch.zeros(size, size, dtype=torch.float64)
    crossed = torch.zeros(size, wanted.shape[1], dtype=torch.float64)
    done = 0
    for features in translator.features(pilots.heard):
        rows = features.flatten(0, 2)
        these = slice(done, done := done + len(rows))
        rows = rows * roots[these]
        moments += (rows.T @ rows).cpu()
        crossed += (rows.T @ wanted[these]).cpu()
    penalty = min(_PENALTY, len(heard) / 100) * torch.eye(size).to(moments)
    linear = torch.linalg.solve(moments + penalty, crossed).to(heard)
    # The centre cell's 1 carries the offset, which is thereby kept from the penalty.
    linear[(basis.shape[1] + 1) * (reach**2 // 2 + 1) - 1] += offset
    return replace(translator, linear=linear), (moments / len(heard)).to(heard)
