"""Lossy coding of a matrix: its leading components, rounded to one step and entropy-coded."""

import math

import numpy as np
import torch
from torch import Tensor

from isolect.channels.packing import Reader, damaged, float_bytes, integer_bytes, pack, unpack

_MOST_COMPONENTS, _MOST_LEVELS = 64, 1 << 12
_AXIS_LEVELS = 7  # either side of zero. Coarse will do: coefficients are fitted to the rounded axes
_FAINTEST = 0.5  # root mean square, in steps, of a component that is worth its bits


def principal_axes(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """`leading_axes` of the rows' second moments, through the smaller of the two Gram matrices."""
    if rows.shape[1] <= len(rows):
        return leading_axes(rows.T @ rows / len(rows), most)
    values, mixtures = leading_axes(rows @ rows.T / len(rows), most)
    return values, torch.nn.functional.normalize(rows.T @ mixtures, dim=0)


def leading_axes(moments: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of a symmetric matrix and, as columns, their eigenvectors."""
    values, vectors = (part.to(moments) for part in torch.linalg.eigh(moments.cpu().double()))
    keep = min(most, max(1, int((values > 1e-6 * values[-1]).sum())))  # the rest is rounding
    return values.flip(0)[:keep].clamp(min=1e-20), vectors.flip(1)[:, :keep]


def compress(rows: Tensor, most_bytes: int) -> bytes:
    """The finest coding that fits, else the coarsest. One step for all: reverse water-filling."""
    squares, axes = principal_axes(rows, _MOST_COMPONENTS)
    levels = (axes / axes.abs().amax(dim=0).clamp(min=1e-20) * _AXIS_LEVELS).round()
    axes = _orthonormal(levels)
    coefficients = rows @ axes

    def coded(step: float) -> bytes:
        keep = max(1, int((squares.sqrt() > _FAINTEST * step).sum()))
        symbols = (coefficients[:, :keep] / step).round()
        lows, sizes = symbols.amin(dim=0), (symbols.amax(dim=0) - symbols.amin(dim=0) + 1).long()
        first = pack((levels[:, :keep] + _AXIS_LEVELS).numpy(), [2 * _AXIS_LEVELS + 1] * keep, True)
        second = pack((symbols - lows).numpy(), sizes.tolist(), entropy_coded=True)
        header = integer_bytes(keep, len(first), len(second)) + float_bytes([step])
        return header + np.array([lows, sizes], "<i2").tobytes() + first + second

    coarse = max(float(coefficients.abs().max()), 1e-20)
    fine, best = coarse * 2 / (_MOST_LEVELS - 2), coded(coarse)
    for _ in range(9):
        if len(data := coded(step := math.sqrt(fine * coarse))) <= most_bytes:
            coarse, best = step, data
        else:
            fine = step
    return best


def decompress(reader: Reader, count: int, width: int) -> Tensor:
    """Undo `compress`, for a matrix (count, width) whose size the caller has limited."""
    (keep, first, second), (step,) = reader.integers(3), reader.floats(1)
    if not 1 <= keep <= min(_MOST_COMPONENTS, width):
        raise damaged(reader.kind, f"it gives {keep} components")
    lows, sizes = np.frombuffer(reader.take(4 * keep), "<i2").reshape(2, keep)
    if sizes.min() < 1 or sizes.max() > _MOST_LEVELS:
        raise damaged(reader.kind, "a component's range is past the limit")
    levels = unpack(reader.take(first), width, [2 * _AXIS_LEVELS + 1] * keep) - _AXIS_LEVELS
    symbols = torch.from_numpy(unpack(reader.take(second), count, sizes.tolist()) + lows)
    return symbols * float(step) @ _orthonormal(torch.from_numpy(levels)).T


def _orthonormal(levels: Tensor) -> Tensor:
    """Gram-Schmidt on the columns. Signs are fixed, so that every machine gets the same axes."""
    axes, triangle = torch.linalg.qr(levels.double())
    return (axes * torch.where(triangle.diagonal() < 0, -1, 1)).float()
