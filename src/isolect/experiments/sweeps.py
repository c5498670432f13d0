"""The values that the paper's experiments run over. Figures share agents by sharing these."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

LOW_OVERLAP = 0.1  # the paper's for Fig. 13, and our reading of Figs. 6 and 9
TOKENS = (1, 2, 4, 8, 16, 32)
CODEBOOK_SIZES = (16, 64, 256, 512, 1024)


def token_channels(plan: Plan, dataset: str, tokens: Iterable[int] = TOKENS) -> list[str]:
    """vq1 ... vq32, as far as they divide this dataset's latent vector."""
    latent_dim = plan.settings(dataset, "ae").latent_dim
    return [f"vq{count}" for count in plan.thin(n for n in tokens if latent_dim % n == 0)]


def pair_tables(
    plan: Plan,
    dataset: str,
    channels: Iterable[str],
    overlaps: Iterable[float] = (LOW_OVERLAP,),
    **changes: Any,
) -> list[Task]:
    """Algorithm 1 and its validation, for every channel, overlap and seed."""
    overlaps = list(overlaps)
    return [
        plan.pairs(plan.population(dataset, channel, overlap, seed, **changes))
        for channel in channels
        for overlap in overlaps
        for seed in plan.seeds
    ]


def labelled(tasks: Iterable[Task], **labels: Any) -> list[Task]:
    return [replace(task, labels={**task.labels, **labels}) for task in tasks]
