"""Published baselines: the convolutional aligners of Pannacci et al. (arXiv:2510.04674).

One 5 x 5 convolution, or two with a PReLU between, regress the listener's vectors on the
speaker's. Their objective is the mean squared error times the batch's size, with weight decay.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from isolect.errors import IsolectError
from isolect.translation.methods.pilots import Pilots
from isolect.translation.methods.ridge import regress
from isolect.translation.translator import LocalMap, nonlinear_part

_SIDE, _BATCH, _RATE, _DECAY = 5, 64, 1e-3, 1e-3
_PATIENCE, _LEAST_GAIN = 20, 1e-5  # of early stopping
_MOST_STEPS, _MOST_INPUTS = 2000, 8192  # our own bounds


def fit_one(pilots: Pilots) -> LocalMap:
    """The objective is quadratic, so solve for the optimum that their Adam approaches."""
    targets, side = pilots.on_grid(pilots.own), _side(pilots)
    penalty = _DECAY * targets.numel() / (2 * min(_BATCH, len(targets)))
    kernel, _ = regress(_inputs(pilots, pilots.heard), targets, side, penalty)
    return _unprojected(kernel)


def fit_two(pilots: Pilots) -> LocalMap:
    """As in their code: Adam, and early stopping on a tenth of the pilots."""
    targets, side = pilots.on_grid(pilots.own), _side(pilots)
    count, outputs, inputs = len(targets), targets.shape[-1], _inputs(pilots, pilots.heard[:1])
    spread = math.sqrt(2 / outputs) / _SIDE  # Kaiming's, by fan-out
    first = spread * pilots.normal(outputs, side, side, inputs.shape[-1] - 1)
    learnt = {
        "hidden": functional.pad(first, (0, 1)),  # the weights of the 1 stand for the bias
        "slope": targets.new_full((1,), 0.25),
        "mix": spread * pilots.normal(outputs, side, side, outputs),
        "bias": targets.new_zeros(outputs),
    }

    def loss(rows: Tensor) -> Tensor:
        found = nonlinear_part(_inputs(pilots, pilots.heard[rows]), learnt) + learnt["bias"]
        return functional.mse_loss(found, targets[rows]) * len(rows)

    fitting = count - count // 10
    watched = torch.arange(fitting % count, count).to(targets.device)
    optimiser = torch.optim.Adam(
        [w.requires_grad_() for w in learnt.values()], _RATE, weight_decay=_DECAY
    )
    epochs = math.ceil(pilots.effort * _MOST_STEPS / math.ceil(fitting / _BATCH))
    lowest, best, waited = math.inf, learnt, 0
    for _ in trange(epochs, desc="handshake", unit="epoch", delay=2, disable=not pilots.progress):
        for rows in (
            torch.randperm(fitting, generator=pilots.random).to(targets.device).split(_BATCH)
        ):
            with torch.enable_grad():
                loss(rows).backward()
            optimiser.step()
            optimiser.zero_grad()
        now = float(torch.stack([loss(rows) for rows in watched.split(_BATCH)]).mean())
        if now < lowest - _LEAST_GAIN:
            lowest, best, waited = now, {name: w.clone() for name, w in learnt.items()}, 0
        elif (waited := waited + 1) == _PATIENCE:
            break
    linear = functional.pad(best.pop("bias").view(-1, 1, 1, 1), (inputs.shape[-1] - 1, 0))
    return _unprojected(linear, **best)


def _side(pilots: Pilots) -> int:
    side = min(_SIDE, 2 * max(pilots.grid) - 1)  # the rest would only ever see padding
    if (inputs := side**2 * pilots.on_grid(pilots.heard[:1]).shape[-1]) > _MOST_INPUTS:
        raise IsolectError(
            f"These messages give a convolutional aligner {inputs:,} inputs, which is past the "
            f'limit of {_MOST_INPUTS:,}. Use method="ridge" or the default.'
        )
    return side


def _inputs(pilots: Pilots, vectors: Tensor) -> Tensor:
    return functional.pad(pilots.noisy(vectors), (0, 1), value=1)


def _unprojected(linear: Tensor, **weights: Tensor) -> LocalMap:
    basis = torch.eye(linear.shape[-1] - 1).to(linear.device)
    return LocalMap(False, mean=basis.new_zeros(len(basis)), basis=basis, linear=linear, **weights)
