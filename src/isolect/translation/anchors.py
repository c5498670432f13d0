"""Which samples a handshake is about, and how a speaker picks those most like its data.

It needs no data for this: an autoencoder reconstructs best what resembles its training samples.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from isolect.agents.agent import Agent
from isolect.agents.message import Message
from isolect.agents.samples import Shape, as_samples, grid_shape, to_unit
from isolect.errors import IsolectError
from isolect.translation.patterns import STYLES, public_images, public_rows

MOST_ANCHORS, MOST_VALUES = 1 << 16, 1 << 26  # of public anchors, and in all their samples
ZOOMS = (1, 2, 3, 4)
DRAWS = 16  # each row is the best of this many
SKETCH = 8  # numbers by which two parties compare their anchors
_PROBE_PIXELS, _MOST_PROBES = 1 << 16, 12
# How much detail excuses error. At 0 the plainest images always win, and at 1 the busiest.
_ZOOM_POWER = 0.72
_STYLE_POWERS = (0.3, 0.6)  # a style must win at both, or else all are mixed
_GAINS = (0.75, 0.5, 0.25)  # of a tint's weaker channels
_DENSITIES = (1.0, 1.5, 2.0)  # images take turns, so no one shade must be right
_HUE_KEPT = 0.25  # of an image's own colour, under a tint
_CLEAR_LEAD = 1.5  # that a tint needs: tinted images are plainer, and so easier for any speaker


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that it takes to draw public anchors."""

    seed: int
    style: str
    zoom: int = 1
    tint: Tensor | None = None  # (C,): the colour of a filter
    picks: Tensor | None = None  # for each table row, which of the DRAWS

    def draw(self, count: int, shape: Shape) -> Tensor:
        """(count, H, W, C) on the 0..1 scale."""
        if math.prod(grid_shape(shape)[:2]) == 1:
            rows = public_rows(count, grid_shape(shape)[2], self.seed)
            for draw in range(1, DRAWS) if self.picks is not None else ():
                picked = self.picks[:count] == draw  # type: ignore[index]
                rows[picked] = public_rows(count, rows.shape[-1], self.seed, draw)[picked]
            return rows
        images = public_images(count, grid_shape(shape), self.seed, self.style, self.zoom)
        return _tinted(images, self.tint)


def usual_count(*agents: Agent) -> int:
    """A message of one vector teaches far less than a grid of them does, and costs far less."""
    return 2048 if any(agent.latent_shape[:2] == (1, 1) for agent in agents) else 128


def most_anchors(*shapes: Shape) -> int:
    return min(MOST_ANCHORS, MOST_VALUES // max(map(math.prod, shapes)))


def choose_anchors(
    speaker: Agent, anchors: Any, seed: int, style: str | None
) -> tuple[Tensor, Recipe | None]:
    """The samples that `introduce`'s arguments stand for and, if public, their recipe."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 1 << 64:
        raise IsolectError(f"seed={seed!r}: use a whole number, 0 or more and below 2**64.")
    if style is not None and style not in STYLES:
        raise IsolectError(f"Unknown style {style!r}. Use one of {', '.join(STYLES)}.")
    if np.ndim(anchors):
        return shared_anchors(anchors, speaker.sample_shape), None
    count = usual_count(speaker) if anchors is None else anchors
    most = most_anchors(speaker.sample_shape, speaker.latent_shape)
    if not isinstance(count, Integral) or not 2 <= int(count) <= most:
        raise IsolectError(
            f"anchors={count!r}: use a whole number from 2 to {most}, or an array of samples."
        )
    recipe = Recipe(int(seed), style) if style else _favourite(speaker, int(count), int(seed))
    return recipe.draw(int(count), speaker.sample_shape), recipe


def shared_anchors(anchors: Any, shape: Shape) -> Tensor:
    samples = to_unit(as_samples(anchors, shape).detach().cpu())
    if samples.shape[1:] != grid_shape(shape):
        raise IsolectError(
            f"The agents' samples have shape {shape}, but the anchors are an array of shape "
            f"{tuple(np.shape(anchors))}. Pass a batch (n, ...) of that sample shape."
        )
    return samples


def sketch(anchors: Tensor) -> Tensor:
    """Sums with fixed random signs. Unlike a hash, they ignore how another processor rounds."""
    values = anchors.flatten().double()
    # A bit generator's own stream, unlike NumPy's distributions, is the same in every version.
    octets = np.random.PCG64(0).random_raw(len(values) // 8 + 1).astype("<u8").view(np.uint8)
    signs = torch.from_numpy(octets[: len(values)])
    sums = [values @ ((signs >> bit & 1).double() * 2 - 1) for bit in range(SKETCH)]
    return torch.stack(sums).float()


def describe(agent: Agent, anchors: Tensor, progress: bool = False, seed: int = 100) -> Message:
    """The agent's message for the anchors, as float32 on the CPU. `seed` is for a noisy channel."""
    batches = anchors.split(max(agent.batch_limit, math.ceil(len(anchors) / 8)))
    parts = [
        agent.speak(batch.reshape(-1, *agent.sample_shape), seed + number).to("cpu")
        for number, batch in enumerate(tqdm(batches, "anchors", delay=2, disable=not progress))
    ]
    vectors = torch.cat([part.vectors for part in parts])
    if not vectors.isfinite().all():
        raise IsolectError(
            "An agent's messages hold NaN or infinite values. Its training has diverged: "
            "train it again with a lower learning rate."
        )
    indices = [part.indices for part in parts if part.indices is not None]
    return replace(parts[0], vectors=vectors, indices=torch.cat(indices) if indices else None)


def _favourite(speaker: Agent, count: int, seed: int) -> Recipe:
    shape = height, width, channels = grid_shape(speaker.sample_shape)
    if height == width == 1:
        draws = (public_rows(count, channels, seed, draw) for draw in range(DRAWS))
        errors = torch.stack([_errors(_redrawn(speaker, rows), rows) for rows in draws])
        return Recipe(seed, "scenes", picks=errors.argmin(dim=0))

    probes = min(_MOST_PROBES, max(2, _PROBE_PIXELS // (height * width)))
    scenes = public_images(2, shape, 0, "scenes")
    tint = _favourite_tint(speaker, scenes) if channels == 3 else None

    @cache
    def measured(recipe: Recipe) -> tuple[float, float]:
        images = replace(recipe, seed=0).draw(probes, shape)
        return float(_errors(_redrawn(speaker, images), images).log().mean()), _log_detail(images)

    def best(recipes: list[Recipe], power: float) -> Recipe:
        """Plain images are easy for any speaker, so the error is set against their fine detail."""
        return min(recipes, key=lambda recipe: measured(recipe)[0] - power * measured(recipe)[1])

    zooms = [Recipe(seed, "scenes", zoom, tint) for zoom in ZOOMS]
    styles = [zooms[0], Recipe(seed, "chalk"), Recipe(seed, "ink")]
    style, other = (best(styles, power) for power in _STYLE_POWERS)
    if style is not other:
        return Recipe(seed, "mixed")
    return best(zooms, _ZOOM_POWER) if style is zooms[0] else style


def _favourite_tint(speaker: Agent, images: Tensor) -> Tensor | None:
    """The colour of a speaker that knows few, such as one that saw only retinas; else none."""

    def error(tint: Tensor | None) -> float:
        filtered = _tinted(images, tint, densities=[1.0])
        return float(_errors(_redrawn(speaker, filtered), filtered).sum() / filtered.square().sum())

    tint = torch.ones(3)
    for channel in (2, 1, 0, 2):
        tints = tint.repeat(1 + len(_GAINS), 1)
        tints[1:, channel] = torch.tensor(_GAINS)
        tint = min(tints, key=error)
    return tint if _CLEAR_LEAD * error(tint) < error(None) else None


def _tinted(images: Tensor, tint: Tensor | None, densities: Sequence[float] = _DENSITIES) -> Tensor:
    if tint is None:
        return images
    grey = images.mean(dim=-1, keepdim=True)
    powers = torch.tensor(densities).repeat(len(images))[: len(images)].view(-1, 1, 1, 1)
    return (grey * tint**powers + _HUE_KEPT * (images - grey)).clamp(0, 1)


def _log_detail(images: Tensor) -> float:
    """The mean log error of keeping one pixel for each 4 x 4."""
    planes = images.permute(0, 3, 1, 2)
    coarse = functional.avg_pool2d(functional.pad(planes, (0, 3, 0, 3), "replicate"), 4)
    blurred = functional.interpolate(coarse, scale_factor=4, mode="bilinear")
    return float(_errors(blurred[..., : planes.shape[2], : planes.shape[3]], planes).log().mean())


def _redrawn(speaker: Agent, samples: Tensor) -> Tensor:
    return torch.from_numpy(speaker.listen(describe(speaker, samples))).reshape(samples.shape)


def _errors(drawn: Tensor, samples: Tensor) -> Tensor:
    return (drawn - samples).square().flatten(1).mean(dim=1) + 1e-8
