"""Networks by name. Imports no torch.

Importing a module runs its code. So only what this process has registered is ever imported, and a
name that merely stands in a checkpoint is not.
"""

import pkgutil
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from isolect.agents.registry import BUILT_IN
from isolect.errors import IsolectError

if TYPE_CHECKING:
    from torch.nn import Module

Builder = Callable[[tuple[int, ...], Any], tuple["Module", "Module"]]

_registered: dict[str, Builder | str] = {}


def is_import_path(name: str) -> bool:
    """Whether `name` has the form "module:function"."""
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", name))


def register_network(name: str, builder: Builder | str) -> None:
    """Make `name` usable wherever a network is named, checkpoints included.

    `builder(sample_shape, settings)` returns a fresh encoder and decoder, in the layout that
    `Agent.from_modules` takes. It may be given as "module:function", which may also be the name.
    """
    if name in BUILT_IN or not (re.fullmatch(r"\w+", name, re.ASCII) or is_import_path(name)):
        raise IsolectError(
            f"Cannot register a network as {name!r}. Use letters, digits and underscores, "
            "and a name that no built-in network has."
        )
    is_function = callable(builder) and not hasattr(builder, "state_dict")
    if not (is_import_path(builder) if isinstance(builder, str) else is_function):
        raise IsolectError(
            f"The network {name} needs a function that returns a fresh (encoder, decoder) for each "
            f'agent, or its place as "module:function", but got {builder!r:.60}.'
        )
    _registered[name] = builder


def allow_network(name: str) -> None:
    """Note that the user has asked for `name`, so that a "module:function" may be imported."""
    if is_import_path(name) and name not in _registered:
        register_network(name, name)


def _look_up(name: str) -> Builder | str:
    known = {**BUILT_IN, **_registered}
    if name not in known and not is_import_path(name):
        raise IsolectError(
            f'Unknown network {name!r}. Use one of {", ".join(known)} or "module:function", '
            "or register your own first, with isolect.register_network or under own_networks."
        )
    return known.get(name, name)


def check_network(name: str) -> None:
    _look_up(name)


def network_modules(name: str) -> list[str]:
    """The builders, as "module:function", whose code decides what this network does."""
    builder = _look_up(name)
    if isinstance(builder, str):
        return [builder]
    return [f"{builder.__module__}:{getattr(builder, '__qualname__', name)}"]


def network_builder(name: str) -> Builder:
    if name not in BUILT_IN and name not in _registered:
        raise IsolectError(
            f"This agent has the network {name!r}, and a file cannot have code imported. If you "
            f"trust that code, call isolect.register_network({name!r}, builder) before loading, "
            'or pass network="module:function" (--network on the command line).'
        )
    builder = _look_up(name)
    try:
        return pkgutil.resolve_name(builder) if isinstance(builder, str) else builder
    except (ImportError, AttributeError, ValueError) as error:
        raise IsolectError(
            f"The network {builder} cannot be imported ({error}). Check its name, and put its "
            "file beside your script or config.yaml, or on PYTHONPATH."
        ) from error
