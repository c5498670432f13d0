"""The return that each agent-step is credited with."""

import numpy as np
from numpy import ndarray


def returns_to_go(
    rewards: ndarray,
    alive: ndarray,
    joined: ndarray,
    baselines: ndarray,
    *,
    own: bool,
    discount: float = 1.0,
    trace: float = 1.0,
) -> ndarray:
    """Lambda-returns, for arrays of (time, episodes, slots). With `trace` 1 they are plain sums.

    An own return ends when its agent leaves. A team return is the mean over all slots, idle ones
    included, and runs to the end of the episode.
    """
    stays = alive[1:] & ~joined[1:]
    if not own:
        rewards = np.broadcast_to(rewards.mean(2, keepdims=True), rewards.shape)
    lean = stays * np.float32(discount * (1 - trace))
    carry = (stays if own else 1) * np.float32(discount) - lean
    returns = rewards.copy()
    returns[:-1] += lean * baselines[1:]
    for time in reversed(range(len(carry))):
        returns[time] += carry[time] * returns[time + 1]
    return returns
