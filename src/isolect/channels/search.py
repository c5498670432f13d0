"""Assign segments to their nearest codes, on whichever device holds them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from isolect.accelerators.cpu.search import assign

_DISTANCES_AT_ONCE = 1 << 24  # 64 MB: one token of the paper's largest batch and codebook


class Assignment(NamedTuple):
    indices: Tensor  # (n,)
    quantized: Tensor  # (n, d)
    counts: Tensor  # (L,) segments per code
    sums: Tensor  # (L, d) of each code's segments


Search = Callable[[Tensor, Tensor], Assignment]


def nearest_codes(segments: Tensor, codebook: Tensor) -> Assignment:
    """Search float32 `segments` (n, d) in `codebook` (L, d) on the CPU. Ties go to the first."""
    found = Assignment(
        torch.empty(len(segments), dtype=torch.int64),
        segments.new_empty(segments.shape),
        torch.zeros(len(codebook), dtype=torch.int64),
        codebook.new_zeros(codebook.shape),
    )
    assign(*(tensor.contiguous().numpy() for tensor in (segments, codebook, *found)))
    return found


def warm_up() -> None:
    """Compile or load the kernel."""
    nearest_codes(torch.zeros(1, 1), torch.zeros(1, 1))


def nearest_codes_in_torch(segments: Tensor, codebook: Tensor) -> Assignment:
    """The same search in fixed shapes, for any device, `torch.vmap` and `torch.compile`."""
    # Small coordinates keep |c|² - 2x·c accurate. One overflow must not move all the others.
    centre = segments.nan_to_num(0, 0, 0).mean(dim=0)
    codes = codebook - centre
    norms, slopes = codes.square().sum(dim=1), -2 * codes.T
    with torch.autocast(segments.device.type, enabled=False):
        pieces = segments.split(max(1, _DISTANCES_AT_ONCE // len(codebook)))
        indices = torch.cat([((p - centre) @ slopes).add_(norms).argmin(dim=1) for p in pieces])
    places = indices[:, None].expand(segments.shape)
    sums = torch.zeros_like(codebook).scatter_add(0, places, segments)
    quantized = codebook.gather(0, places)
    return Assignment(indices, quantized, count_codes(indices, len(codebook)), sums)


def count_codes(indices: Tensor, size: int) -> Tensor:
    """`bincount`, without waiting for the device to report the largest index."""
    ones = torch.ones_like(indices, dtype=torch.int32)
    return ones.new_zeros(size).scatter_add(0, indices, ones)
