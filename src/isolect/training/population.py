"""The workflow's training step: one population, resumable at any point."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from isolect.agents.checkpoints import save_agent
from isolect.agents.index import member_file, write_index
from isolect.data.experiment import load_experiment
from isolect.errors import IsolectError
from isolect.storage import atomic_path, read_arrays, write_arrays
from isolect.training.loop import numbered, run_trainers
from isolect.training.preparation import prepare_trainers
from isolect.training.resuming import ResumeFile
from isolect.training.settings import TrainingSettings
from isolect.training.trainer import Trainer

SECONDS_BETWEEN_SAVES = 60.0
VALIDATION_SAMPLES = 256  # scored at each record


def _is_whole(path: Path, kind: str) -> bool:
    try:
        read_arrays(path, kind)
    except IsolectError, FileNotFoundError:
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
    validate: bool = False,
    tensorboard: str | None = None,
) -> None:
    """Write each agent and its trace beside `output`, and last `output`, their index.

    Work in progress stays in partial/. An interrupted job goes on from there, while a job that is
    forced after it has finished trains anew. `labels` (the dataset, the overlap and so on) are
    only written into the index. `validate` adds a validation loss to the traces, and `tensorboard`
    names a folder for its logs. Neither changes a weight.
    """
    samples, split = load_experiment(dataset, partition)
    chosen = TrainingSettings(**settings)
    trainers = prepare_trainers(
        samples,
        split.train[:agents],
        chosen,
        seed,
        together=together,
        validation=samples[split.validation] if together or validate else None,
        most_validation=VALIDATION_SAMPLES,
        snapshots=snapshots,
        starts_by_place=True,  # or a curve over overlaps would mostly show the luck of each start
    )
    staging = output.parent / "partial"
    number = numbered(trainers)
    states: dict[Trainer, ResumeFile] = {}

    def files(trainer: Trainer) -> list[tuple[Path, str]]:
        kinds = "agent", "trace"
        return [(member_file(staging, k, number[a]), k) for a in trainer.agents for k in kinds]

    def resume(trainer: Trainer) -> None:
        # A job may go on without the GPU that it began on, and then has other trainers.
        kind = f"{type(trainer).__name__}_of{len(trainer.agents)}_{trainer.samples.device.type}_"
        path = member_file(staging, kind, number[trainer.agents[0]])
        states[trainer] = file = ResumeFile(path, "training state", SECONDS_BETWEEN_SAVES)
        if _is_whole(path, file.kind):
            trainer.resume(file)

    def save_now_and_then(trainer: Trainer) -> None:
        if states[trainer].due:
            trainer.save(states[trainer])

    def save_members(trainer: Trainer) -> None:
        for agent, trace in zip(trainer.agents, trainer.traces, strict=True):
            trace = trace | ({"test_loss": trace["validation_loss"]} if together else {})
            write_arrays(member_file(staging, "trace", number[agent]), "trace", trace, {})
            save_agent(agent, member_file(staging, "agent", number[agent]))

    unfinished = [t for t in trainers if not all(_is_whole(*file) for file in files(t))]
    run_trainers(
        unfinished,
        on_start=resume,
        on_record=save_now_and_then,
        on_finish=save_members,
        log=True,
        progress=False,
        tensorboard=tensorboard,
        numbers=number,
    )
    for trainer in trainers:
        for file, _ in files(trainer):
            # Copied, not moved: until the index exists, partial/ must hold all finished work.
            with atomic_path(output.parent / file.name) as temporary:
                shutil.copyfile(file, temporary)
    algorithm = "together" if together else "isolated"
    description = {"settings": asdict(chosen), "seed": seed, "algorithm": algorithm}
    write_index(output, len(number), {"labels": labels or {}, **description})
    shutil.rmtree(staging)
