"""Lines that say how far a run is, and how long the rest will take."""

import math
import re
import sys
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from isolect.pipeline.tasks import Task

SECONDS_BETWEEN_LINES = 10
_FLAT_SECONDS = {"draw": 1.0, "animate": 3.0, "report": 1.0}
_COMMNET_STEPS_PER_SECOND = 60_000
_USUAL_CLASSES = 10


def expected_seconds(
    task: Task, classes: int = _USUAL_CLASSES, shape: Sequence[int] = (28, 28, 1)
) -> float:
    """The rough cost on one CPU core with bfloat16, for samples of this shape."""
    if task.rule == "train_commnet":
        return 0.1 + task.params["settings"]["env_steps"] / _COMMNET_STEPS_PER_SECOND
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


def logs_since(start: float, keys: Container[str]) -> list[Path]:
    """These jobs' logs, less those left by an earlier run."""
    logs = (log for log in Path("logs").rglob("*.log") if log.stem in keys)
    return sorted(log for log in logs if log.stat().st_mtime >= start)


def progress_line(tasks: Sequence[Task], seconds: float) -> str:
    """How far these tasks are after so long, with the last line that any of them has logged."""
    left = {task.key: task for task in tasks if not Path(task.path).exists()}
    texts = {}
    with suppress(OSError):  # Snakemake deletes a log as its job starts
        logs = sorted(logs_since(time.time() - seconds, left), key=lambda log: log.stat().st_mtime)
        texts = {log: log.read_text(errors="replace") for log in logs}
    to_come = sum(map(expected_seconds, left.values()))
    done = sum(map(expected_seconds, tasks)) - to_come
    for log, text in texts.items():
        cost, (first, last) = expected_seconds(left[log.stem]), _shares(left[log.stem], text)
        to_come -= cost * last
        done += cost * (last - first)  # a resumed job did the rest in an earlier run
    # Until some work that takes a while is done, only the rough costs are known.
    estimate = to_come * seconds / done if done > min(to_come / 20, 5) else to_come
    line = f"[{len(tasks) - len(left)}/{len(tasks)}, about {duration(estimate)} left]"
    if texts:
        log, text = texts.popitem()
        latest = text.strip().splitlines()[1:] or ["running"]
        line += f" {' '.join(log.parts[1:-1])}: {latest[-1].strip()}"
    return line


def _shares(task: Task, log: str) -> tuple[float, float]:
    """How much of a training was done as its log began, and how much is now."""
    if task.rule == "train":
        steps = re.findall(r"^agent (\d+), step (\d+) of", log, re.MULTILINE)
        first, last = (sum(map(int, dict(each).values())) for each in (steps[::-1], steps))
        agents = max(task.params["agents"] or _USUAL_CLASSES, len(dict(steps)))
        total = agents * task.params["settings"]["steps"]
        return first / total, last / total
    if task.rule == "train_commnet" and (percents := re.findall(r"(\d+)%\|", log)):
        return int(percents[0]) / 100, int(percents[-1]) / 100
    return 0, 0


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
