"""Lines that say how far a run is, and how long the rest will take."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from isolect.pipeline.tasks import Task

HEARTBEAT_SECONDS = 30
_FLAT_SECONDS = {"draw": 1.0, "draw_extra": 3.0, "report": 1.0, "train_commnet": 30.0}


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


class Progress:
    def __init__(
        self, tasks: Iterable[Task], cores: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._left = {task.key: task for task in tasks}
        self._total, self._cores, self._clock = len(self._left), cores, clock
        self._running: dict[str, tuple[float, Path]] = {}
        self._timed: dict[tuple[str, ...], list[float]] = {}  # kind -> [taken, expected] seconds
        self._lock = threading.Lock()
        self._last_line = clock()
        self.silent = False

    def start(self) -> None:
        if self._left:
            self._say("a log for each job is in logs/")
            threading.Thread(target=self._beat, daemon=True).start()

    @contextmanager
    def watch(self, task: Task, log: Path) -> Iterator[None]:
        start = self._clock()
        with self._lock:
            self._running[task.key] = start, log
        try:
            yield
        finally:
            with self._lock:
                del self._running[task.key]
                self._left.pop(task.key, None)
        taken = self._clock() - start
        with self._lock:
            for kind in _kinds(task):
                sums = self._timed.setdefault(kind, [0.0, 0.0])
                sums[0] += taken
                sums[1] += expected_seconds(task)
        self._say(f"{task.title} took {taken:.1f} s")

    def seconds_left(self) -> float:
        costs = [0.0]
        for key, task in self._left.items():
            known = (self._timed[kind] for kind in _kinds(task) if kind in self._timed)
            taken, expected = next(known, (1.0, 1.0))
            spent = self._clock() - self._running[key][0] if key in self._running else 0
            # A job that has overrun is taken to need a quarter as long again.
            costs.append(max(expected_seconds(task) * taken / expected - spent, spent / 4))
        return max(sum(costs) / self._cores, max(costs))

    def _say(self, news: str) -> None:
        with self._lock, suppress(OSError):
            self._last_line = self._clock()
            done = self._total - len(self._left)
            left = f", about {duration(self.seconds_left())} left" if self._left else ""
            if not self.silent:
                print(f"[{done}/{self._total}{left}] {news}", file=sys.stderr, flush=True)

    def _beat(self) -> None:
        """While no job ends, show where the oldest one stands: its own bar is in its log."""
        while self._left:
            time.sleep(1)
            with self._lock:
                running = [(self._left[key], log) for key, (_, log) in self._running.items()]
            if running and self._clock() - self._last_line > HEARTBEAT_SECONDS:
                task, log = running[0]
                with suppress(OSError, IndexError):
                    latest = log.read_text(errors="replace").strip().splitlines()[1:] or ["running"]
                    self._say(f"{task.title}: {latest[-1].strip()}")


def _kinds(task: Task) -> list[tuple[str, ...]]:
    """From the jobs most like this one to the least."""
    folder = task.output.split("/")[1]
    return [(task.step, folder, task.labels.get("channel", "")), (task.step, folder), (task.step,)]
