"""What agents accept as samples, and the 0..1 scale on which they work."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isolect.errors import IsolectError

Shape = tuple[int, ...]


_ROUNDING = 1e-3  # by which pixels may miss 0..1


def as_tensor(values: Any, name: str) -> Tensor:
    if isinstance(values, Tensor):
        return values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise IsolectError(f"{name} must all have one shape. Resize or pad them first.") from error
    if array.dtype.kind not in "biuf":
        raise IsolectError(f"{name} must be an array of numbers, not of {array.dtype}.")
    native = np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    return torch.from_numpy(np.require(array, native, ["C", "W"]))


def as_samples(samples: Any, expected: Shape = ()) -> Tensor:
    """Check images (n, height, width[, channels]) or table rows (n, columns).

    Samples of the `expected` shape are not suspected of having their channels first.
    """
    samples = as_tensor(samples, "Samples")
    if not 2 <= samples.ndim <= 4 or 0 in samples.shape:
        raise IsolectError(
            f"Samples of shape {tuple(samples.shape)} cannot be used. Pass one or more images as "
            "(n, height, width) or (n, height, width, channels), or table rows as (n, columns)."
        )
    if samples.ndim == 4 and samples.shape[1:] != expected:
        height, width, channels = samples.shape[1:]
        if min(width, channels) > 4 and (height <= 4 or height < width == channels):
            raise IsolectError(
                f"Samples of shape {tuple(samples.shape)} seem to have their channels first. Pass "
                "(n, height, width, channels), as np.moveaxis(samples, 1, -1) gives. If they do "
                f"have {channels} channels, swap height and width."
            )
    if samples.dtype == torch.uint8:
        return samples
    if not samples.is_floating_point():
        raise IsolectError(
            f"Samples of type {samples.dtype} have no known range. "
            "Pass uint8 values, or floats scaled to 0..1."
        )
    samples = samples.float()
    low, high = map(float, samples.detach().aminmax())
    if not math.isfinite(low + high):
        raise IsolectError("The samples hold NaN or infinite values. Remove or fill them first.")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        where = _unscaled_part(samples.detach()) if samples.ndim == 2 else ("these", samples)
        if where:
            raise IsolectError(
                f"Float samples must be on a 0..1 scale, but {where[0]} run from "
                f"{where[1].min():g} to {where[1].max():g}. Pass images as uint8, and scale "
                "tables with isolect.scale_table."
            )
    return samples


def _unscaled_part(rows: Tensor) -> tuple[str, Tensor] | None:
    """Held-out rows may stray outside the range of the training rows, but few of them far."""
    far, filled = ((rows - 0.5).abs() > 1).sum(dim=0), (rows != 0).sum(dim=0)
    if not 0 <= rows.median() <= 1 or far.sum() > max(2, int(filled.sum()) / 4):
        return "these", rows
    for column in ((far > 2) & (4 * far > filled)).nonzero().flatten().tolist():
        return f"the values of column {column}", rows[:, column]
    return None


def grid_shape(sample_shape: Shape) -> tuple[int, int, int]:
    """Any sample as (height, width, channels). A table row is one pixel of many channels."""
    if len(sample_shape) == 1:
        return 1, 1, sample_shape[0]
    return sample_shape[0], sample_shape[1], sample_shape[2] if len(sample_shape) == 3 else 1


def to_unit(samples: Any) -> Tensor:
    """Samples as float32 (n, height, width, channels), with uint8 values scaled to 0..1."""
    values = samples if isinstance(samples, Tensor) else as_samples(samples)
    unit = values.float().div_(255) if values.dtype == torch.uint8 else values.float()
    return unit.reshape(len(unit), *grid_shape(tuple(unit.shape[1:])))
