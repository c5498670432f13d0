"""A chain of convolutions in Triton, as matrix products whose rows are gathered on the way.

A convolution links a `fine` grid to a `coarse` one, and its transpose goes the other way. So one
kernel does the forward and backward passes of both, with the bias, skip and ReLU in the same pass.
Values are (n, height, width, channels), and weights (taps, fine channels, coarse channels).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from isolect.accelerators.fusing import Chain, Layer, Layers

_ROWS = 128
_PROGRAMS = 64  # for a weight's gradient. More would fill the card, but other agents do that.


@triton.jit
def _convolve(  # type: ignore[no-untyped-def]
    inputs, weight, bias, added, gate, outputs, count,
    H: tl.constexpr, W: tl.constexpr, C: tl.constexpr,
    OUT_H: tl.constexpr, OUT_W: tl.constexpr, OUT_C: tl.constexpr,
    SIDE: tl.constexpr, STRIDE: tl.constexpr, PAD: tl.constexpr,
    UP: tl.constexpr, RELU: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # Going up, outputs fall into STRIDE² phases, each of which meets only its own taps.
    STEP: tl.constexpr = STRIDE if UP else 1
    TAPS: tl.constexpr = (SIDE + STEP - 1) // STEP
    ROWS_H: tl.constexpr = (OUT_H + STEP - 1) // STEP
    ROWS_W: tl.constexpr = (OUT_W + STEP - 1) // STEP
    phase_y, phase_x = tl.program_id(2) // STEP, tl.program_id(2) % STEP
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    image = row // (ROWS_H * ROWS_W)
    y, x = row // ROWS_W % ROWS_H * STEP + phase_y, row % ROWS_W * STEP + phase_x
    real = (image < count) & (y < OUT_H) & (x < OUT_W)
    if UP:
        top, left = (y + PAD) // STRIDE, (x + PAD) // STRIDE
    else:
        top, left = y * STRIDE - PAD, x * STRIDE - PAD
    corner = inputs + ((image * H + top) * W + left) * C
    SIGN: tl.constexpr = -1 if UP else 1

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for first in range(0, TAPS * TAPS * C, BLOCK_K):
        k = tl.multiple_of(first, BLOCK_K) + tl.arange(0, BLOCK_K)
        tap_y, tap_x, channel = k // (C * TAPS), k // C % TAPS, k % C
        down, right = SIGN * tap_y[None, :], SIGN * tap_x[None, :]
        there = (top + down >= 0) & (top + down < H) & (left + right >= 0) & (left + right < W)
        there &= real & (tap_y[None, :] < TAPS)
        values = tl.load(corner + ((down * W + right) * C + channel[None, :]), there, 0)
        if UP:
            tap_y = tap_y * STRIDE + (phase_y + PAD) % STRIDE
            tap_x = tap_x * STRIDE + (phase_x + PAD) % STRIDE
            at = ((tap_y * SIDE + tap_x) * (OUT_C * C) + channel)[:, None] + column * C
        else:
            at = k[:, None] * OUT_C + column
        known = ((tap_y < SIDE) & (tap_x < SIDE))[:, None] & (column < OUT_C)
        total = tl.dot(values, tl.load(weight + at, known, 0), total)

    place, here = ((image * OUT_H + y) * OUT_W + x) * OUT_C + column, real & (column < OUT_C)
    if bias is not None:
        total += tl.load(bias + column, column < OUT_C, 0)
    if added is not None:
        total += tl.load(added + place, here, 0)
    if RELU:
        total = tl.where(total < 0, 0, total)  # a NaN stays
    if gate is not None:
        total = tl.where(tl.load(gate + place, here, 0) > 0, total, 0)
    tl.store(outputs + place, total, here)


@triton.jit
def _correlate(  # type: ignore[no-untyped-def]
    fine, coarse, parts, count, span,
    H: tl.constexpr, W: tl.constexpr, C: tl.constexpr,
    OUT_H: tl.constexpr, OUT_W: tl.constexpr, OUT_C: tl.constexpr,
    SIDE: tl.constexpr, STRIDE: tl.constexpr, PAD: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """A weight's gradient from each `span` blocks of the coarse grid's places."""
    K: tl.constexpr = SIDE * SIDE * C
    k = tl.program_id(0) * BLOCK_K + tl.arange(0, BLOCK_K)
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    down, right = (k // (C * SIDE) - PAD)[None, :], (k // C % SIDE - PAD)[None, :]
    shifted = fine + ((down * W + right) * C + (k % C)[None, :])
    total = tl.zeros((BLOCK_K, BLOCK_N), tl.float32)
    for block in range(span):
        row = (tl.program_id(2) * span + block) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
        image, y, x = row // (OUT_H * OUT_W), row // OUT_W % OUT_H * STRIDE, row % OUT_W * STRIDE
        there = (y + down >= 0) & (y + down < H) & (x + right >= 0) & (x + right < W)
        there &= (image < count) & (k[None, :] < K)
        values = tl.load(shifted + ((image * H + y) * W + x) * C, there, 0)
        others = tl.load(coarse + row * OUT_C + column, (image < count) & (column < OUT_C), 0)
        total = tl.dot(tl.trans(values), others, total)
    place = (tl.program_id(2) * K + k[:, None]) * OUT_C + column
    tl.store(parts + place, total, (k[:, None] < K) & (column < OUT_C))


def _block(size: int, most: int) -> int:
    return min(max(triton.next_power_of_2(size), 16), most)


def _product(
    layer: Layer,
    up: bool,
    inputs: Tensor,
    weight: Tensor,
    outputs: Tensor,
    bias: Tensor | None = None,
    added: Tensor | None = None,
    gate: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    count, height, width, channels = outputs.shape
    step, columns = layer.stride if up else 1, _block(channels, 128)
    rows = count * triton.cdiv(height, step) * triton.cdiv(width, step)
    depth = _block(triton.cdiv(layer.kernel, step) ** 2 * inputs.shape[3], 64)
    _convolve[triton.cdiv(rows, _ROWS), triton.cdiv(channels, columns), step * step](
        *(inputs, weight, bias, added, gate, outputs, count, *inputs.shape[1:], *outputs.shape[1:]),
        *(layer.kernel, layer.stride, layer.padding, up, relu, _ROWS, columns, depth),
        num_warps=8 if columns == 128 else 4,
    )
    return outputs


def _weight_gradient(layer: Layer, fine: Tensor, coarse: Tensor) -> Tensor:
    """In torch's layout. The parts are added in a fixed order."""
    side, channels, rows = layer.kernel, coarse.shape[3], 64
    depth, columns = _block(side**2 * fine.shape[3], 128), _block(channels, 128)
    tiles = triton.cdiv(side**2 * fine.shape[3], depth), triton.cdiv(channels, columns)
    blocks = triton.cdiv(coarse.numel() // channels, rows)
    span = triton.cdiv(blocks * tiles[0] * tiles[1], _PROGRAMS)
    shape = triton.cdiv(blocks, span), side, side, fine.shape[3], channels
    parts = fine.new_empty(shape, dtype=torch.float32)
    _correlate[(*tiles, len(parts))](
        *(fine, coarse, parts, len(fine), span, *fine.shape[1:], *coarse.shape[1:]),
        *(side, layer.stride, layer.padding, rows, columns, depth),
        num_warps=8 if depth == columns == 128 else 4,
    )
    return parts.sum(dim=0).permute(3, 2, 0, 1)


def _copy(tensor: Tensor, order: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    moved = tensor.permute(order)
    return moved.new_empty(moved.shape, dtype=dtype).copy_(moved)


class _Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layers: Layers, dtype: torch.dtype, inputs: Tensor, *rest: Tensor) -> Any:
        values, weights, given = [_copy(inputs, (0, 2, 3, 1), dtype)], [], iter(rest)
        for number, layer in enumerate(layers, start=1):
            weights.append(_copy(next(given), (2, 3, 1, 0), dtype))
            bias, skipped = next(given) if layer.bias else None, values[-2] if layer.skip else None
            shape = len(inputs), *map(layer.output_side, values[-1].shape[1:3]), layer.outputs
            outputs = inputs.new_empty(shape, dtype=torch.float if number == len(layers) else dtype)
            factors = layer, layer.transposed, values[-1], weights[-1]
            values.append(_product(*factors, outputs, bias, skipped, relu=layer.relu))
        ctx.layers = layers
        ctx.save_for_backward(*values[:-1], *weights)
        return values[-1]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        layers, saved = ctx.layers, ctx.saved_tensors
        gradient, skipped = _copy(incoming, (0, 1, 2, 3), saved[0].dtype), None
        found: list[Tensor | None] = []
        for number, layer in reversed(list(enumerate(layers))):
            inputs, weight = saved[number], saved[len(layers) + number]
            if layer.bias:
                found.append(gradient.flatten(0, 2).sum(dim=0, dtype=torch.float32))
            grids = (gradient, inputs) if layer.transposed else (inputs, gradient)
            found.append(_weight_gradient(layer, *grids))
            if not number and not ctx.needs_input_grad[2]:
                return None, None, None, *reversed(found)
            earlier = torch.empty_like(inputs, dtype=inputs.dtype if number else torch.float32)
            gate = inputs if number and layers[number - 1].relu else None
            _product(layer, not layer.transposed, gradient, weight, earlier, None, skipped, gate)
            gradient, skipped = earlier, gradient if layer.skip else None
        return None, None, gradient.permute(0, 3, 1, 2), *reversed(found)


def convolve(chain: Chain, inputs: Tensor, dtype: torch.dtype) -> Tensor:
    """Float32 (n, channels, height, width) in and out, with factors rounded to `dtype`."""
    return _Convolutions.apply(chain.layers, dtype, inputs, *chain.parameters()).permute(0, 3, 1, 2)


def run_chain(chain: Chain, inputs: Tensor, in_bfloat16: bool) -> Tensor | None:
    if not in_bfloat16 or chain.layers[0].linear or inputs.ndim != 4:
        return None
    count, _, height, width = inputs.shape
    sizes = [inputs.numel()]
    for layer in chain.layers:
        height, width = layer.output_side(height), layer.output_side(width)
        sizes.append(count * height * width * layer.outputs)
    if max(sizes) >= 1 << 30:  # places are counted in 32 bits
        return None
    return convolve(chain, inputs, torch.bfloat16)
