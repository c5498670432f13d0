"""Find, in a network, the chains of plain layers that an accelerator can run in one call.

Only an `nn.Sequential` is looked into. A layer with a hook, of a subclass or with a replaced
`forward` is never fused, and neither is anything inside it: torch calls it as usual.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from isolect.agents.layers import Residual, Shift

_WEIGHTED = nn.Conv2d, nn.ConvTranspose2d, nn.Linear
_ACTIVATIONS = nn.ReLU, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Sigmoid, nn.Tanh
_OTHERS = nn.Sequential, Residual, Shift, nn.ZeroPad1d, nn.ZeroPad2d
_FORWARDS: dict[type, object] = {k: k.forward for k in (*_WEIGHTED, *_ACTIVATIONS, *_OTHERS)}


class Layer(NamedTuple):
    """y = relu(convolution(x) + bias + skip), each part but the convolution optional."""

    inputs: int
    outputs: int
    bias: bool
    linear: bool = False  # a 1 x 1 convolution on (n, channels)
    kernel: int = 1
    stride: int = 1
    padding: int = 0
    output_padding: int = 0
    transposed: bool = False
    skip: bool = False  # adds the input of the layer before
    relu: bool = False

    def output_side(self, side: int) -> int:
        overhang = self.kernel - 2 * self.padding
        if self.transposed:
            return (side - 1) * self.stride + overhang + self.output_padding
        return (side - overhang) // self.stride + 1


Layers = tuple[Layer, ...]


class Chain(NamedTuple):
    """It begins and ends with a bare convolution."""

    layers: Layers
    weighted: list[nn.Module]  # one for each layer
    modules: list[nn.Module]  # all that it stands for

    def parameters(self) -> list[Tensor]:
        """Each layer's weight, and then its bias if it has one."""
        pairs = ((module.weight, module.bias) for module in self.weighted)
        return [tensor for pair in pairs for tensor in pair if isinstance(tensor, Tensor)]


# Maps a chain's inputs to its outputs, as torch would, or gives None to leave the call to torch.
# The last argument asks for products in bfloat16.
Accelerator = Callable[[Chain, Tensor, bool], Tensor | None]
Part = Chain | nn.Module


def _is_unchanged(module: nn.Module) -> bool:
    """torch has no public list of hooks."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in vars(module)
    )


def is_plain(module: nn.Module) -> bool:
    """Whether it is a layer that accelerators know, just as it was written."""
    return _FORWARDS.get(type(module)) is type(module).forward and _is_unchanged(module)


def is_all_plain(network: nn.Module) -> bool:
    """Such a network draws nothing at random and keeps no state but its weights."""
    return all(map(is_plain, network.modules()))


def is_all_stock(network: nn.Module) -> bool:
    """Torch's own layers take autocast, and any order in memory. Other code may not."""
    return all(
        is_plain(m) or (type(m).__module__.startswith("torch.nn.modules.") and _is_unchanged(m))
        for m in network.modules()
    )


def split(network: nn.Module) -> list[Part]:
    """The parts that, one after another, do what `network` does."""
    if torch_module._has_any_global_hook() or torch.compiler.is_compiling():
        return [network]
    modules, parts = list(_in_order(network)), list[Part]()
    while modules:
        chain = _longest_chain(modules)
        parts.append(chain or modules[0])
        del modules[: len(chain.modules) if chain else 1]
    return parts


def run(
    parts: Sequence[Part],
    values: Tensor,
    accelerator: Accelerator | None,
    in_bfloat16: bool,
    autocast: bool,
    channels_last: bool = False,
) -> Tensor:
    """`values` may have any order in memory, and are not changed.

    A user's modules get torch's usual order, unless they are known to take `channels_last`.
    """
    given = values
    for part in parts:
        if type(part) is Shift:
            values = part(values.float() if values.dtype == torch.bfloat16 else values)
            continue
        if isinstance(part, Chain):
            if autocast and values.dtype == torch.bfloat16:
                values = values.float()
            if accelerator and (outputs := accelerator(part, values, in_bfloat16)) is not None:
                values = outputs
                continue
        elif isinstance(values, Tensor) and not is_all_stock(part):
            last = channels_last and values.ndim == 4
            values = values.clone(
                memory_format=torch.channels_last if last else torch.contiguous_format
            )
        elif values is given:
            values = values.clone()  # the module may work in place
        with torch.autocast(given.device.type, torch.bfloat16) if autocast else nullcontext():
            for module in part.modules if isinstance(part, Chain) else [part]:
                values = module(values)
    return values


def _in_order(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential and len(module) and is_plain(module):
        for child in module:
            yield from _in_order(child)
    else:
        yield module


def _as_layer(module: nn.Module) -> Layer | None:
    if not isinstance(module, _WEIGHTED) or not is_plain(module):
        return None
    outputs, inputs, *kernel = module.weight.shape
    if isinstance(module, nn.ConvTranspose2d):
        inputs, outputs = outputs, inputs
    bias = module.bias is not None
    if module.bias is not None and module.bias.shape != (outputs,):
        return None
    if isinstance(module, nn.Linear):
        return None if kernel else Layer(inputs, outputs, bias, linear=True)
    same = module.padding == "same" and kernel[0] % 2
    padding = [side // 2 for side in kernel] if same else module.padding
    pairs: Any = kernel, module.stride, padding, module.output_padding
    usual = (module.groups, module.dilation, module.padding_mode) == (1, (1, 1), "zeros")
    if not usual or any(isinstance(p, int | str) or len(p) != 2 or p[0] != p[1] for p in pairs):
        return None
    side, stride, margin, extra = (pair[0] for pair in pairs)
    return Layer(inputs, outputs, bias, False, side, stride, margin, extra, module.transposed)


def _is_relu(module: nn.Module) -> bool:
    return type(module) is nn.ReLU and is_plain(module)


def _joins(first: Layer, second: Layer) -> bool:
    return (first.outputs, first.linear) == (second.inputs, second.linear)


def _as_block(module: nn.Module) -> list[Layer]:
    """The two layers of x + convolution(relu(convolution(x))), if they keep the size."""
    if type(module) is not Residual or len(module) != 3 or not is_plain(module):
        return []
    narrow, relu, widen = module
    first, second = _as_layer(narrow), _as_layer(widen)
    if not (first and second and _is_relu(relu) and first.inputs == second.outputs):
        return []
    block = [first._replace(relu=True), second._replace(skip=True)]
    keeps_size = all(layer.output_side(side) == side for layer in block for side in (1, 2))
    return block if keeps_size and _joins(first, second) else []


def _longest_chain(modules: list[nn.Module]) -> Chain | None:
    layers: list[Layer] = []
    weighted: list[nn.Module] = []
    chain = None
    for count, module in enumerate(modules, start=1):
        if layers and _is_relu(module):
            layers[-1] = layers[-1]._replace(relu=True)
            continue
        added = [layer] if (layer := _as_layer(module)) else _as_block(module) if layers else []
        if not added:
            break
        if layers and not _joins(layers[-1], added[0]):
            break
        layers += added
        weighted += [module] if layer else [module[0], module[2]]  # type: ignore[index]
        if layer:
            chain = Chain(tuple(layers), weighted.copy(), modules[:count])
    return chain
