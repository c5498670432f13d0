"""The loops between matrix products. A row is one agent in one pass; -1 means no row."""

from functools import partial

import numpy as np
from numpy import ndarray

from isolect.accelerators.cpu.vectors import cached

kernel = partial(cached, error_model="numpy", fastmath={"contract", "nsz"})
HALF, ONE = np.float32(0.5), np.float32(1)


@kernel
def pack(
    running: ndarray, fresh: ndarray, rows: ndarray, slots: ndarray, before: ndarray, after: ndarray
) -> int:
    """Give each running slot a row, and link it both ways with its row of the last step.

    `rows` maps slots to rows and is updated; `slots` is its inverse. Returns the row count.
    """
    count = 0
    for slot in range(len(rows)):
        last, rows[slot] = rows[slot], -1
        continues = running[slot] and not fresh[slot]
        if last >= 0:
            after[last] = count if continues else -1
        if running[slot]:
            rows[slot], slots[count], before[count] = count, slot, last if continues else -1
            count += 1
    return count


@kernel
def embed(features: ndarray, table: ndarray, bias: ndarray, gates: ndarray, scale: ndarray) -> None:
    """gates <- (gates + the table's rows of the listed features + bias) * scale."""
    for row in range(len(gates)):
        for place in range(features.shape[1]):
            feature = features[row, place]
            if feature < 0:
                continue
            for k in range(gates.shape[1]):
                gates[row, k] += table[feature, k]
        for k in range(gates.shape[1]):
            gates[row, k] = (gates[row, k] + bias[k]) * scale[k]


@kernel
def embed_backward(features: ndarray, d_table: ndarray, d_bias: ndarray, d_gates: ndarray) -> None:
    for row in range(len(d_gates)):
        for place in range(features.shape[1]):
            feature = features[row, place]
            if feature < 0:
                continue
            for k in range(d_gates.shape[1]):
                d_table[feature, k] += d_gates[row, k]
        for k in range(d_gates.shape[1]):
            d_bias[k] += d_gates[row, k]


@kernel
def add_mean_of_others(states: ndarray, speakers: ndarray, source: int, target: int) -> None:
    """Add to part `target` of (rows, 2, width) the mean of part `source` over a row's teammates.

    The map is symmetric, so with the parts swapped it is its own backward pass.
    """
    total = np.empty(states.shape[2], np.float32)
    for episode in range(len(speakers)):
        count = 0
        for k in range(len(total)):
            total[k] = 0
        for slot in range(speakers.shape[1]):
            row = speakers[episode, slot]
            if row >= 0:
                count += 1
                for k in range(len(total)):
                    total[k] += states[row, source, k]
        share = np.float32(1 / (count - 1))
        for slot in range(speakers.shape[1] if count > 1 else 0):
            row = speakers[episode, slot]
            if row >= 0:
                for k in range(len(total)):
                    states[row, target, k] += (total[k] - states[row, source, k]) * share


@kernel
def sample(
    heads: ndarray, slots: ndarray, chance: ndarray, actions: ndarray, baselines: ndarray
) -> None:
    """Turn the logits in `heads` into probabilities, and give each slot an action and baseline."""
    choices = heads.shape[1] - 1
    for row in range(len(heads)):
        top, total = heads[row, 0], np.float32(0)
        for k in range(1, choices):
            top = heads[row, k] if heads[row, k] > top else top
        for k in range(choices):
            heads[row, k] = np.exp(heads[row, k] - top)
            total += heads[row, k]
        action, left = 0, chance[row]
        for k in range(choices):
            heads[row, k] /= total
            left -= heads[row, k]
            action += left >= 0 and k < choices - 1
        actions[slots[row]], baselines[slots[row]] = action, heads[row, choices]


@kernel
def heads_backward(
    heads: ndarray,
    slots: ndarray,
    actions: ndarray,
    d_log_prob: ndarray,
    d_baseline: ndarray,
    d_entropy: ndarray,
) -> None:
    """Replace the probabilities in `heads` by the gradients of the logits and the baseline."""
    choices = heads.shape[1] - 1
    tiny = np.float32(1e-30)
    for row in range(len(heads)):
        slot, entropy = slots[row], np.float32(0)
        for k in range(choices if d_entropy[slot] else 0):
            entropy -= heads[row, k] * np.log(heads[row, k] + tiny)
        for k in range(choices):
            p = heads[row, k]
            heads[row, k] = d_log_prob[slot] * ((k == actions[slot]) - p)
            if d_entropy[slot]:
                heads[row, k] -= d_entropy[slot] * p * (np.log(p + tiny) + entropy)
        heads[row, choices] = d_baseline[slot]


# Gates are (rows, 4, width): write, keep, show, content. The first three hold tanh(z / 2),
# from which sigmoid(z) = (1 + tanh(z / 2)) / 2, so one vectorised tanh serves all four.


@kernel
def lstm_memory(gates: ndarray, old: ndarray, before: ndarray, memory: ndarray) -> None:
    for row in range(len(gates)):
        last = before[row]
        for k in range(gates.shape[2]):
            kept = (ONE + gates[row, 1, k]) * old[last, k]
            memory[row, k] = HALF * (kept + (ONE + gates[row, 0, k]) * gates[row, 3, k])


@kernel
def lstm_hidden(gates: ndarray, squashed: ndarray, states: ndarray) -> None:
    for row in range(len(gates)):
        for k in range(gates.shape[2]):
            states[row, k] = HALF * (ONE + gates[row, 2, k]) * squashed[row, k]


@kernel
def lstm_backward(
    gates: ndarray,
    squashed: ndarray,
    old: ndarray,
    before: ndarray,
    d_hidden: ndarray,
    d_memory: ndarray,
) -> None:
    """Replace the gates by their inputs' gradients, and take `d_memory` one pass back."""
    for row in range(len(gates)):
        last = before[row]
        for k in range(gates.shape[2]):
            show, shown = HALF * (ONE + gates[row, 2, k]), squashed[row, k]
            d_memory[row, k] += d_hidden[row, k] * show * (ONE - shown * shown)
            gates[row, 2, k] = d_hidden[row, k] * shown * show * (ONE - show)
        for k in range(gates.shape[2]):
            write, keep = HALF * (ONE + gates[row, 0, k]), HALF * (ONE + gates[row, 1, k])
            content, d = gates[row, 3, k], d_memory[row, k]
            gates[row, 0, k] = d * content * write * (ONE - write)
            gates[row, 1, k] = d * old[last, k] * keep * (ONE - keep)
            gates[row, 3, k] = d * write * (ONE - content * content)
            d_memory[row, k] = d * keep
