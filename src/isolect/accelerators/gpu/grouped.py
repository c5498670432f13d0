"""Run a list of layers through torch's convolutions, on any device: one network or a stack."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from isolect.agents.layers import Layer, Layers


def unpack(layers: Layers, flats: Tensor) -> Iterator[tuple[Layer, Tensor, Tensor | None]]:
    """Views of (networks, parameters): behind that first axis, as torch lays out each layer."""
    sizes = [size for layer in layers for size in (layer.weight_count, layer.bias_count)]
    pieces = flats.split(sizes, dim=1)
    for layer, weight, bias in zip(layers, pieces[::2], pieces[1::2], strict=True):
        taps = layer.kernel, layer.kernel
        if layer.transposed:
            weight = weight.unflatten(1, (layer.inputs, *taps, -1)).permute(0, 1, 4, 2, 3)
        else:
            weight = weight.unflatten(1, (*taps, layer.inputs, -1)).permute(0, 4, 3, 1, 2)
        yield layer, weight, bias if layer.bias else None


def run_grouped(layers: Layers, flats: Tensor, inputs: Tensor) -> Tensor:
    """Each network maps its own group of the channels in (n, height, width, channels)."""
    earlier = values = inputs.permute(0, 3, 1, 2)  # channels-last in memory
    for layer, weight, bias in unpack(layers, flats):
        convolve = functional.conv_transpose2d if layer.transposed else functional.conv2d
        weight = weight.movedim(2, -1).contiguous().flatten(0, 1).movedim(-1, 1)  # likewise
        bias = None if bias is None else bias.flatten()
        outputs = convolve(values, weight, bias, layer.stride, layer.padding, groups=len(flats))
        if layer.skip:
            outputs += earlier
        earlier, values = values, outputs.relu_() if layer.relu else outputs
    return values.permute(0, 2, 3, 1)


def run_in_stack(layers: Layers, flats: Tensor, inputs: Tensor) -> Tensor:
    """`run_grouped` under `torch.vmap`, whose own rules would reorder memory at every layer."""
    return _InStack.apply(layers, flats, inputs)


class _InStack(torch.autograd.Function):
    """Only a rule for vmap. Autograd, outside that, sees the operations that the rule calls."""

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None: ...

    @staticmethod
    def vmap(
        info: Any, axes: tuple[Any, int, int], layers: Layers, flats: Tensor, inputs: Tensor
    ) -> tuple[Tensor, int]:
        flats, inputs = flats.movedim(axes[1], 0)[:, 0], inputs.movedim(axes[2], 3).contiguous()
        return run_grouped(layers, flats, inputs.flatten(3)).unflatten(3, (len(flats), -1)), 3
