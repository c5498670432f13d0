"""Run a chain of layers on the tile kernels, as one autograd operation.

The kernels work on multiples of 16 images and 16 channels, so the rest is filled with zeros.
"""

import copy
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from isolect.accelerators.cpu import convolutions, patches
from isolect.accelerators.cpu.products import SIDE
from isolect.accelerators.cpu.vectors import cpu_has
from isolect.accelerators.fusing import Chain, Layer, Layers, split

HAS_BFLOAT16 = cpu_has("avx512bf16")
_MOST_LINEAR_WEIGHTS = 1 << 18  # beyond, packing them costs more than the kernels save


class Program(NamedTuple):
    tables: tuple[np.ndarray, np.ndarray, np.ndarray]  # stages, starts, links
    placements: np.ndarray  # of each weight and bias among the kernels' floats
    float_count: int
    unfolds: bool  # the first layer works on patches
    folds: bool  # the last one does
    input_shape: tuple[int, int, int]  # (height, width, channels), as the kernels see them
    output_shape: tuple[int, int, int]
    packed_bytes: int
    activation_bytes: int  # of one block of images
    scratch_bytes: int


def _filled(count: int) -> int:
    return -(-count // SIDE) * SIDE


def _suits_patches(layer: Layer, colours: int) -> bool:
    sizes = layer.kernel, layer.stride, layer.padding, layer.output_padding
    return sizes == (4, 2, 1, 0) and colours < SIDE


def _links(layer: Layer, before: tuple[int, int], after: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Input position, tap and output position of every product, between grids of those sizes."""
    if layer.transposed:
        return _links(layer._replace(transposed=False), after, before)[::-1]
    (height, width), (rows, columns) = before, after
    row, column, down, across = np.indices((rows, columns, layer.kernel, layer.kernel))
    y = row * layer.stride + down - layer.padding
    x = column * layer.stride + across - layer.padding
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    tap = down * layer.kernel + across
    return (y * width + x)[inside], tap[inside], (row * columns + column)[inside]


@lru_cache(maxsize=256)
def _compile(layers: Layers, height: int, width: int, value_bytes: int) -> Program | None:
    """None if the kernels should not or cannot take it. They check no bounds themselves."""
    if any(each.linear and each.inputs * each.outputs > _MOST_LINEAR_WEIGHTS for each in layers):
        return None
    first, last, tile_bytes = layers[0], layers[-1], value_bytes * SIDE * SIDE
    unfolds = _suits_patches(first, first.inputs) and not (
        first.transposed or height % 2 or width % 2
    )
    folds = _suits_patches(last, last.outputs) and last.transposed
    size = (height // 2, width // 2) if unfolds else (height, width)
    input_shape = *size, 16 * first.inputs if unfolds else _filled(first.inputs)
    stages = np.zeros(len(layers), convolutions.STAGE)
    placements: list[tuple[int, ...]] = []
    starts: list[int] = []
    links: list[np.ndarray] = []

    def add_list(group: np.ndarray, groups: int, left: np.ndarray, right: np.ndarray) -> int:
        """Store tile offsets sorted by `group`; return where their ranges begin in `starts`."""
        order, begins = np.argsort(group, kind="stable"), len(starts)
        starts.extend(sum(map(len, links)) + np.searchsorted(group[order], np.arange(groups + 1)))
        links.append(tile_bytes * np.stack([left, right], axis=1)[order])
        return begins

    floats = packed = held = largest = 0
    for number, (stage, layer) in enumerate(zip(stages, layers, strict=True)):
        unfolded, folded = unfolds and number == 0, folds and number == len(layers) - 1
        inputs = layer.inputs if unfolded else _filled(layer.inputs)
        outputs = layer.outputs if folded else _filled(layer.outputs)
        # Here weights are (inputs, taps, outputs) if transposed, else (taps, inputs, outputs).
        taps, weight_count = layer.kernel**2, layer.kernel**2 * inputs * outputs
        if layer.transposed:
            matrices = layer.inputs, layer.outputs, taps, taps, taps * outputs, 0, outputs
        else:
            matrices = 1, layer.outputs, layer.inputs * taps, taps, 0, outputs, inputs * outputs
        placements.append((floats, *matrices))
        if layer.bias:
            placements.append((floats + weight_count, 1, layer.outputs, 1, 1, 0, 0, 0))
        bias_count = _filled(outputs)
        if unfolded or folded:  # on patches, it is a 1 x 1 convolution; `fold` adds the bias
            inputs, outputs = (16 * inputs, outputs) if unfolded else (inputs, 16 * outputs)
            layer = layer._replace(kernel=1, stride=1, padding=0, bias=layer.bias and unfolded)
        before, size = size, (layer.output_side(size[0]), layer.output_side(size[1]))
        if min(*before, *size) < 1 or layer.output_padding >= layer.stride:
            return None
        source, tap, target = _links(layer, before, size)
        tiles_in, tiles_out, taps = inputs // SIDE, outputs // SIDE, layer.kernel**2
        positions_in, positions_out = before[0] * before[1], size[0] * size[1]
        input_bytes = positions_in * tiles_in * tile_bytes
        row_stride, tap_stride = (taps, 1) if layer.transposed else (1, inputs)
        values = {
            "positions_in": positions_in,
            "positions_out": positions_out,
            "tiles_in": tiles_in,
            "tiles_out": tiles_out,
            "taps": taps,
            "relu": layer.relu,
            "skip": layer.skip,
            "weights": 4 * floats,
            "row_stride": 4 * outputs * row_stride,
            "tap_stride": 4 * outputs * tap_stride,
            "bias": 4 * (floats + weight_count) if layer.bias else -1,
            "packed": packed,
            "source": held,
            "target": held + input_bytes,
            "by_output": add_list(target, positions_out, source * tiles_in, tap * tiles_in),
            "by_input": add_list(source, positions_in, target * tiles_out, tap * tiles_out),
            "by_tap": add_list(tap, taps, source, target),
        }
        for name, value in values.items():
            stage[name] = value
        floats += weight_count + bias_count
        packed += value_bytes * weight_count
        held += input_bytes
        largest = max(largest, input_bytes, positions_out * tiles_out * tile_bytes)
    if max(largest, packed) >= 2**31:  # links are int32
        return None
    tables = stages, np.array(starts), np.concatenate(links).astype(np.int32)
    sizes = input_shape, (*size, outputs), packed, held, largest
    return Program(tables, np.array(placements), floats, unfolds, folds, *sizes)


def _aligned(*shape: int, dtype: torch.dtype = torch.float32) -> np.ndarray:
    """torch aligns memory to cache lines, and NumPy does not."""
    return torch.empty(shape, dtype=dtype).numpy()


def _addresses(tensors: Iterable[Tensor | None]) -> np.ndarray:
    return np.array([0 if tensor is None else tensor.data_ptr() for tensor in tensors])


def _as_images(values: Tensor) -> np.ndarray:
    """(n, channels[, height, width]) -> (n, height, width, channels)."""
    array = values.numpy(force=True)
    return array[:, None, None] if array.ndim == 2 else array.transpose(0, 2, 3, 1)


def _as_tensor(images: np.ndarray, count: int, channels: int, linear: bool) -> Tensor:
    """Undo `_as_images`, and drop the zeros that filled the tiles."""
    images = images[:count, ..., :channels]
    return torch.from_numpy(images[:, 0, 0] if linear else images.transpose(0, 3, 1, 2))


def _fold(unfolded: np.ndarray, bias: np.ndarray) -> np.ndarray:
    count, rows, columns, _ = unfolded.shape
    images = _aligned(count, 2 * rows, 2 * columns, len(bias))
    unfolded = unfolded.reshape(count, rows, columns, 4, -1)
    patches.fold(unfolded, bias, images.reshape(count, 2 * rows, -1))
    return images


class _Pass:
    """One chain's way forward and back, with the memory that it needs."""

    def __init__(self, chain: Chain, program: Program, storage: torch.dtype) -> None:
        self.first, self.last, self.program = chain.layers[0], chain.layers[-1], program
        self.parameters = [parameter.contiguous() for parameter in chain.parameters()]
        self.addresses = _addresses(self.parameters)
        self.gradient_addresses: np.ndarray | None = None  # to add to, without autograd's help
        self.floats = np.zeros(program.float_count, np.float32)
        self.packed = _aligned(3, program.packed_bytes // storage.itemsize, dtype=storage)
        self.memory: dict[str, np.ndarray] = {}  # only what no caller gets to see

    def forward(self, inputs: Tensor, keep: bool) -> Tensor:
        """With `keep`, a backward pass may follow."""
        program, floats, last = self.program, self.floats, self.last
        convolutions.exchange(program.placements, self.addresses, floats, True)
        convolutions.pack(program.tables[0], floats, self.packed)
        images = _as_images(inputs)
        rows = self._as_rows(images, program.input_shape, program.unfolds, "inputs")
        count, shape = len(rows), program.output_shape
        held = self._room("held", count // SIDE if keep else 1, program.activation_bytes // 4)
        outputs = self._room("outputs", count, *shape) if program.folds else _aligned(count, *shape)
        arrays = floats, self.packed, rows, held, outputs.reshape(count, -1)
        convolutions.forward(*program.tables, *arrays)
        if program.folds:
            outputs = _fold(outputs, floats[-SIDE:][: last.outputs])
        return _as_tensor(outputs, len(images), last.outputs, last.linear)

    def backward(
        self, from_outputs: Tensor, for_inputs: bool, addresses: np.ndarray | None
    ) -> Tensor | None:
        """Add the parameters' gradients to the tensors at `addresses`, and return the inputs'."""
        program, first, images = self.program, self.first, _as_images(from_outputs)
        floats = self._room("gradients", 0 if addresses is None else program.float_count)
        floats.fill(0)
        rows = self._as_rows(images, program.output_shape, program.folds, "outputs")
        to_inputs = _aligned(len(rows), math.prod(program.input_shape)) if for_inputs else rows[:0]
        scratch = self._room("scratch", 5, program.scratch_bytes // 4)
        arrays = self.packed, self.memory["held"], rows, scratch, floats, to_inputs
        convolutions.backward(*program.tables, *arrays)
        if addresses is not None:
            if program.folds:
                patches.add_colours(np.ascontiguousarray(images), floats[-SIDE:])
            convolutions.exchange(program.placements, addresses, floats, False)
        if not for_inputs:
            return None
        to_inputs = to_inputs.reshape(-1, *program.input_shape)
        if program.unfolds:
            to_inputs = _fold(to_inputs, np.zeros(first.inputs, np.float32))
        return _as_tensor(to_inputs, len(images), first.inputs, first.linear)

    def _room(self, name: str, *shape: int) -> np.ndarray:
        if name not in self.memory or self.memory[name].shape != shape:
            self.memory[name] = _aligned(*shape)
        return self.memory[name]

    def _as_rows(
        self, images: np.ndarray, shape: tuple[int, ...], on_patches: bool, room: str
    ) -> np.ndarray:
        """One row of that shape for each image, filled up to whole tiles."""
        count, height, width, channels = images.shape
        whole = _filled(count), height, width, channels if on_patches else shape[2]
        if images.shape != whole:
            images, given = np.zeros(whole, np.float32), images
            images[:count, ..., :channels] = given
        images, count = np.ascontiguousarray(images), len(images)
        if not on_patches:
            return images.reshape(count, -1)
        unfolded = self._room(room, count, *shape)
        patches.unfold(
            images.reshape(count, height, -1), unfolded.reshape(count, *shape[:2], 4, -1)
        )
        return unfolded.reshape(count, -1)


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Pass, keep: bool, inputs: Tensor, *parameters: Tensor) -> Tensor:
        ctx.call = call
        return call.forward(inputs, keep)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, from_outputs: Tensor) -> tuple[Tensor | None, ...]:
        _, _, for_inputs, *wanted = ctx.needs_input_grad
        gradients: list[Tensor | None] = [None] * len(wanted)
        if (addresses := ctx.call.gradient_addresses) is None and any(wanted):
            pairs = zip(ctx.call.parameters, wanted, strict=True)
            gradients = [torch.zeros_like(tensor) if needed else None for tensor, needed in pairs]
            addresses = _addresses(gradients)
        to_inputs = ctx.call.backward(from_outputs, for_inputs, addresses)
        return None, None, to_inputs, *gradients


def _prepare(chain: Chain, inputs: Tensor, in_bfloat16: bool) -> _Pass | None:
    first, tensors = chain.layers[0], (inputs, *chain.parameters())
    if inputs.ndim != (2 if first.linear else 4) or not inputs.numel():
        return None
    usual = all(type(t) in (Tensor, nn.Parameter) and t.dtype == torch.float32 for t in tensors)
    if not usual or not all(tensor.is_cpu for tensor in tensors) or inputs.shape[1] != first.inputs:
        return None
    storage = torch.uint16 if in_bfloat16 else torch.float32  # NumPy has no bfloat16
    program = _compile(chain.layers, *(inputs.shape[2:] or (1, 1)), storage.itemsize)
    return program and _Pass(chain, program, storage)


def run_tiled(chain: Chain, inputs: Tensor, in_bfloat16: bool) -> Tensor | None:
    call = _prepare(chain, inputs, in_bfloat16)
    return _Run.apply(call, torch.is_grad_enabled(), inputs, *call.parameters) if call else None


def warm_up() -> None:
    """Compile or load the kernels in this processor's usual precision."""
    layers = nn.Conv2d(1, SIDE, 4, 2, 1), nn.ConvTranspose2d(SIDE, 1, 4, 2, 1)
    (chain,), images = split(nn.Sequential(*layers)), torch.zeros(SIDE, 1, 4, 4)
    if isinstance(chain, Chain) and (call := _prepare(chain, images, HAS_BFLOAT16)):
        call.backward(call.forward(images, True), False, _addresses([None] * len(call.parameters)))


class TiledSteps:
    """`run_tiled` for a trainer, which spares autograd a tensor for each weight at each step.

    It adds to every `.grad` in place. So the trainer promises to leave the parameters and their
    gradients where they are in memory, and to call `backward` once after each pass.
    """

    def __init__(self, keeps_memory: bool) -> None:
        self._keeps_memory = keeps_memory  # from step to step
        self._calls: dict[tuple[int, torch.Size], _Pass | None] = {}
        self._learning = torch.empty(0, requires_grad=True)  # stands for the parameters

    def __call__(self, chain: Chain, inputs: Tensor, in_bfloat16: bool) -> Tensor | None:
        if (key := (id(chain), inputs.shape)) not in self._calls:
            self._calls[key] = call = _prepare(chain, inputs, in_bfloat16)
            if call:
                call.gradient_addresses = _addresses(p.grad for p in chain.parameters())
        call = self._calls[key]
        if call and not self._keeps_memory:
            call = copy.copy(call)
            call.memory = {}
        return _Run.apply(call, True, inputs, self._learning) if call else None
