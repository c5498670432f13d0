"""What agents accept as samples, and the 0..1 scale on which they work."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from isolect.errors import IsolectError

Shape = tuple[int, ...]


def as_samples(samples: Any) -> Tensor:
    """Check images (n, height, width[, channels]) or table rows (n, columns)."""
    if not isinstance(samples, Tensor):
        array = np.asarray(samples)
        if array.dtype.kind not in "biuf":
            raise IsolectError(f"Samples must be an array of numbers, not of {array.dtype}.")
        samples = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if not 2 <= samples.ndim <= 4 or 0 in samples.shape:
        raise IsolectError(
            f"Samples of shape {tuple(samples.shape)} cannot be used. Pass one or more images as "
            "(n, height, width) or (n, height, width, channels), or table rows as (n, columns)."
        )
    if samples.dtype == torch.uint8:
        return samples
    if not samples.is_floating_point():
        raise IsolectError(
            f"Samples of type {samples.dtype} have no known range. "
            "Pass uint8 values, or floats scaled to 0..1."
        )
    if not samples.isfinite().all():
        raise IsolectError("The samples hold NaN or infinite values. Remove or fill them first.")
    # Held-out table rows may stray outside the range of the training rows; images may not.
    typical = samples.median() if samples.ndim == 2 else samples
    if typical.min() < 0 or typical.max() > 1:
        raise IsolectError(
            f"Float samples must be on a 0..1 scale, but these run from {samples.min():g} to "
            f"{samples.max():g}. Pass images as uint8, and scale tables with isolect.scale_table."
        )
    return samples.float()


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
