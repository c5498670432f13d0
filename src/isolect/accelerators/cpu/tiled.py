"""Run a list of layers on the tile kernels, as one autograd operation."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from isolect.accelerators.cpu import convolutions, patches
from isolect.accelerators.cpu.products import SIDE
from isolect.accelerators.cpu.vectors import cpu_has
from isolect.agents.layers import Layer, Layers

HAS_BFLOAT16 = cpu_has("avx512bf16")


def _on_patches(layers: Layers) -> Layers:
    """The same layers, with those that touch the image as 1 x 1 convolutions on its patches."""
    first, *middle, last = layers
    if first.stride == 2:
        first = first._replace(inputs=16 * first.inputs, kernel=1, stride=1)
    if last.stride == 2:
        last = last._replace(outputs=16 * last.outputs, kernel=1, stride=1, bias=False)
    return first, *middle, last


@cache
def _fills_tiles(layers: Layers) -> bool:
    sizes = [size for layer in _on_patches(layers) for size in (layer.inputs, layer.outputs)]
    return all(size % SIDE == 0 for size in sizes)


def supports(layers: Layers, parameters: Tensor, inputs: Tensor) -> bool:
    """Whether the kernels can take this call. They check no bounds themselves."""
    if inputs.ndim != 4 or not inputs.numel():
        return False
    _, height, width, channels = inputs.shape
    side = 4 if layers[0].stride == 2 else 1
    return (
        _fills_tiles(layers)
        and all(values.is_cpu and values.dtype == torch.float32 for values in (parameters, inputs))
        and (height % side, width % side, channels) == (0, 0, layers[0].inputs)
    )


def _links(layer: Layer, height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Input position, tap and output position of every product, for an input of that size."""
    if layer.transposed:
        plain = layer._replace(transposed=False)
        return _links(plain, layer.output_side(height), layer.output_side(width))[::-1]
    rows, columns = layer.output_side(height), layer.output_side(width)
    row, column, down, across = np.indices((rows, columns, layer.kernel, layer.kernel))
    y = row * layer.stride + down - layer.padding
    x = column * layer.stride + across - layer.padding
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    tap = down * layer.kernel + across
    return (y * width + x)[inside], tap[inside], (row * columns + column)[inside]


class Program(NamedTuple):
    tables: tuple[np.ndarray, np.ndarray, np.ndarray]  # stages, starts, links
    input_size: int  # floats per image, as the kernels see it
    output_shape: tuple[int, int, int]
    packed_bytes: int
    activation_bytes: int  # of one block of images
    scratch_bytes: int


@cache
def _compile(layers: Layers, height: int, width: int, value_bytes: int) -> Program:
    tile_bytes = value_bytes * SIDE * SIDE
    if layers[0].stride == 2:
        height, width = height // 2, width // 2
    stages = np.zeros(len(layers), convolutions.STAGE)
    starts: list[int] = []
    links: list[np.ndarray] = []

    def add_list(group: np.ndarray, groups: int, left: np.ndarray, right: np.ndarray) -> int:
        """Store tile offsets sorted by `group`; return where their ranges begin in `starts`."""
        order, begins = np.argsort(group, kind="stable"), len(starts)
        starts.extend(sum(map(len, links)) + np.searchsorted(group[order], np.arange(groups + 1)))
        links.append(tile_bytes * np.stack([left, right], axis=1)[order])
        return begins

    parameter = packed = held = largest = 0
    for stage, layer in zip(stages, _on_patches(layers), strict=True):
        source, tap, target = _links(layer, height, width)
        tiles_in, tiles_out, taps = layer.inputs // SIDE, layer.outputs // SIDE, layer.kernel**2
        positions_in = height * width
        height, width = layer.output_side(height), layer.output_side(width)
        input_bytes = positions_in * tiles_in * tile_bytes
        # Weights are stored (inputs, taps, outputs) if transposed, else (taps, inputs, outputs).
        row_stride, tap_stride = (taps, 1) if layer.transposed else (1, layer.inputs)
        values = {
            "positions_in": positions_in,
            "positions_out": height * width,
            "tiles_in": tiles_in,
            "tiles_out": tiles_out,
            "taps": taps,
            "relu": layer.relu,
            "skip": layer.skip,
            "weights": 4 * parameter,
            "row_stride": 4 * layer.outputs * row_stride,
            "tap_stride": 4 * layer.outputs * tap_stride,
            "bias": 4 * (parameter + layer.weight_count) if layer.bias else -1,
            "packed": packed,
            "source": held,
            "target": held + input_bytes,
            "by_output": add_list(target, height * width, source * tiles_in, tap * tiles_in),
            "by_input": add_list(source, positions_in, target * tiles_out, tap * tiles_out),
            "by_tap": add_list(tap, taps, source, target),
        }
        for name, value in values.items():
            stage[name] = value
        parameter += layer.weight_count + layer.bias_count
        packed += value_bytes * layer.weight_count
        held += input_bytes
        largest = max(largest, input_bytes, height * width * tiles_out * tile_bytes)
    tables = stages, np.array(starts), np.concatenate(links).astype(np.int32)
    input_size = int(stages[0]["positions_in"] * stages[0]["tiles_in"]) * SIDE
    return Program(tables, input_size, (height, width, layer.outputs), packed, held, largest)


def _aligned(*shape: int, dtype: torch.dtype = torch.float32) -> np.ndarray:
    """torch aligns memory to cache lines, and NumPy does not."""
    return torch.empty(shape, dtype=dtype).numpy()


def _as_rows(values: Tensor, as_patches: bool) -> np.ndarray:
    """(n, height, width, channels) -> one row per image, for the kernels."""
    images = values.detach().contiguous().numpy()
    count, height, width, channels = images.shape
    if as_patches:
        unfolded = _aligned(count, height // 2, width // 2, 4, 4 * channels)
        patches.unfold(images.reshape(count, height, -1), unfolded)
        return unfolded.reshape(count, -1)
    return images.reshape(count, -1)


def _fold(rows: np.ndarray, bias: np.ndarray, height: int, width: int) -> np.ndarray:
    images = _aligned(len(rows), height, width, len(bias))
    unfolded = rows.reshape(len(rows), height // 2, width // 2, 4, -1)
    patches.fold(unfolded, bias, images.reshape(len(rows), height, -1))
    return images


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        parameters: Tensor,
        layers: Layers,
        storage: torch.dtype,
        keep: bool,
    ) -> Tensor:
        count, height, width, _ = inputs.shape
        program, floats = (
            _compile(layers, height, width, storage.itemsize),
            parameters.detach().numpy(),
        )
        packed = _aligned(3, program.packed_bytes // storage.itemsize, dtype=storage)
        convolutions.pack(program.tables[0], floats, packed)
        held = _aligned(count // SIDE if keep else 1, program.activation_bytes, dtype=torch.uint8)
        outputs = _aligned(count, *program.output_shape)
        rows = _as_rows(inputs, layers[0].stride == 2), held, outputs.reshape(count, -1)
        convolutions.forward(*program.tables, floats, packed, *rows)
        ctx.save_for_backward(torch.from_numpy(packed), torch.from_numpy(held))
        ctx.call = layers, program, inputs.shape, len(floats)
        if layers[-1].stride == 2:
            height, width, _ = program.output_shape
            outputs = _fold(outputs, floats[-layers[-1].outputs :], 2 * height, 2 * width)
        return torch.from_numpy(outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, from_outputs: Tensor) -> tuple[Tensor | None, ...]:
        program: Program
        layers, program, (count, height, width, channels), parameter_count = ctx.call
        for_inputs, for_parameters = ctx.needs_input_grad[:2]
        to_parameters = torch.zeros(parameter_count if for_parameters else 0, dtype=torch.float32)
        to_inputs = _aligned(count if for_inputs else 0, program.input_size)
        packed, held = ctx.saved_tensors
        convolutions.backward(
            *program.tables,
            packed.numpy(),
            held.numpy(),
            _as_rows(from_outputs, layers[-1].stride == 2),
            _aligned(5, program.scratch_bytes, dtype=torch.uint8),
            to_parameters.numpy(),
            to_inputs,
        )
        if for_parameters and layers[-1].stride == 2:
            to_parameters[-layers[-1].outputs :] = from_outputs.sum(dim=(0, 1)).sum(dim=0)
        if for_inputs and layers[0].stride == 2:
            to_inputs = _fold(to_inputs, np.zeros(channels, np.float32), height, width)
        return (
            torch.from_numpy(to_inputs).view(count, height, width, -1) if for_inputs else None,
            to_parameters if for_parameters else None,
            None,
            None,
            None,
        )


def run_tiled(layers: Layers, parameters: Tensor, inputs: Tensor, in_bfloat16: bool) -> Tensor:
    """Map float32 (n, height, width, channels) through the layers, if `supports` allows."""
    if spare := -len(inputs) % SIDE:
        padded = torch.cat([inputs, inputs.new_zeros(spare, *inputs.shape[1:])])
        return run_tiled(layers, parameters, padded, in_bfloat16)[: len(inputs)]
    storage = torch.uint16 if in_bfloat16 else torch.float32  # NumPy has no bfloat16
    return _Run.apply(inputs, parameters, layers, storage, torch.is_grad_enabled())
