"""Which samples a handshake is about."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from isolect.agents.agent import Agent
from isolect.agents.samples import as_samples
from isolect.errors import IsolectError
from isolect.translation.patterns import STYLES, public_anchors
from isolect.translation.taste import chosen_anchors

_MOST_VALUES = 1 << 26


def usual_count(*agents: Agent) -> int:
    """A message of one vector teaches far less than a grid of them does, and costs far less."""
    return 2048 if any(agent.latent_shape[:2] == (1, 1) for agent in agents) else 128


def resolve_anchors(
    anchors: Any, speaker: Agent, seed: int, style: str | None
) -> tuple[Tensor, int]:
    """The samples that `handshake`'s arguments stand for, and the bits it takes to name them."""
    if not isinstance(seed, Integral) or seed < 0:
        raise IsolectError(f"seed={seed!r}: use a whole number, 0 or more.")
    if style is not None and style not in STYLES:
        raise IsolectError(f"Unknown style {style!r}. Use one of {', '.join(STYLES)}.")
    if np.ndim(anchors):
        return as_samples(anchors).detach().cpu(), 0
    most = _MOST_VALUES // max(map(math.prod, (speaker.sample_shape, speaker.latent_shape)))
    if not isinstance(anchors, Integral) or not 2 <= int(anchors) <= most:
        raise IsolectError(
            f"anchors={anchors!r}: use a whole number from 2 to {most}, or an array of samples."
        )
    if style:
        return as_samples(public_anchors(int(anchors), speaker.sample_shape, seed, style)), 0
    samples, bits = chosen_anchors(speaker, int(anchors), seed)
    return as_samples(samples), bits
