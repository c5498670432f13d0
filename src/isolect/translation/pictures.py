"""What a stranger makes of the same messages before and after a handshake."""

from pathlib import Path

import numpy as np
import pandas as pd

from isolect.agents.checkpoints import load_population
from isolect.agents.samples import to_unit
from isolect.data.dataset import load_index
from isolect.data.experiment import load_experiment
from isolect.tables import write_table
from isolect.translation.api import handshake

MOST_SAMPLES = 10


def picture_handshake(output: Path, population: Path, dataset: Path, partition: Path) -> None:
    """One row per view of the first validation sample of each class, from agent 0 to agent 1."""
    samples, split = load_experiment(dataset, partition)
    firsts = np.unique(load_index(dataset).labels[split.validation], return_index=True)[1]
    shown = samples[split.validation[firsts[:MOST_SAMPLES]]]
    speaker, stranger = load_population(population)[:2]
    message, translate = speaker.speak(shown), handshake(speaker, stranger)
    views = [
        to_unit(shown).numpy().reshape(shown.shape),
        stranger.listen(message),
        stranger.listen(translate(message)),
    ]
    table = {
        "view": ["original", "stranger", "stranger after the handshake"],
        "loss": [float(np.square(view - views[0]).mean()) for view in views],
        "shape": [list(view.shape) for view in views],
        "values": [view.reshape(-1).round(3) for view in views],
    }
    write_table(pd.DataFrame(table), output)
