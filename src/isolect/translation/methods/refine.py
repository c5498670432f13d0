"""The default method: start from ridge, then fit the pictures that the frozen listener draws.

Ridge can at best recover the listener's own latents, and it weighs all their directions alike.
Descending the error in pixels spends the map's capacity on what the listener can see.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from isolect.errors import IsolectError
from isolect.translation.methods.pilots import Pilots, descend
from isolect.translation.methods.ridge import leading_axes, principal_axes, weighted_ridge
from isolect.translation.translator import Translator

# All chosen on development agents and images, for MNIST and CIFAR-10 together.
_INPUTS, _HIDDEN, _OUTPUTS = 256, 96, 64  # the correction's widths
_INPUT_DAMPING, _OUTPUT_DAMPING = 0.02, 0.2  # keep whitening from amplifying faint directions
_BATCH_SAMPLES, _BATCH_CELLS = 128, 392  # a batch stops at whichever it reaches first
_MOST_STEPS, _MOST_EPOCHS = 96, 6
_LINEAR_RATE, _MIX_RATE = 0.04, 0.06  # in units of the error that is left
_HIDDEN_RATE = 0.25
_JITTER = 0.3  # noise on the whitened inputs, against overfitting the anchors
_FEWEST_CELLS = 192  # with fewer, a correction does more harm than good


def fit_refined(pilots: Pilots, reach: int) -> Translator:
    trust = pilots.trust()
    ridge, moments = weighted_ridge(pilots, reach, trust)
    ridge = replace(ridge, method="refined")
    count, cells = len(pilots.anchors), math.prod(pilots.grid)
    if count * cells < _FEWEST_CELLS:
        return ridge
    random = torch.Generator().manual_seed(0)  # the CPU's, so that every device gets the same draws
    start = pilots.on_grid(ridge(pilots.heard).vectors)
    batch = min(count, _BATCH_SAMPLES, math.ceil(_BATCH_CELLS / cells))
    probe = torch.arange(min(count, 2 * batch))

    # The correction is learnt in coordinates where its inputs are about white and its outputs
    # move the picture about equally, so one rate suits every pair and few steps suffice.
    variances, axes = leading_axes(moments, _INPUTS)
    into = axes / (variances + _INPUT_DAMPING).sqrt()
    inputs = torch.cat([features @ into for features in ridge.features(pilots.heard)])
    out_of = _output_axes(pilots, start[probe], random)

    hidden = torch.randn(into.shape[1], _HIDDEN, generator=random).to(into)
    hidden *= variances[:, None] ** 0.25
    hidden /= (inputs[probe] @ hidden).square().mean(dim=(0, 1, 2)).sqrt() + 1e-12
    linear, mix = into.new_zeros(len(hidden), len(out_of)), into.new_zeros(_HIDDEN, len(out_of))

    def loss(which: Tensor, jitter: float = _JITTER) -> Tensor:
        x = inputs[which]
        x = x + jitter * torch.randn(x.shape, generator=random).to(x)
        drawn = pilots.draw(start[which] + (x @ linear + (x @ hidden).relu() @ mix) @ out_of)
        return (pilots.squared_errors(drawn, which) * trust[which]).mean()

    before = float(loss(probe, jitter=0))
    unit = math.sqrt(before * pilots.anchors[0].numel() / cells / linear.numel())
    rates = {
        linear: _LINEAR_RATE * unit,
        mix: _MIX_RATE * unit,
        hidden: _HIDDEN_RATE / math.sqrt(len(hidden)),
    }
    epochs = torch.cat([torch.randperm(count, generator=random) for _ in range(_MOST_EPOCHS)])
    descend(loss, epochs.to(into.device).split(batch)[:_MOST_STEPS], rates)

    if not float(loss(probe, jitter=0)) < before:
        return ridge
    assert ridge.linear is not None
    corrected = ridge.linear + into @ linear @ out_of
    return replace(ridge, linear=corrected, hidden=into @ hidden, mix=mix @ out_of)


def _output_axes(pilots: Pilots, latents: Tensor, random: torch.Generator) -> Tensor:
    """As rows, the latent directions that move the picture most, scaled to move it about alike."""
    with torch.enable_grad():
        latents = latents.clone().requires_grad_()
        drawn = pilots.draw(latents)
        if not drawn.requires_grad:
            raise IsolectError(
                "The default handshake needs gradients through the listener's decoder, and this "
                'one passes none. Use method="ridge".'
            )
        noise = torch.randn(drawn.shape, generator=random).to(drawn)
        pulls = torch.autograd.grad(drawn, latents, noise)[0].flatten(0, 2)
    gains, axes = principal_axes(pulls, _OUTPUTS)
    return (axes / (gains + _OUTPUT_DAMPING * gains.mean()).sqrt()).T
