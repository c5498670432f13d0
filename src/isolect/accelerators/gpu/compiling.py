"""Turn a step, backward pass and all, into one compiled graph. On a GPU that is a CUDA graph."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from isolect.agents.devices import is_out_of_memory
from isolect.errors import IsolectError

_aten = torch.ops.aten
_LONGEST_UNROLLED = 8


def compiled(step: Callable[..., Any]) -> Callable[..., Any]:
    """`step` must take every tensor that it uses as an argument of fixed shape, and change none."""
    graph: Callable[..., Any] | None = None

    def run(*arguments: Any) -> Any:
        nonlocal graph
        try:
            graph = graph or _compile(step, arguments)
            torch.compiler.cudagraph_mark_step_begin()
            with torch.no_grad():
                return graph(*arguments)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            cause = str(error).strip().partition("\n")[0]
            raise IsolectError(
                f"torch.compile could not run the training step ({cause}). It needs a C++ "
                "compiler and, on a GPU, Triton. To train without it, set compile to false."
            ) from error

    return run


def _compile(step: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[..., Any]:
    # This import takes a second, which training on the CPU's kernels never has to spend.
    from torch.fx.experimental.proxy_tensor import make_fx

    # Tracing first puts the backward pass in the same graph, and leaves no Python to interpret.
    traced = make_fx(lambda *inputs: step(*inputs), _REWRITES, tracing_mode="fake")(*arguments)
    options: dict[str, Any] = {"triton.cudagraphs": True}
    if torch.__version__ < "2.14":
        options["cpp.simdlen"] = 1  # its vectorised C++ argmin can be wrong (pytorch PR 179525)
    return torch.compile(traced.forward, options=options, fullgraph=True, dynamic=False)


def _unrolled_product(left: Tensor, right: Tensor) -> Tensor:
    """A product of short rows as a sum of terms, which fuses with the argmin that follows it.

    That makes the code search one loop that stores no distances. Longer rows are worth a call to
    the device's matrix routine.
    """
    if not 0 < left.shape[-1] <= _LONGEST_UNROLLED:
        return NotImplemented
    terms = zip(left.unbind(2), right.unbind(1), strict=True)
    return reduce(torch.add, (column[:, :, None] * row[:, None] for column, row in terms))


def _bias_apart(inputs: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    """torch 2.11 does this itself on a GPU, and on a CPU fails on a bias that is a view."""
    if bias is None or inputs.ndim != 4:
        return NotImplemented
    return _aten.convolution(inputs, weight, None, *options) + bias[:, None, None]


_REWRITES: dict[Any, Callable[..., Tensor]] = {
    _aten.bmm.default: _unrolled_product,
    _aten.convolution.default: _bias_apart,
}
