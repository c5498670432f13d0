"""Each module's nonlinearity, forward and backward.

`forward` finds H h + C c in the pass's gates, and leaves the new h in its states. `backward` leaves
the gradient of H h + C c in the gates. `d_carried` is the gradient that bypasses that product.
"""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from isolect.accelerators.commnet import kernels
from isolect.commnet.model import CommNet
from isolect.commnet.settings import NetworkSettings

AddInput = Callable[[ndarray, ndarray], None]  # gates <- (gates + E s + b) * scale
TakeGradient = Callable[[ndarray], None]  # receives the gradient of E s + b


class Pass:
    """What a pass computes and its backward pass needs. The first `count` rows are in use.

    `states` and `memory` have one more row, the starting state, which index -1 selects.
    """

    def __init__(self, net: CommNet, rows: int):
        width, gates = net.settings.hidden, net.bias.shape[1]
        self.count = 0
        self.before = np.arange(rows)  # each row's place in the pass before
        self.after = np.arange(rows)  # and in the pass after
        self.inputs = np.zeros((rows, width + net.heard_dim), np.float32)  # [h, c] coming in
        self.states = np.zeros((rows + 1, width + net.heard_dim), np.float32)  # and going out
        self.gates = np.zeros((rows, gates), np.float32)
        self.memory = np.zeros((rows + 1, width), np.float32)
        self.spare = np.zeros((rows, width), np.float32)  # for the cell's own use
        self.states[-1, :width] = self.memory[-1] = net.start


class Cell:
    """One layer with tanh or ReLU, for the MLP and the RNN."""

    halved, whole = 0, 1  # gates that are sigmoids, then those that are not

    def __init__(self, settings: NetworkSettings):
        self.width, self.relu = settings.hidden, settings.activation == "relu"
        self.scale = np.repeat([0.5] * self.halved + [1] * self.whole, self.width).astype("f4")

    def forward(self, now: Pass, last: Pass, add_input: AddInput) -> None:
        gates = now.gates[: now.count]
        add_input(gates, self.scale)
        if self.relu:
            np.maximum(gates, 0, out=gates)
        else:
            np.tanh(gates, out=gates)
        now.states[: now.count, : self.width] = gates

    def backward(
        self, now: Pass, last: Pass, d_hidden: ndarray, d_carried: ndarray, take: TakeGradient
    ) -> None:
        gates = now.gates[: now.count]
        np.multiply(d_hidden, gates > 0 if self.relu else 1 - gates * gates, out=gates)
        take(gates)


class LSTMCell(Cell):
    halved = 3

    def forward(self, now: Pass, last: Pass, add_input: AddInput) -> None:
        count = now.count
        gates = now.gates[:count]
        add_input(gates, self.scale)
        blocks = np.tanh(gates, out=gates).reshape(count, 4, self.width)
        kernels.lstm_memory(blocks, last.memory, now.before, now.memory)
        np.tanh(now.memory[:count], out=now.spare[:count])
        kernels.lstm_hidden(blocks, now.spare, now.states)

    def backward(
        self, now: Pass, last: Pass, d_hidden: ndarray, d_carried: ndarray, take: TakeGradient
    ) -> None:
        gates = now.gates[: now.count]
        blocks = gates.reshape(now.count, 4, self.width)
        kernels.lstm_backward(blocks, now.spare, last.memory, now.before, d_hidden, d_carried)
        take(gates)


class GRUCell(Cell):
    halved = 2

    def forward(self, now: Pass, last: Pass, add_input: AddInput) -> None:
        gates, mixed = now.gates[: now.count], now.spare[: now.count]
        reset, keep, content = np.split(gates, 3, axis=1)
        mixed[:], content[:] = content, 0
        add_input(gates, self.scale)
        for gate in (reset, keep):
            gate[:] = 0.5 + 0.5 * np.tanh(gate)
        np.tanh(content + reset * mixed, out=content)
        old = now.inputs[: now.count, : self.width]
        now.states[: now.count, : self.width] = content + keep * (old - content)

    def backward(
        self, now: Pass, last: Pass, d_hidden: ndarray, d_carried: ndarray, take: TakeGradient
    ) -> None:
        gates, mixed = now.gates[: now.count], now.spare[: now.count]
        reset, keep, content = np.split(gates.copy(), 3, axis=1)
        d_reset, d_keep, d_content = np.split(gates, 3, axis=1)
        d_hidden = d_hidden + d_carried
        d_carried[:] = d_hidden * keep
        d_keep[:] = d_carried * (now.inputs[: now.count, : self.width] - content) * (1 - keep)
        d_content[:] = d_hidden * (1 - keep) * (1 - content * content)
        d_reset[:] = d_content * mixed * reset * (1 - reset)
        take(gates)
        d_content *= reset


CELLS = {"mlp": Cell, "rnn": Cell, "lstm": LSTMCell, "gru": GRUCell}
