"""The project's own agents: the paper's network for images, a perceptron for tables."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from isolect.agents.agent import Agent
from isolect.agents.layers import Layers, image_listener, image_speaker, perceptron
from isolect.agents.network import Network
from isolect.agents.samples import Shape, grid_shape
from isolect.channels.lookup import build_channel
from isolect.channels.settings import ChannelSettings


class Speaker(Network):
    """Centres samples on zero, and pads them to the shape that its layers take."""

    def __init__(self, layers: Layers, shape: Shape, padded: Shape) -> None:
        super().__init__(layers)
        extra = [full - side for side, full in zip(shape, padded, strict=True)]
        self.padding = [side for after in reversed(extra) for side in (0, after)]

    def forward(self, unit: Tensor) -> Tensor:
        centred = unit - 0.5
        return super().forward(
            functional.pad(centred, self.padding) if any(self.padding) else centred
        )


class Listener(Network):
    """Undoes the speaker's padding and centring."""

    def __init__(self, layers: Layers, shape: Shape) -> None:
        super().__init__(layers)
        self.shape = shape

    def forward(self, vectors: Tensor) -> Tensor:
        centred = super().forward(vectors)
        if centred.shape[1:] != self.shape:
            height, width, channels = self.shape
            centred = centred[:, :height, :width, :channels]
        return centred + 0.5


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def build_agent(sample_shape: Shape, settings: Mapping[str, Any], seed: int = 0) -> Agent:
    """An untrained agent. `settings` holds `width`, `precision` and the channel's settings."""
    shape = height, width, channels = grid_shape(sample_shape)
    hidden = settings["width"]
    channel_settings = ChannelSettings(
        **{f.name: settings[f.name] for f in fields(ChannelSettings)}
    )
    with torch.random.fork_rng(devices=[]):
        # Each part has a seed of its own, so that a change of channel leaves the others' weights.
        torch.default_generator.manual_seed(seed)
        channel = build_channel(channel_settings)
        if len(sample_shape) == 1:
            padded, positions = (1, 1, _round_up(channels, 16)), (1, 1)
            speaking = perceptron(padded[2], hidden, channel.input_dim)
            listening = perceptron(channel.dim, hidden, padded[2])
        else:
            padded = _round_up(height, 4), _round_up(width, 4), channels
            positions = padded[0] // 4, padded[1] // 4
            speaking = image_speaker(channels, hidden, channel.input_dim)
            listening = image_listener(channel.dim, hidden, channels)
        torch.default_generator.manual_seed(seed + 1)
        speaker = Speaker(speaking, shape, padded)
        torch.default_generator.manual_seed(seed + 2)
        listener = Listener(listening, shape)
    speaker.in_bfloat16 = listener.in_bfloat16 = settings["precision"] == "bfloat16"
    latent_shape = *positions, channel.dim
    return Agent(speaker, channel, listener, sample_shape, latent_shape, dict(settings)).eval()
