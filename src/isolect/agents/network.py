"""A speaker's or listener's network: a list of layers and one flat vector of parameters."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from isolect.agents.layers import Layer, Layers
from isolect.agents.tiled import HAS_BFLOAT16, run_tiled, supports


class Network(nn.Module):
    """Maps (n, height, width, channels) to the same layout, in float32.

    One flat parameter makes the optimiser's step a single kernel. `state_dict` gives the layers by
    name, laid out as torch's own convolutions are.
    """

    def __init__(self, layers: Layers, in_bfloat16: bool = False) -> None:
        super().__init__()
        self.layers = layers
        self.in_bfloat16 = in_bfloat16  # multiply in bfloat16, summing in float32
        self.use_kernels = True
        self._sizes = [size for layer in layers for size in (layer.weight_count, layer.bias_count)]
        self.flat = nn.Parameter(torch.empty(sum(self._sizes), dtype=torch.float32))
        for _, weight, bias in self._unpack(self.flat.detach()):
            bound = weight[0].numel() ** -0.5  # torch's default for convolutions
            weight.copy_(torch.empty(weight.shape).uniform_(-bound, bound))
            if bias is not None:
                bias.uniform_(-bound, bound)

    def forward(self, inputs: Tensor) -> Tensor:
        tiled = self.use_kernels and supports(self.layers, self.flat, inputs)
        if self.in_bfloat16 and self.training and not (tiled and HAS_BFLOAT16):
            with torch.autocast(inputs.device.type, torch.bfloat16):
                return self._run_in_torch(inputs).float()
        if tiled:
            return run_tiled(self.layers, self.flat, inputs, self.in_bfloat16 and HAS_BFLOAT16)
        return self._run_in_torch(inputs)

    def _run_in_torch(self, inputs: Tensor) -> Tensor:
        earlier = values = inputs.permute(0, 3, 1, 2)  # channels-last in memory
        for layer, weight, bias in self._unpack(self.flat):
            convolve = functional.conv_transpose2d if layer.transposed else functional.conv2d
            weight = weight.contiguous(memory_format=torch.channels_last)
            outputs = convolve(values, weight, bias, layer.stride, layer.padding)
            if layer.skip:
                outputs += earlier
            earlier, values = values, outputs.relu_() if layer.relu else outputs
        return values.permute(0, 2, 3, 1)

    def _unpack(self, flat: Tensor) -> Iterator[tuple[Layer, Tensor, Tensor | None]]:
        pieces = flat.split(self._sizes)
        for layer, weight, bias in zip(self.layers, pieces[::2], pieces[1::2], strict=True):
            taps = layer.kernel, layer.kernel
            if layer.transposed:
                weight = weight.view(layer.inputs, *taps, layer.outputs).permute(0, 3, 1, 2)
            else:
                weight = weight.view(*taps, layer.inputs, layer.outputs).permute(3, 2, 0, 1)
            yield layer, weight, bias if layer.bias else None

    def _named_views(self, prefix: str) -> Iterator[tuple[str, Tensor]]:
        for layer, weight, bias in self._unpack(self.flat.detach()):
            yield f"{prefix}{layer.name}.weight", weight
            if bias is not None:
                yield f"{prefix}{layer.name}.bias", bias

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update(self._named_views(prefix))

    def _load_from_state_dict(self, state: Any, prefix: str, *arguments: Any) -> None:  # type: ignore[override]
        missing, _, errors = arguments[2:]
        for name, view in self._named_views(prefix):
            if name not in state:
                missing.append(name)
            elif state[name].shape != view.shape:
                errors.append(f"{name} has shape {state[name].shape}, not {view.shape}")
            else:
                view.copy_(state[name])
