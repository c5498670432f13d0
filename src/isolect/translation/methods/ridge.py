"""Ridge regression from the speaker's vectors to the listener's own."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from isolect.translation.methods.pilots import Pilots
from isolect.translation.transform_coding import principal_axes
from isolect.translation.translator import LocalMap

_MOST_FEATURES = 600
_PENALTY = 8.0  # as if this many cells had shown each weight to be zero; less if cells are few
_CELLS_AT_ONCE = 2048


def fit(pilots: Pilots) -> LocalMap:
    return weighted_ridge(pilots, None)[0]


def weighted_ridge(pilots: Pilots, weights: Tensor | None) -> tuple[LocalMap, Tensor]:
    """The map, and the weighted second moments of its neighbourhoods' features."""
    reach = min(pilots.reach, 2 * max(pilots.grid) - 1)
    cells, targets = pilots.noisy(pilots.heard), pilots.on_grid(pilots.own)
    heard = cells.flatten(0, 2)
    mean = heard.mean(dim=0)
    variances, axes = principal_axes(heard - mean, _MOST_FEATURES // reach**2)
    # One scale for all axes, not whitening: the penalty then falls on the faint, noisy ones.
    # A speaker that always says the same has no axes, only rounding errors in its mean.
    basis = axes / variances[0].sqrt() * (heard != heard[0]).any()
    features = LocalMap(mean=mean, basis=basis).features(cells)
    offset = targets.mean(dim=(0, 1, 2))
    penalty = min(_PENALTY, len(heard) / 100)
    kernel, moments = regress(features, targets - offset, reach, penalty, weights)
    # The centre cell's 1 carries the offset, which is thereby kept from the penalty.
    kernel[:, reach // 2, reach // 2, -1] += offset
    return LocalMap(mean=mean, basis=basis, linear=kernel), moments


def regress(
    features: Tensor, targets: Tensor, reach: int, penalty: float, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The kernel that best maps one grid to the other, and its inputs' second moments."""
    size, cells = features.shape[-1] * reach**2, math.prod(features.shape[1:3])
    # These want float64, so like every factorisation here they stay on the CPU.
    moments = torch.zeros(size, size, dtype=torch.float64)
    crossed = torch.zeros(size, targets.shape[-1], dtype=torch.float64)
    for first in range(0, len(features), step := max(1, _CELLS_AT_ONCE // cells)):
        some = slice(first, first + step)
        roots = 1 if weights is None else weights[some].sqrt().reshape(-1, 1)
        rows = _neighbourhoods(features[some], reach) * roots
        moments += (rows.T @ rows).cpu()
        crossed += (rows.T @ (targets[some].flatten(0, 2) * roots)).cpu()
    solution = (
        torch.linalg.solve(moments + penalty * torch.eye(size), crossed).T.float().contiguous()
    )
    kernel = solution.view(-1, reach, reach, features.shape[-1]).to(features.device)
    return kernel, (moments / len(features) / cells).float()


def _neighbourhoods(cells: Tensor, reach: int) -> Tensor:
    """Each cell's reach x reach surroundings as one row, with zeros beyond the edge."""
    margin = reach // 2
    padded = functional.pad(cells, (0, 0, margin, margin, margin, margin))
    windows = padded.unfold(1, reach, 1).unfold(2, reach, 1).permute(0, 1, 2, 4, 5, 3)
    return windows.reshape(-1, reach**2 * cells.shape[-1])
