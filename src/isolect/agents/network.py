"""A speaker's or listener's network: a list of layers and one flat vector of parameters."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from isolect.accelerators.cpu.tiled import HAS_BFLOAT16, run_tiled, supports
from isolect.accelerators.gpu.grouped import run_grouped, run_in_stack, unpack
from isolect.agents.layers import Layer, Layers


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
        self.in_stack = False  # called under torch.vmap, with parameters for each agent
        size = sum(layer.weight_count + layer.bias_count for layer in layers)
        self.flat = nn.Parameter(torch.empty(size, dtype=torch.float32))
        for _, weight, bias in self._views():
            bound = weight[0].numel() ** -0.5  # torch's default for convolutions
            weight.copy_(torch.empty(weight.shape).uniform_(-bound, bound))
            if bias is not None:
                bias.uniform_(-bound, bound)

    def forward(self, inputs: Tensor) -> Tensor:
        tiled = self.use_kernels and supports(self.layers, self.flat, inputs)
        run = run_in_stack if self.in_stack else run_grouped
        if self.in_bfloat16 and self.training and not (tiled and HAS_BFLOAT16):
            return run(self.layers, self.flat[None].bfloat16(), inputs.bfloat16()).float()
        if tiled:
            return run_tiled(self.layers, self.flat, inputs, self.in_bfloat16 and HAS_BFLOAT16)
        return run(self.layers, self.flat[None], inputs)

    def _views(self) -> Iterator[tuple[Layer, Tensor, Tensor | None]]:
        for layer, weight, bias in unpack(self.layers, self.flat.detach()[None]):
            yield layer, weight[0], None if bias is None else bias[0]

    def _named_views(self, prefix: str) -> Iterator[tuple[str, Tensor]]:
        for layer, weight, bias in self._views():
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
