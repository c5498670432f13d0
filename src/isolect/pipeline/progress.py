"""Lines that say how far a run is, and how long the rest will take."""

import math
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from isolect.pipeline.tasks import Task

SECONDS_BETWEEN_LINES = 10
_FLAT_SECONDS = {"draw": 1.0, "animate": 3.0, "report": 1.0, "train_commnet": 30.0}


def expected_seconds(task: Task, classes: int = 10, shape: Sequence[int] = (28, 28, 1)) -> float:
    """The rough cost on one CPU core with bfloat16, for samples of this shape."""
    population = task.inputs.get("population", task)
    if not isinstance(population, Task) or population.rule != "train":
        return _FLAT_SECONDS.get(task.rule, 0.1)
    settings = population.params["settings"]
    agents = min(population.params["agents"] or classes, classes)
    # 1 for MNIST at laptop scale. Colours, like a table's columns, widen only the outer layers.
    area = math.prod(shape[:-1]) * (0.55 + 0.45 * shape[-1]) / (28 * 28)
    sample = area * (settings["width"] / 32) ** 1.3
    if task.rule == "train":
        steps = settings["steps"] * agents
        return 0.1 + steps * (0.0008 + 0.0018 * sample * settings["batch_size"] / 32)
    if task.rule == "cross_validate":
        return 0.1 + agents**2 * (0.002 + 0.007 * sample)
    return 0.1 + agents * (0.05 + 0.25 * sample)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def progress_line(tasks: Sequence[Task], seconds: float) -> str:
    """How far these tasks are after so long, with the last line that any of them has logged."""
    left = {task.key: task for task in tasks if not Path(task.path).exists()}
    to_come = sum(map(expected_seconds, left.values()))
    done = sum(map(expected_seconds, tasks)) - to_come
    # Until a job that takes a while has ended, only the rough costs are known.
    estimate = to_come * seconds / done if done > min(to_come / 20, 5) else to_come
    line = f"[{len(tasks) - len(left)}/{len(tasks)}, about {duration(estimate)} left]"
    with suppress(OSError, ValueError, IndexError):
        logs = [log for log in Path("logs").rglob("*.log") if log.stem in left]
        log = max(logs, key=lambda file: file.stat().st_mtime)
        latest = log.read_text(errors="replace").strip().splitlines()[1:] or ["running"]
        line += f" {' '.join(log.parts[1:-1])}: {latest[-1].strip()}"
    return line


def failure(log: Path) -> str:
    """The message with which a job's log ends, if the job failed."""
    _, word, cause = log.read_text(errors="replace").rpartition("\nError: ")
    return (word + cause).strip() if word else ""


def show_progress(tasks: Sequence[Task]) -> None:
    """Only watches the files. Run it in a thread of its own."""
    start = time.monotonic()
    time.sleep(SECONDS_BETWEEN_LINES)
    while not all(Path(task.path).exists() for task in tasks):
        print(progress_line(tasks, time.monotonic() - start), file=sys.stderr, flush=True)
        time.sleep(max(SECONDS_BETWEEN_LINES, (time.monotonic() - start) / 20))
