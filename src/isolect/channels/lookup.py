"""Channels by name. Imports no torch."""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from isolect.channels.registry import BUILT_IN
from isolect.channels.settings import ChannelSettings
from isolect.errors import IsolectError

if TYPE_CHECKING:
    from isolect.channels.base import Channel

Builder = Callable[[ChannelSettings], "Channel"]

_registered: dict[str, Builder | str] = {}


def register_channel(name: str, builder: Builder | str) -> None:
    """Make `name` usable wherever a channel is named.

    `builder` takes `ChannelSettings` and returns a `Channel`; it may be given as "module:function".
    """
    if not re.fullmatch(r"\w+", name, re.ASCII) or any(re.fullmatch(p, name) for p in BUILT_IN):
        raise IsolectError(
            f"Cannot register a channel as {name!r}. Use letters, digits and underscores, "
            "and a name that no built-in channel has."
        )
    _registered[name] = builder


def _look_up(name: str) -> tuple[Builder | str, dict[str, str], tuple[str, ...]]:
    """The builder, the numbers in the name, and the names of the halves."""
    if name in _registered:
        return _registered[name], {}, ()
    for pattern, builder in BUILT_IN.items():
        if match := re.fullmatch(pattern, name, re.ASCII):
            return builder, match.groupdict(), () if match.groupdict() else match.groups()
    known = [re.sub(r"\(\?P<[^)]*\)|\[1-9]\\d\*", "N", pattern) for pattern in BUILT_IN]
    raise IsolectError(
        f"Unknown channel {name!r}. Use one of {', '.join([*known, *_registered])} "
        "(N is a number, as in vq32), or register your own first."
    )


def number_in(name: str) -> str:
    """The number that a built-in channel's name holds: "32" for vq32."""
    (number,) = _look_up(name)[1].values()
    return number


def token_count(name: str) -> int | None:
    """N for `vqN`, and None for every other channel."""
    match = re.fullmatch(r"vq(\d+)", name)
    return int(match[1]) if match else None


def halves(settings: ChannelSettings) -> list[ChannelSettings]:
    """The settings of each half of a hybrid or masked channel; none for any other."""
    parts = _look_up(settings.channel)[2]
    if parts and settings.latent_dim % 2:
        raise IsolectError(f"{settings.channel} halves the latent vector: use an even latent_dim.")
    return [replace(settings, channel=part, latent_dim=settings.latent_dim // 2) for part in parts]


def check_tokens(dim: int, tokens: int) -> None:
    if tokens < 1 or dim % tokens:
        raise IsolectError(
            f"tokens={tokens}: a vector of {dim} values does not split into {tokens} equal tokens. "
            f"Use a number of tokens that divides {dim}, or change latent_dim."
        )


def check_channel(settings: ChannelSettings) -> None:
    """Refuse a name that does not go with the other settings."""
    check_tokens(settings.latent_dim, int(_look_up(settings.channel)[1].get("tokens", 1)))
    for half in halves(settings):
        check_channel(half)


def channel_modules(name: str) -> list[str]:
    """The code that this channel loads by name: each builder's "module:function", or module."""
    builder, _, parts = _look_up(name)
    own = builder if isinstance(builder, str) else builder.__module__
    return [own, *(module for part in parts for module in channel_modules(part))]


def build_channel(settings: ChannelSettings) -> "Channel":
    from isolect.channels.base import Channel

    check_channel(settings)
    builder = _look_up(settings.channel)[0]
    build: Builder = pkgutil.resolve_name(builder) if isinstance(builder, str) else builder
    channel = build(settings)
    if not isinstance(channel, Channel):
        raise IsolectError(
            f"The builder of {settings.channel} returned a {type(channel).__name__}. "
            "Return an instance of a subclass of isolect.Channel."
        )
    for part in channel.modules():
        if isinstance(part, Channel):
            part.distributed = False  # agents share nothing, even if their processes form a group
    return channel
