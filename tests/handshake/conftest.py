import numpy as np
import pytest

import isolect


@pytest.fixture(scope="session")
def held_out(digits):
    return digits[0][:60]


@pytest.fixture(scope="session")
def shares(digits):
    """Training indices for two agents, of different digits and clear of the held-out ones."""
    labels = digits[1]
    return [60 + np.flatnonzero(labels[60:] % 2 == parity) for parity in (0, 1)]


@pytest.fixture(scope="session")
def strangers(digits, shares):
    """A discrete and a continuous agent that differ in width and latent size too."""
    common = {"steps": 150, "batch_size": 16, "learning_rate": 3e-3, "progress": False}
    discrete = {"channel": "vq4", "latent_dim": 16, "codebook_size": 64, "width": 16}
    continuous = {"channel": "ae", "latent_dim": 24, "width": 32}
    return [
        isolect.train_isolated(digits[0], [share], **settings, **common)[0]
        for share, settings in zip(shares, [discrete, continuous], strict=True)
    ]
