"""A channel's random values: from a lent generator or, in a stack, drawn ahead of the step.

One call under `torch.vmap` would fill a whole stack from one generator, so that an agent's values
depended on its place in it. Instead the calls are noted once, repeated for each agent with its own
seed, and answered during the step. That also keeps generators out of the compiled graph.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from isolect.channels.base import Channel

Draw = Callable[[], Tensor]


def lend_generator(module: nn.Module, generator: torch.Generator | None) -> None:
    for part in module.modules():
        if isinstance(part, Channel):
            part.generator = generator


class _Intercepting(TorchFunctionMode):
    """Hands to `answer` each call that has a generator and makes its result from sizes alone."""

    def __init__(self, answer: Callable[[Draw], Tensor]) -> None:
        super().__init__()
        self._answer = answer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("generator") is None or any(map(torch.is_tensor, (*args, *kwargs.values()))):
            return func(*args, **kwargs)
        return self._answer(partial(func, *args, **kwargs))


def draws_in(run: Callable[[], object]) -> list[Draw]:
    """The random calls that `run` makes, in order."""
    noted: list[Draw] = []

    def note(draw: Draw) -> Tensor:
        noted.append(draw)
        return draw()

    with _Intercepting(note):
        run()
    return noted


def answering_with(values: Iterable[Tensor]) -> TorchFunctionMode:
    """A context in which those calls return `values` in turn."""
    waiting = iter(values)
    return _Intercepting(lambda _: next(waiting))
