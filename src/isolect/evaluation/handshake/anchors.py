"""Which samples a handshake is about."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from isolect.agents.agent import Agent
from isolect.agents.samples import as_samples, to_unit
from isolect.errors import IsolectError
from isolect.evaluation.handshake.patterns import STYLES, TINTS, public_anchors, tinted

STYLE_BITS = (len(STYLES) - 1).bit_length()
TINT_BITS = (len(TINTS) - 1).bit_length()
_FAVOURITE_TINTS = 3
ROW_BITS = 4  # each table anchor is one of 2**4 public rows
_MOST_VALUES = 1 << 28
_PROBES = 9
_CLEAR_LEAD = 1.25
_CLEAR_TINT_LEAD = 3  # larger, since tinted images are plainer and so easier for any speaker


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


def favourite_tints(speaker: Agent) -> list[np.ndarray]:
    """The colours of a speaker that knows few, such as one that saw only retinas; else none."""
    height, width, _ = speaker.sample_shape
    ramp = np.linspace(64, 224, height * width).reshape(height, width, 1)
    swatches = (ramp * TINTS[:, None, None]).round().astype(np.uint8)
    errors = _own_errors(speaker, swatches) / np.square(TINTS).sum(axis=1)
    tints = list(TINTS[errors.argsort(kind="stable")[:_FAVOURITE_TINTS]])
    probes = public_anchors(_PROBES, speaker.sample_shape, 0, "scenes")
    plain, filtered = (_own_errors(speaker, x).mean() for x in (probes, tinted(probes, tints[0])))
    return tints if _CLEAR_TINT_LEAD * filtered < plain else []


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
    if style:
        return as_samples(public_anchors(count, shape, seed, style)), 0
    in_colour = shape[2:] == (3,)
    tints = favourite_tints(speaker) if in_colour else []
    if not tints:
        samples = public_anchors(count, shape, seed, favourite_style(speaker))
        return as_samples(samples), in_colour + STYLE_BITS  # in colour, one bit says "no tints"
    samples, turn = public_anchors(count, shape, seed, "scenes").copy(), len(tints) + 1
    for first, tint in enumerate(tints):  # the last image of each turn keeps its own colours
        samples[first::turn] = tinted(samples[first::turn], tint)
    return as_samples(samples), 1 + len(tints) * TINT_BITS
