from itertools import product

import pandas as pd
import pytest

LABELS = {"dataset": "mnist", "scale": "laptop", "recipe": "robust", "codebook_size": 512}
LABELS |= {"decay": 0.99}


@pytest.fixture
def make_pairs():
    """A table of pairs among three agents, from each channel's stranger loss in every seed."""

    def make(losses, shuffled=None, own=0.01, blind=0.5, **columns):
        rows = [
            {
                "channel": channel,
                "seed": seed,
                "speaker": speaker,
                "listener": listener,
                "loss": own if speaker == listener else loss,
                "shuffled_loss": shuffled[channel][seed] if shuffled else 1.0,
            }
            for channel, per_seed in losses.items()
            for seed, loss in enumerate(per_seed)
            for speaker, listener in product(range(3), repeat=2)
        ]
        usual = {**LABELS, "overlap": 0.1, "part": "both", "blind_loss": blind}
        return pd.DataFrame(rows).assign(**{**usual, **columns})

    return make


@pytest.fixture
def make_records():
    """A table of one healthy agent's records in three seeds, from the columns of one seed."""

    def make(**columns):
        usual = {**LABELS, "agent": 0, "settled_loss": 0.01, "blind_loss": 0.5, "codes_used": 400}
        one_seed = pd.DataFrame({**usual, **columns})
        return pd.concat([one_seed.assign(seed=seed) for seed in range(3)], ignore_index=True)

    return make
