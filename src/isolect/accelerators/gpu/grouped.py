"""Run a stack's chain of layers as grouped convolutions: each agent has a group of channels.

`torch.vmap`'s own rules do the same, but reorder memory at every layer.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from isolect.accelerators.fusing import Chain, Layers


def run_in_stack(chain: Chain, inputs: Tensor, in_bfloat16: bool) -> Tensor | None:
    if chain.layers[0].linear:
        return None  # under vmap, each is one batched product already
    tensors = [inputs, *chain.parameters()]
    return _InStack.apply(chain.layers, *(t.bfloat16() if in_bfloat16 else t for t in tensors))


class _InStack(torch.autograd.Function):
    """Only a rule for vmap. Autograd, outside that, sees the operations that the rule calls."""

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None: ...

    @staticmethod
    def vmap(info: Any, axes: Any, layers: Layers, inputs: Tensor, *rest: Tensor) -> Any:
        agents = info.batch_size
        parameters = (tensor.movedim(axis, 0) for tensor, axis in zip(rest, axes[2:], strict=True))
        # As (n, agents x channels, height, width), and channels-last in memory.
        values = inputs.movedim(axes[1], 1).permute(0, 3, 4, 1, 2).contiguous().flatten(3)
        earlier = values = values.permute(0, 3, 1, 2)
        for layer in layers:
            weight = next(parameters).movedim(2, -1).contiguous().flatten(0, 1).movedim(-1, 1)
            bias = next(parameters).flatten() if layer.bias else None
            arguments = values, weight, bias, layer.stride, layer.padding
            if layer.transposed:
                outputs = functional.conv_transpose2d(*arguments, layer.output_padding, agents)
            else:
                outputs = functional.conv2d(*arguments, groups=agents)
            if layer.skip:
                outputs += earlier
            earlier, values = values, outputs.relu_() if layer.relu else outputs
        return values.unflatten(1, (agents, -1)), 1
