"""The code search in Triton. It stores no distances.

Each code's segments are summed as integers, so the order in which threads add them cannot matter.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS = 64
_WIDE = 16  # values in a segment, from which distances are worth a matrix product
_VALUES_MOVED = 1024  # by one program


@triton.jit(do_not_specialize=["rows", "token"])
def _search(  # type: ignore[no-untyped-def]
    segments, codes, centre, unit, indices, quantized, tallies, rows, token,
    TOKENS: tl.constexpr, D: tl.constexpr, L: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_D: tl.constexpr, WIDE: tl.constexpr,
):  # fmt: skip
    codes += token * (L * D)
    tallies += token * (L * (D + 1))
    row = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)
    inside, place = row < rows, row * TOKENS + token
    best = tl.full((BLOCK_N, BLOCK_L), float("inf"), tl.float32)
    best_low = tl.zeros((BLOCK_N, BLOCK_L), tl.int32)
    for low in range(0, L, BLOCK_L):
        code = low + tl.arange(0, BLOCK_L)
        gap = tl.zeros((BLOCK_N, BLOCK_L), tl.float32)
        if WIDE:
            # Small coordinates keep |c|² - 2x·c accurate.
            for first in tl.static_range(0, D, BLOCK_D):
                dim = first + tl.arange(0, BLOCK_D)[None, :]
                middle = tl.load(centre + dim, dim < D, 0)
                x = tl.load(segments + place[:, None] * D + dim, inside[:, None] & (dim < D), 0)
                c = tl.load(codes + code[:, None] * D + dim, (code[:, None] < L) & (dim < D), 0)
                c -= middle
                gap = tl.dot(2 * (middle - x), tl.trans(c), gap, input_precision="tf32x3")
                gap += tl.sum(c * c, 1)[None, :]
        else:
            for d in tl.static_range(D):
                step = (
                    tl.load(segments + place * D + d, inside, 0)[:, None]
                    - tl.load(codes + code * D + d, code < L, 0)[None, :]
                )
                gap += step * step
        nearer = gap < best
        if L % BLOCK_L:
            nearer &= code[None, :] < L
        best, best_low = tl.where(nearer, gap, best), tl.where(nearer, low, best_low)
    is_best = best == tl.min(best, 1)[:, None]
    index = tl.min(tl.where(is_best, best_low + tl.arange(0, BLOCK_L)[None, :], L - 1), 1)

    tl.store(indices + place, index, inside)
    tl.atomic_add(tallies + index * (D + 1) + D, 1, inside, sem="relaxed")
    scale = 1 / tl.load(unit)
    for first in tl.static_range(0, D, BLOCK_D):
        dim = first + tl.arange(0, BLOCK_D)[None, :]
        here, at = inside[:, None] & (dim < D), place[:, None] * D + dim
        tl.store(quantized + at, tl.load(codes + index[:, None] * D + dim, here), here)
        whole = (tl.load(segments + at, here, 0) * scale).to(tl.int64)
        tl.atomic_add(tallies + index[:, None] * (D + 1) + dim, whole, here, sem="relaxed")


@triton.jit(do_not_specialize=["rows", "token"])
def _move(  # type: ignore[no-untyped-def]
    codes, counts, sums, unit, tallies, finite, rows, token, share, epsilon,
    D: tl.constexpr, L: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """`Update._move`, from row `token` of `codes` and `counts` to the next."""
    codes += token * (L * D)
    counts += token * L
    tallies += token * (L * (D + 1))
    before = tl.zeros((BLOCK,), tl.float32)
    for low in range(0, L, BLOCK):
        some = low + tl.arange(0, BLOCK)
        before += tl.load(counts + some, some < L, 0)
    weight = (1 - share) * tl.sum(before) + share * rows

    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    here, code, learns = at < L * D, at // D, tl.load(finite)
    old_count, old_sum = tl.load(counts + code, here, 1), tl.load(sums + at, here, 0)
    used = tl.load(tallies + code * (D + 1) + D, here, 0).to(tl.float32)
    added = tl.load(tallies + at + code, here, 0).to(tl.float32) * tl.load(unit)
    count = (old_count + share * (used - old_count) + epsilon) * (weight / (weight + L * epsilon))
    total = old_sum + share * (added - old_sum)
    total = tl.where(tl.abs(total) > 1e-30, total, 0)
    tl.store(sums + at, total, here & learns)
    tl.store(counts + L + code, tl.where(learns, count, old_count), here & (at % D == 0))
    tl.store(codes + L * D + at, tl.where(learns, total / count, tl.load(codes + at, here)), here)


class _Searching:
    """Of segments (rows x tokens, d), a token at a time. Each token has tallies of its own."""

    def __init__(self, segments: Tensor, size: int, tokens: int) -> None:
        self.segments, self.tokens = segments.contiguous(), tokens
        self.rows, width = len(segments) // tokens, segments.shape[1]
        self.centre = segments.nan_to_num(0, 0, 0).mean(dim=0) if width >= _WIDE else segments
        # Sums count in this unit, the smallest in which none can overflow.
        largest = torch.linalg.vector_norm(segments, torch.inf)
        self.unit = largest.clamp_(min=1e-15).mul_(self.rows / 2**62)
        self.indices = segments.new_empty(len(segments), dtype=torch.int64)
        self.quantized = torch.empty_like(self.segments)
        self.tallies = self.indices.new_zeros(tokens, size, width + 1)  # the sums, then the count

    def search(self, codes: Tensor, token: int) -> None:
        size, width = codes.shape[-2:]
        tensors = self.segments, codes, self.centre, self.unit, self.indices, self.quantized
        wide = width >= _WIDE
        blocks = _ROWS, 64 if wide else 16, min(triton.next_power_of_2(width), 64)
        _search[triton.cdiv(self.rows, _ROWS),](
            *(*tensors, self.tallies, self.rows, token, self.tokens, width, size, *blocks, wide),
            num_stages=1,
        )


def assign(segments: Tensor, codebook: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The fields of an `Assignment`, for one segment or more."""
    found = _Searching(segments, len(codebook), tokens=1)
    with torch.cuda.device_of(segments):
        found.search(codebook.contiguous(), 0)
    tallies = found.tallies[0]
    return found.indices, found.quantized, tallies[:, -1], tallies[:, :-1] * found.unit


def assign_in_turn(
    segments: Tensor, tokens: int, state: list[Tensor], finite: Tensor, decay: float, epsilon: float
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The `reference` recipe, in two launches a token. `state` is the codebook, counts and sums.

    It returns the indices, their codes, and the codebook that each token met.
    """
    codebook, counts, sums = state
    (size, width), found = codebook.shape, _Searching(segments, len(codebook), tokens)
    codes, tallied = (now.expand(tokens + 1, *now.shape).contiguous() for now in (codebook, counts))
    with torch.cuda.device_of(segments):
        for token in range(tokens):
            found.search(codes, token)
            _move[triton.cdiv(size * width, _VALUES_MOVED),](
                *(codes, tallied, sums, found.unit, found.tallies, finite, found.rows, token),
                *(1 - decay, epsilon, width, size, _VALUES_MOVED),
            )
    codebook.copy_(codes[-1])
    counts.copy_(tallied[-1])
    return found.indices, found.quantized, list(codes[:-1])
