"""Assign segments to their nearest codes, on whichever device holds them."""

from typing import NamedTuple

import torch
from torch import Tensor

from isolect.kernels.search import assign

_DISTANCES_AT_ONCE = 1 << 25  # 128 MB


class Assignment(NamedTuple):
    indices: Tensor  # (n,)
    quantized: Tensor  # (n, d)
    counts: Tensor  # (L,) segments per code
    sums: Tensor  # (L, d) of each code's segments


def nearest_codes(segments: Tensor, codebook: Tensor) -> Assignment:
    """Search float32 `segments` (n, d) in `codebook` (L, d). A tie goes to the first code."""
    if not segments.is_cpu:
        return nearest_codes_in_torch(segments, codebook)
    found = Assignment(
        torch.empty(len(segments), dtype=torch.int64),
        segments.new_empty(segments.shape),
        torch.zeros(len(codebook), dtype=torch.int64),
        codebook.new_zeros(codebook.shape),
    )
    assign(*(tensor.contiguous().numpy() for tensor in (segments, codebook, *found)))
    return found


def nearest_codes_in_torch(segments: Tensor, codebook: Tensor) -> Assignment:
    """The same search for devices that have no compiled kernel, in pieces of bounded size."""
    centre = segments.mean(dim=0)  # small coordinates keep |c|² - 2x·c accurate
    codes = codebook - centre
    norms = codes.square().sum(dim=1)
    with torch.autocast(segments.device.type, enabled=False):
        pieces = segments.split(max(1, _DISTANCES_AT_ONCE // len(codebook)))
        nearest = [torch.addmm(norms, p - centre, codes.T, alpha=-2).argmin(dim=1) for p in pieces]
    indices = torch.cat(nearest)
    counts = indices.new_zeros(len(codebook)).index_add_(0, indices, torch.ones_like(indices))
    sums = torch.zeros_like(codebook).index_add_(0, indices, segments)
    return Assignment(indices, codebook[indices], counts, sums)
