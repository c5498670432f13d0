"""The workflow's training step: one population, resumable at any point."""

import shutil
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from isolect.agents.checkpoints import save_agent
from isolect.agents.index import member_file, write_index
from isolect.data.experiment import load_experiment
from isolect.errors import IsolectError
from isolect.storage import atomic_path, read_arrays, write_arrays
from isolect.training.engine import train_groups
from isolect.training.forming import form_groups
from isolect.training.group import Group
from isolect.training.settings import TrainingSettings

SECONDS_BETWEEN_SAVES = 60.0


def _is_whole(path: Path, kind: str) -> bool:
    try:
        read_arrays(path, kind)
    except (IsolectError, FileNotFoundError):
        return False
    return True


def train_population(
    output: Path,
    dataset: Path,
    partition: Path,
    settings: dict[str, Any],
    seed: int,
    agents: int | None = None,
    together: bool = False,
    snapshots: bool = False,
    labels: dict[str, Any] | None = None,
) -> None:
    """Write each agent and its trace beside `output`, and last `output`, their index.

    Work in progress stays in partial/. An interrupted job goes on from there, while a job that is
    forced after it has finished trains anew. `labels` (the dataset, the overlap and so on) are
    only written into the index.
    """
    samples, split = load_experiment(dataset, partition)
    chosen = TrainingSettings(**settings)
    groups = form_groups(
        samples,
        split.train[:agents],
        chosen,
        seed,
        together=together,
        test=samples[split.validation] if together else None,
        snapshots=snapshots,
    )
    staging = output.parent / "partial"
    number = {agent: n for n, agent in enumerate(a for group in groups for a in group.agents)}
    saved_at: dict[Group, float] = {}

    def files(group: Group) -> list[tuple[Path, str]]:
        kinds = "agent", "trace"
        return [(member_file(staging, k, number[a]), k) for a in group.agents for k in kinds]

    def state_file(group: Group) -> Path:
        # A job may go on without the GPU that it began on, and then has other groups.
        kind = f"{type(group).__name__.lower()}_of{len(group.agents)}_from"
        return member_file(staging, kind, number[group.agents[0]])

    def resume(group: Group) -> None:
        saved_at[group] = time.monotonic()
        if _is_whole(state_file(group), "training state"):
            group.resume(state_file(group))

    def save_now_and_then(group: Group) -> None:
        if time.monotonic() - saved_at[group] >= SECONDS_BETWEEN_SAVES:
            group.save(state_file(group))
            saved_at[group] = time.monotonic()

    def save_members(group: Group) -> None:
        for agent, trace in zip(group.agents, group.traces, strict=True):
            write_arrays(member_file(staging, "trace", number[agent]), "trace", trace, {})
            save_agent(agent, member_file(staging, "agent", number[agent]))

    unfinished = [g for g in groups if not all(_is_whole(*file) for file in files(g))]
    train_groups(unfinished, on_start=resume, on_record=save_now_and_then, on_finish=save_members)
    for group in groups:
        for file, _ in files(group):
            # Copied, not moved: until the index exists, partial/ must hold all finished work.
            with atomic_path(output.parent / file.name) as temporary:
                shutil.copyfile(file, temporary)
    algorithm = "together" if together else "isolated"
    description = {"settings": asdict(chosen), "seed": seed, "algorithm": algorithm}
    write_index(output, len(number), {"labels": labels or {}, **description})
    shutil.rmtree(staging)
