"""What its own listener and a stranger make of one speaker's messages (Figs. 4 and 7)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from isolect.agents.agent import Agent
from isolect.agents.checkpoints import load_population
from isolect.agents.samples import to_unit
from isolect.data.dataset import load_index
from isolect.data.experiment import load_experiment
from isolect.errors import IsolectError
from isolect.evaluation.pairs import cross_validate
from isolect.tables import write_table

MOST_SAMPLES = 10


def shown_rows(labels: np.ndarray, validation: np.ndarray) -> np.ndarray:
    """A few validation rows: the first of each class, then the second of each, and so on."""
    classes = pd.Series(labels[validation])
    return validation[np.lexsort((classes, classes.groupby(classes).cumcount()))[:MOST_SAMPLES]]


def median_pair(agents: Sequence[Agent], samples: np.ndarray) -> tuple[int, int]:
    """The speaker and the stranger whose loss on these samples is the median of all pairs'."""
    if len(agents) < 2:
        raise IsolectError("A lone agent has no stranger to speak to. Set agents to 2 or more.")
    pairs = cross_validate(agents, samples, progress=False)
    pairs = pairs[pairs["speaker"] != pairs["listener"]].sort_values("loss", kind="stable")
    speaker, listener = pairs[["speaker", "listener"]].to_numpy()[len(pairs) // 2]
    return int(speaker), int(listener)


def reconstruct_samples(output: Path, population: Path, dataset: Path, partition: Path) -> None:
    """One row per view and sample: `values` is the sample on the 0..1 scale, flat, of `shape`."""
    samples, split = load_experiment(dataset, partition)
    index, agents = load_index(dataset), load_population(population)
    chosen = shown_rows(index.labels, split.validation)
    shown = samples[chosen]
    j, k = median_pair(agents, shown)
    speaker, stranger = agents[j], agents[k]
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
            "class_name": index.classes[index.labels[chosen[sample]]],
            "loss": float(np.square(picture - originals[sample]).mean()),
            "shape": list(picture.shape),
            "values": picture.reshape(-1).round(3).astype(np.float32),
        }
        for view, pictures in views.items()
        for sample, picture in enumerate(pictures)
    ]
    table = pd.DataFrame(rows).assign(speaker=j, listener=k, overlap_reached=split.overlap_reached)
    write_table(table, output)
