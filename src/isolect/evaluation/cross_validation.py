"""The workflow's cross-validation step."""

from pathlib import Path

import pandas as pd

from isolect.agents.checkpoints import load_population
from isolect.agents.devices import chosen_device
from isolect.data.experiment import load_experiment
from isolect.evaluation.pairs import cross_validate
from isolect.tables import write_table


def cross_validate_population(
    output: Path, population: Path, dataset: Path, partition: Path
) -> None:
    """Write the table of pairs. A hybrid is scored whole, and by each half (Fig. 16)."""
    agents = [agent.to(chosen_device()) for agent in load_population(population)]
    samples, split = load_experiment(dataset, partition)
    halves = [half for half in ("discrete", "continuous") if agents[0].channel.part(half)]
    tables = [
        cross_validate(agents, samples[split.validation], mask=mask).assign(part=mask or "both")
        for mask in [None, *halves]
    ]
    write_table(pd.concat(tables).assign(overlap_reached=split.overlap_reached), output)
