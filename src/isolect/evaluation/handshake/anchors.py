"""Which samples a handshake is about."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from isolect.agents.agent import Agent
from isolect.agents.samples import as_samples, to_unit
from isolect.errors import IsolectError
from isolect.evaluation.handshake.patterns import STYLES, public_anchors

STYLE_BITS = (len(STYLES) - 1).bit_length()
ROW_BITS = 4  # each table anchor is one of 2**4 public rows
_MOST_VALUES = 1 << 28
_PROBES = 9
_CLEAR_LEAD = 1.25


def usual_count(*agents: Agent) -> int:
    """A message of one vector teaches far less than a grid of them does, and costs far less."""
    return 2048 if any(agent.latent_shape[:2] == (1, 1) for agent in agents) else 128


def favourite_style(speaker: Agent) -> str:
    """The style that the speaker itself reconstructs best, or "mixed" if none clearly leads."""
    errors = {}
    for style in sorted(STYLES.keys() - {"mixed"}):
        probes = public_anchors(_PROBES, speaker.sample_shape, 0, style)
        errors[style] = _own_errors(speaker, probes).mean()
    best, second = sorted(errors, key=errors.__getitem__)[:2]
    return best if _CLEAR_LEAD * errors[best] < errors[second] else "mixed"


def favourite_rows(speaker: Agent, count: int, seed: int) -> Tensor:
    """From each group of public table rows, the one that the speaker reconstructs best."""
    rows = public_anchors(count << ROW_BITS, speaker.sample_shape, seed)
    best = _own_errors(speaker, rows).reshape(count, -1).argmin(axis=1)
    return as_samples(rows[(np.arange(count) << ROW_BITS) + best])


def _own_errors(speaker: Agent, samples: np.ndarray) -> np.ndarray:
    drawn = speaker.listen(speaker.speak(samples)).reshape(len(samples), -1)
    return np.square(drawn - to_unit(samples).flatten(1).numpy()).mean(axis=1)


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
    count, shape = int(anchors), speaker.sample_shape
    if len(shape) == 1:
        return favourite_rows(speaker, count, seed), count * ROW_BITS
    samples = public_anchors(count, shape, seed, style or favourite_style(speaker))
    return as_samples(samples), 0 if style else STYLE_BITS
