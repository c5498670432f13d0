"""What its own listener and a stranger make of one speaker's messages (Figs. 4 and 7)."""

from pathlib import Path

import numpy as np
import pandas as pd

from isolect.agents.checkpoints import load_population
from isolect.agents.samples import to_unit
from isolect.data.dataset import load_index
from isolect.data.experiment import load_experiment
from isolect.tables import write_table

MOST_SAMPLES = 10


def reconstruct_samples(output: Path, population: Path, dataset: Path, partition: Path) -> None:
    """One row per view and sample: `values` is the sample on the 0..1 scale, flat, of `shape`."""
    samples, split = load_experiment(dataset, partition)
    index = load_index(dataset)
    labels, firsts = np.unique(index.labels[split.validation], return_index=True)
    shown = samples[split.validation[firsts[:MOST_SAMPLES]]]

    speaker, stranger = load_population(population)[:2]
    message = speaker.speak(shown)
    originals = to_unit(shown).numpy().reshape(shown.shape)
    views = {
        "original": originals,
        "own listener": speaker.listen(message),
        "stranger": stranger.listen(message),
    }
    rows = [
        {
            "view": view,
            "sample": sample,
            "class_name": index.classes[labels[sample]],
            "loss": float(np.square(picture - originals[sample]).mean()),
            "shape": list(picture.shape),
            "values": picture.reshape(-1).round(3).astype(np.float32),
        }
        for view, pictures in views.items()
        for sample, picture in enumerate(pictures)
    ]
    write_table(pd.DataFrame(rows), output)
