"""The workflow's training step: one population, resumable at any point."""

import shutil
import time
from pathlib import Path
from typing import Any

from isolect.agents.checkpoints import save_agent
from isolect.agents.index import member_file, write_index
from isolect.data.experiment import load_experiment
from isolect.errors import IsolectError
from isolect.storage import atomic_path, read_arrays, write_arrays
from isolect.training.cohort import Cohort
from isolect.training.engine import form_cohorts, train_cohorts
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
) -> None:
    """Write each agent and its trace beside `output`, and last `output`, their index.

    Work in progress stays in partial/. An interrupted job goes on from there, while a job that is
    forced after it has finished trains anew.
    """
    samples, split = load_experiment(dataset, partition)
    cohorts = form_cohorts(
        samples,
        split.train[:agents],
        TrainingSettings(**settings),
        seed,
        together=together,
        test=samples[split.validation] if together else None,
        snapshots=snapshots,
    )
    staging = output.parent / "partial"
    number = {agent: n for n, agent in enumerate(a for cohort in cohorts for a in cohort.agents)}
    saved_at: dict[Cohort, float] = {}

    def files(cohort: Cohort) -> list[tuple[Path, str]]:
        kinds = "agent", "trace"
        return [(member_file(staging, k, number[a]), k) for a in cohort.agents for k in kinds]

    def state_file(cohort: Cohort) -> Path:
        return member_file(staging, "state", number[cohort.agents[0]])

    def resume(cohort: Cohort) -> None:
        saved_at[cohort] = time.monotonic()
        if _is_whole(state_file(cohort), "training state"):
            cohort.resume(state_file(cohort))

    def save_now_and_then(cohort: Cohort) -> None:
        if time.monotonic() - saved_at[cohort] >= SECONDS_BETWEEN_SAVES:
            cohort.save(state_file(cohort))
            saved_at[cohort] = time.monotonic()

    def save_members(cohort: Cohort) -> None:
        for agent, trace in zip(cohort.agents, cohort.traces, strict=True):
            write_arrays(member_file(staging, "trace", number[agent]), "trace", trace, {})
            save_agent(agent, member_file(staging, "agent", number[agent]))

    unfinished = [c for c in cohorts if not all(_is_whole(*file) for file in files(c))]
    train_cohorts(unfinished, on_start=resume, on_record=save_now_and_then, on_finish=save_members)
    for cohort in cohorts:
        for file, _ in files(cohort):
            # Copied, not moved: until the index exists, partial/ must hold all finished work.
            with atomic_path(output.parent / file.name) as temporary:
                shutil.copyfile(file, temporary)
    write_index(output, len(number))
    shutil.rmtree(staging)
