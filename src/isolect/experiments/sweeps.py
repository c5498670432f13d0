"""The values that the paper's experiments run over. Figures share agents by sharing these."""

from collections.abc import Iterable, Sequence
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


def with_chosen(plan: Plan, *channels: str) -> list[str]:
    """The channels that a claim is about, and those that the user compares."""
    return list(dict.fromkeys([*channels, *plan.channels]))


def populations(
    plan: Plan, dataset: str, channels: Iterable[str], overlap: float | None, **changes: Any
) -> list[Task]:
    """One for every channel and seed."""
    return [
        plan.population(dataset, c, overlap, s, **changes) for c in channels for s in plan.seeds
    ]


def pair_tables(
    plan: Plan,
    dataset: str,
    channels: Iterable[str],
    overlaps: Sequence[float] = (LOW_OVERLAP,),
    **changes: Any,
) -> list[Task]:
    """Algorithm 1 and its validation, for every channel, overlap and seed."""
    sweep = (populations(plan, dataset, [c], p, **changes) for c in channels for p in overlaps)
    return [plan.pairs(population) for some in sweep for population in some]


def labelled(tasks: Iterable[Task], **labels: Any) -> list[Task]:
    return [replace(task, labels={**task.labels, **labels}) for task in tasks]
