"""The default method: start from ridge, then fit the pictures that the frozen listener draws.

Ridge can at best recover the listener's own latents, and it weighs all their directions alike.
Descending the error in pixels spends the map's capacity on what the listener can see.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from isolect.errors import IsolectError
from isolect.evaluation.handshake.descent import descend
from isolect.evaluation.handshake.grids import unfold
from isolect.evaluation.handshake.lesson import Lesson
from isolect.evaluation.handshake.ridge import principal_axes, weighted_ridge
from isolect.evaluation.handshake.translator import Translator

_INPUTS, _HIDDEN, _OUTPUTS = 256, 48, 48
_BATCH, _MOST_STEPS, _EPOCHS = 16, 48, 8
_RATE, _HIDDEN_RATE, _MIX = 0.06, 0.3, 2
_INPUT_DAMPING, _OUTPUT_DAMPING = 0.03, 0.5


def fit_refined(lesson: Lesson, reach: int) -> Translator:
    random = torch.Generator().manual_seed(0)
    ridge, moments = weighted_ridge(lesson, reach, lesson.trust)
    assert ridge.linear is not None
    start = lesson.on_grid(ridge(lesson.heard).vectors)
    cells = lesson.grid[0] * lesson.grid[1]
    batch = min(len(start), _BATCH * max(1, 16 // cells))
    probe = torch.arange(batch)

    def draw(latents: Tensor) -> Tensor:
        vectors = unfold(latents, ridge.listener_shape)
        return lesson.listener.decode(vectors.to(lesson.listener.device)).cpu()

    # The correction is learnt in coordinates where its inputs are about white and its outputs
    # move the picture about equally, so one rate suits every pair and a few dozen steps suffice.
    variances, axes = principal_axes(moments, _INPUTS)
    into = axes / (variances + _INPUT_DAMPING).sqrt()
    inputs = torch.cat([features @ into for features in ridge.features(lesson.heard)])
    out_of = _output_axes(draw, start[probe], random)

    hidden = torch.randn(into.shape[1], _HIDDEN, generator=random).to(into)
    hidden *= variances[:, None] ** 0.25
    hidden /= (inputs[probe] @ hidden).square().mean(dim=(0, 1, 2)).sqrt() + 1e-12
    linear, mix = into.new_zeros(len(hidden), len(out_of)), into.new_zeros(_HIDDEN, len(out_of))

    def loss(which: Tensor) -> Tensor:
        x = inputs[which]
        drawn = draw(start[which] + (x @ linear + (x @ hidden).relu() @ mix) @ out_of)
        return (lesson.squared_errors(drawn, which) * lesson.trust[which]).mean()

    before = float(loss(probe))
    rate = _RATE * (before * lesson.anchors[0].numel() / cells / linear.numel()) ** 0.5
    epochs = torch.cat([torch.randperm(len(start), generator=random) for _ in range(_EPOCHS)])
    rates = {linear: rate, hidden: _HIDDEN_RATE / len(hidden) ** 0.5, mix: _MIX * rate}
    descend(loss, epochs.split(batch)[:_MOST_STEPS], rates)

    if not float(loss(probe)) < before:
        return replace(ridge, method="refined")
    return replace(
        ridge,
        method="refined",
        linear=ridge.linear + into @ linear @ out_of,
        hidden=into @ hidden,
        mix=mix @ out_of,
    )


def _output_axes(
    draw: Callable[[Tensor], Tensor], latents: Tensor, random: torch.Generator
) -> Tensor:
    """As rows, the latent directions that move the picture most, scaled to move it about alike."""
    with torch.enable_grad():
        latents = latents.clone().requires_grad_()
        drawn = draw(latents)
        if not drawn.requires_grad:
            raise IsolectError(
                "The default handshake needs gradients through the listener's decoder, and this "
                'one passes none. Use method="ridge".'
            )
        noise = torch.randn(drawn.shape, generator=random).to(drawn)
        pulls = torch.autograd.grad(drawn, latents, noise)[0].flatten(0, 2)
    gains, axes = principal_axes(pulls.T @ pulls / len(pulls), _OUTPUTS)
    return (axes / (gains + _OUTPUT_DAMPING * gains.mean()).sqrt()).T
