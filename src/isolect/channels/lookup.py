"""Channels by name. Imports no torch."""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from isolect.channels.registry import BUILT_IN
from isolect.channels.settings import ChannelSettings, check_quantizer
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


def _look_up(name: str) -> tuple[Builder | str, tuple[str, ...]]:
    if name in _registered:
        return _registered[name], ()
    for pattern, builder in BUILT_IN.items():
        if match := re.fullmatch(pattern, name):
            return builder, match.groups()
    known = ["ae", "vae", "vqN", "hybrid_ae_vqN", "hybrid_vae_vqN", "masked_ae", "masked_vae"]
    raise IsolectError(
        f"Unknown channel {name!r}. Use one of {', '.join([*known, 'masked_vqN', *_registered])} "
        "(N tokens, as in vq32), or register your own first."
    )


def halves(settings: ChannelSettings) -> list[ChannelSettings]:
    """The settings of each half of a hybrid or masked channel; none for any other."""
    parts = _look_up(settings.channel)[1]
    return [replace(settings, channel=part, latent_dim=settings.latent_dim // 2) for part in parts]


def token_count(name: str) -> int | None:
    """N for `vqN`, and None for every other channel."""
    match = re.fullmatch(r"vq(\d+)", name)
    return int(match[1]) if match else None


def check_channel(settings: ChannelSettings) -> None:
    """Refuse settings from which the channel could not be built."""
    if halves(settings) and settings.latent_dim % 2:
        raise IsolectError(f"{settings.channel} halves the latent vector: use an even latent_dim.")
    if not settings.beta >= 0:
        raise IsolectError(f"beta={settings.beta}: use 0 or more.")
    for part in halves(settings) or [settings]:
        tokens = token_count(part.channel) or 1
        check_quantizer(
            part.latent_dim, tokens, part.codebook_size, part.commitment, part.decay, part.recipe
        )


def channel_modules(name: str) -> list[str]:
    """The modules whose code decides what this channel does."""
    builder, parts = _look_up(name)
    own = builder.partition(":")[0] if isinstance(builder, str) else builder.__module__
    return [own, *(module for part in parts for module in channel_modules(part))]


def build_channel(settings: ChannelSettings) -> "Channel":
    builder = _look_up(settings.channel)[0]
    build: Builder = pkgutil.resolve_name(builder) if isinstance(builder, str) else builder
    return build(settings)
