"""The exchange of messages between packed rows, forward and backward."""

from collections.abc import Callable

import numpy as np
import torch
from numpy import ndarray

from isolect.accelerators.commnet import kernels
from isolect.commnet.model import CommNet

# Given the gradients of the states, of the symbols' log probabilities and of the channel's loss,
# adds to the first half of the states' what came back through the second.
Backward = Callable[[ndarray, ndarray, float], None]


def exchange(
    net: CommNet, states: ndarray, speakers: ndarray, neighbours: ndarray | None
) -> Backward:
    """Fill in what each row of [h, c] hears. `speakers` is each live slot's row, or -1."""
    width = net.settings.hidden
    states[:, width:] = 0
    if net.settings.controller == "commnet" and net.channel is None and neighbours is None:
        kernels.add_mean_of_others(states.reshape(-1, 2, width), speakers, 0, 1)
        return lambda d_states, *_: kernels.add_mean_of_others(
            d_states.reshape(-1, 2, width), speakers, 1, 0
        )

    # Every other link is the module's own code under autograd, so any channel will do.
    live = speakers >= 0
    rows, alive = speakers[live], torch.from_numpy(live)
    slots = np.zeros((*live.shape, width), np.float32)
    slots[live] = states[rows, :width]
    hidden = torch.from_numpy(slots).requires_grad_()
    speech = net.speak(hidden, alive)
    near = None if neighbours is None else torch.from_numpy(neighbours)
    heard = net.hear(speech.vectors, alive, near)
    states[rows, width:] = heard.detach().numpy()[live]

    def backward(d_states: ndarray, d_log_prob: ndarray, d_loss: float) -> None:
        d_heard = np.zeros(heard.shape, np.float32)
        d_heard[live] = d_states[rows, width:]
        given = [(heard, d_heard), (speech.log_prob, d_log_prob), (speech.loss, d_loss)]
        used = [(value, torch.as_tensor(d)) for value, d in given if value.requires_grad]
        if used:
            torch.autograd.backward([value for value, _ in used], [d for _, d in used])
        if hidden.grad is not None:
            d_states[rows, :width] += hidden.grad.numpy()[live]

    return backward
