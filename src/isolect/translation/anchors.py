"""Which samples a handshake is about."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from isolect.agents.agent import Agent
from isolect.agents.samples import as_samples, to_unit
from isolect.errors import IsolectError
from isolect.translation.patterns import STYLES, TINTS, public_anchors, tinted

_MOST_VALUES = 1 << 26
_STYLE_BITS = (len(STYLES) - 1).bit_length()
_TINT_BITS = (len(TINTS) - 1).bit_length()
_ROW_BITS, _GREY_SCENE_BITS = 4, 2  # each such anchor is the best of 2**bits
_FAVOURITE_TINTS = 3
_PROBES = 10
_CLEAR_LEAD = 1.25
_CLEAR_TINT_LEAD = 3  # larger, since tinted images are plainer and so easier for any speaker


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


def chosen_anchors(speaker: Agent, count: int, seed: int) -> tuple[np.ndarray, int]:
    """The speaker's choice of public samples, and the bits that it takes to name them."""
    shape = speaker.sample_shape
    if len(shape) == 1:
        rows = public_anchors(count << _ROW_BITS, shape, seed)
        return _best_of_each_group(rows, _own_errors(speaker, rows), count), count * _ROW_BITS
    in_colour = shape[2:] == (3,)  # then a first bit says whether tints follow, or a style
    if in_colour and (tints := favourite_tints(speaker)):
        scenes, turn = public_anchors(count, shape, seed, "scenes").copy(), len(tints) + 1
        for first, tint in enumerate(tints):  # the last image of each turn keeps its own colours
            scenes[first::turn] = tinted(scenes[first::turn], tint)
        return scenes, 1 + len(tints) * _TINT_BITS
    style = favourite_style(speaker)
    if in_colour or style != "scenes":
        return public_anchors(count, shape, seed, style), in_colour + _STYLE_BITS
    scenes = public_anchors(count << _GREY_SCENE_BITS, shape, seed, style)
    # Relative to contrast, or blank images would always win.
    contrast = np.square(scenes.reshape(len(scenes), -1).std(axis=1) / 255 + 0.02)
    best = _best_of_each_group(scenes, _own_errors(speaker, scenes) / contrast, count)
    return best, _STYLE_BITS + count * _GREY_SCENE_BITS


def favourite_style(speaker: Agent) -> str:
    """The style that the speaker reconstructs best, or "mixed" if none clearly leads."""
    errors = {
        style: _own_errors(speaker, public_anchors(_PROBES, speaker.sample_shape, 0, style)).mean()
        for style in STYLES
        if style != "mixed"
    }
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


def _best_of_each_group(samples: np.ndarray, errors: np.ndarray, groups: int) -> np.ndarray:
    grouped = errors.reshape(groups, -1)
    return samples[np.arange(groups) * grouped.shape[1] + grouped.argmin(axis=1)]


def _own_errors(speaker: Agent, samples: np.ndarray) -> np.ndarray:
    drawn = speaker.listen(speaker.speak(samples)).reshape(len(samples), -1)
    return np.square(drawn - to_unit(samples).flatten(1).numpy()).mean(axis=1)
