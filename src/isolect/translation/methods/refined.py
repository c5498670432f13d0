"""The default method: start from ridge, then fit the pictures that the frozen listener draws.

Ridge can at best recover the listener's own latents, and it weighs all their directions alike.
Descending the error in pixels spends the map's capacity on what the listener can see.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import clip_grad_norm_
from tqdm import tqdm

from isolect.errors import IsolectError
from isolect.training.optimisers import ADAM_SHARE, Optimiser
from isolect.training.settings import settings_at
from isolect.translation.methods.pilots import Pilots, Rows
from isolect.translation.methods.ridge import weighted_ridge
from isolect.translation.transform_coding import leading_axes, principal_axes
from isolect.translation.translator import LocalMap, convolve, nonlinear_part

_INPUTS, _WIDTH, _OUTPUTS = 256, 64, 64  # the correction's sizes
_INPUT_DAMPING, _OUTPUT_DAMPING = 1e-3, 0.2  # keep whitening from amplifying faint directions
# Few cells need more damping, so add this over their number. Codes are noisier.
_DOUBT, _QUANTISED_DOUBT = 4, 40
_BATCH_CELLS, _BATCH_SAMPLES = 576, 256  # a batch stops at whichever it reaches first
_BATCHES, _EPOCHS = 64, 5  # a fit takes so many batches, or so many epochs times (gap - 1)²
_MOST_BATCHES, _MOST_EPOCHS = 4000, 32
_MOST_WORK = 1e12  # cells seen x the decoder's weights, which only a very large decoder reaches
_LONG = (600, 8000)  # from each length on, a fit has one more block, and one more batch a step
_MUON_RATE, _ADAM_RATE, _DECAY = 0.02, 0.013, 0.3
_JITTER = 2.0  # 0.3 of each input's spread at 2,048 anchors
_NEGLIGIBLE = 1e-5  # an error of 50 dB, so that an exact listener does not ask for the longest fit
_FEWEST_CELLS = 192  # with fewer, a correction does more harm than good


def fit(pilots: Pilots) -> LocalMap:
    count, cells = len(pilots.anchors), math.prod(pilots.grid)
    trust, own_error = _trust(pilots)
    ridge, moments = weighted_ridge(pilots, trust)
    if count * cells < _FEWEST_CELLS or not pilots.effort:
        return ridge
    batch = min(count, _BATCH_SAMPLES, max(1, round(_BATCH_CELLS / cells)))
    probe = slice(max(8, 2 * batch))
    probed, kernel = pilots.noisy(pilots.heard[probe]), ridge.weights["linear"]

    def error(latents: Tensor, rows: Rows) -> Tensor:
        """As a multiple of the listener's own."""
        return (pilots.errors(latents, rows) * trust[rows]).mean() / own_error

    before = float(error(ridge(probed), probe))
    gap = before / float(trust[probe].mean())
    length = _length(pilots, gap, batch)
    depth = 1 + sum(length >= long for long in _LONG)
    steps, batch = math.ceil(length / depth), depth * batch

    # The correction is learnt in coordinates where its inputs are about white and its outputs
    # move the picture about equally, so one rate suits every pair and few steps suffice.
    variances, axes = (part.to(kernel) for part in leading_axes(moments, _INPUTS))
    damping = _INPUT_DAMPING + (_QUANTISED_DOUBT if pilots.quantised else _DOUBT) / (count * cells)
    into = (axes / (variances + damping).sqrt()).T
    out_of = _output_axes(pilots, pilots.on_grid(pilots.own[: 2 * batch]))
    # Where the inputs are mostly noise, so are the gradients: then take smaller steps.
    signal = float(pilots.heard.flatten(0, 2).var(dim=0).mean()) + 1e-20
    signal /= signal + pilots.noise_std**2
    out_of *= math.sqrt(signal * own_error * pilots.anchors[0].numel() / cells / len(out_of))
    learnt = _initial(pilots, variances, damping, len(out_of), depth)
    slope = (torch.arange(_WIDTH) < _WIDTH // 2).to(kernel)  # half are ReLUs, and half linear

    def weights() -> dict[str, Tensor]:
        first = {name: learnt[name] @ into for name in ("linear", "hidden")}
        first = {name: weight.view(-1, *kernel.shape[1:]) for name, weight in first.items()}
        return learnt | first | {"slope": slope}

    def inputs(rows: Rows) -> tuple[Tensor, Tensor]:
        x = ridge.features(pilots.noisy(pilots.heard[rows]))
        return x, convolve(x, kernel)

    clean = None if pilots.noise_std else inputs(slice(None))
    # Single vectors are soon learnt by heart, so they get Adam and jittered inputs.
    spreads = (ridge.features(probed).flatten(0, 2).var(dim=0) + damping).sqrt()
    jitter = functional.pad(spreads[:-1], (0, 1)) * _JITTER / count**0.25
    by_muon = list(learnt.values()) if cells > 1 else []
    rate = _MUON_RATE if by_muon else _ADAM_RATE / ADAM_SHARE
    rate *= (signal * min(1, _BATCHES / steps)) ** 0.25
    settings = settings_at("smoke", optimiser="muon", steps=steps, learning_rate=rate)
    optimiser = Optimiser(learnt.values(), settings, by_muon)
    epochs = range(math.ceil(steps * batch / count))
    order = torch.cat([torch.randperm(count, generator=pilots.random) for _ in epochs])
    batches = order.to(kernel.device).split(batch)[:steps]
    shown = tqdm(batches, "handshake", unit="step", delay=2, disable=not pilots.progress)
    for step, rows in enumerate(shown):
        x, start = (clean[0][rows], clean[1][rows]) if clean else inputs(rows)
        if cells == 1:
            x = x + jitter * pilots.normal(*x.shape)
        with torch.enable_grad():
            now = weights()
            correction = convolve(x, now["linear"]) + nonlinear_part(x, now)
            error(start + correction @ out_of, rows).backward(inputs=optimiser.targets)
        # All to one small norm, or a badly drawn anchor would fill the momentum.
        clip_grad_norm_(optimiser.targets, 1e-3)
        optimiser.step(step)
        for name in learnt.keys() - {"linear"}:
            learnt[name].mul_(1 - _DECAY * rate * (1 - step / steps))

    found = weights()
    for name in ("linear", "mix"):
        found[name] = (found[name].movedim(0, -1) @ out_of).movedim(-1, 0)
    refined = LocalMap(False, **ridge.weights | found | {"linear": kernel + found["linear"]})
    return refined if float(error(refined(probed), probe)) < before else ridge


def _trust(pilots: Pilots) -> tuple[Tensor, float]:
    """A weight for each anchor's each cell, (n, 1, h, w), and the listener's own weighted error.

    A listener reconstructs best what resembles its training data. Favouring the cells where
    its own error is low thus tilts public anchors towards that data, at no cost in bits.
    """
    batches = pilots.batches(pilots.listener.batch_limit)
    shown = tqdm(batches, "own errors", unit="batch", delay=2, disable=not pilots.progress)
    errors = torch.cat([pilots.errors(pilots.noisy(pilots.own[rows]), rows) for rows in shown])
    if not errors.isfinite().all():
        raise IsolectError("The listener draws NaN or infinite values. Train it again.")
    errors = errors + _NEGLIGIBLE
    nearby = functional.avg_pool2d(functional.pad(errors, (1, 1, 1, 1), "replicate"), 3, stride=1)
    # The floor is for blank cells. Under noise each error is one draw, so the weights are flatter.
    times, share = (3, 2) if pilots.noise_std else (2, 4)
    floor = times * nearby.flatten().kthvalue(1 + nearby.numel() // share).values
    trust = (1 + nearby / floor) ** -2
    trust /= trust.mean()
    return trust, float((errors * trust).mean())


def _length(pilots: Pilots, gap: float, batch: int) -> int:
    """In batches. The further ridge is behind the own error, the more there is to learn."""
    size = sum(weight.numel() for weight in pilots.listener.listener.parameters())
    affordable = _MOST_WORK / (1 + size * batch * math.prod(pilots.grid))
    epoch = len(pilots.anchors) / batch
    least = _BATCHES * (2 if pilots.grid == (1, 1) else 1)  # whose batches are small
    wanted = max(least, _EPOCHS * max(0, gap - 1) ** 2 * epoch)
    return math.ceil(pilots.effort * min(wanted, _MOST_EPOCHS * epoch, _MOST_BATCHES, affordable))


def _initial(
    pilots: Pilots, variances: Tensor, damping: float, outputs: int, blocks: int
) -> dict[str, Tensor]:
    """The weights of a correction that is zero."""
    side = min(3, 2 * max(pilots.grid) - 1)
    hidden = pilots.normal(_WIDTH, len(variances)) * variances**0.25
    spreads = (hidden.square() * variances / (variances + damping)).sum(1, True).sqrt()
    weights = {
        "linear": hidden.new_zeros(outputs, len(variances)),
        "hidden": hidden / spreads,
        "mix": hidden.new_zeros(outputs, side, side, _WIDTH),
    }
    for block in range(blocks):
        weights[f"open{block}"] = pilots.normal(2 * _WIDTH, side, side, _WIDTH) / side / _WIDTH**0.5
        weights[f"close{block}"] = 0.3 * pilots.normal(_WIDTH, 1, 1, _WIDTH) / _WIDTH**0.5
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def _output_axes(pilots: Pilots, latents: Tensor) -> Tensor:
    """As rows, the latent directions that move the picture most, scaled to move it about alike."""
    with torch.enable_grad():
        latents = latents.clone().requires_grad_()
        drawn = pilots.draw(latents)
        if not drawn.requires_grad:
            raise IsolectError(
                "The default handshake needs gradients through the listener's decoder, and this "
                'one passes none. Use method="ridge".'
            )
        pulls = torch.autograd.grad(drawn, latents, pilots.normal(*drawn.shape))[0].flatten(0, 2)
    gains, axes = principal_axes(pulls, _OUTPUTS)
    return (axes / (gains + _OUTPUT_DAMPING * gains.mean()).sqrt()).T
