"""Buffers for one pass, reused by every batch."""

import numpy as np

from isolect.commnet.model import CommNet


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
