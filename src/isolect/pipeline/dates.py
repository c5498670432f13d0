"""Keys say what is out of date, so files' dates must not, as they would after a clone or a pull.

The dates are put in order. Hiding them with `ancient` is the last resort: behind such an input,
Snakemake runs nothing after a forced or incomplete job, not even what is missing.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from snakemake.io import ancient

from isolect.pipeline.tasks import Task


def dates(*paths: str) -> list[int]:
    """Of those files that exist, and of the links to them, in nanoseconds."""
    files = filter(Path.exists, map(Path, paths))
    return [state.st_mtime_ns for file in files for state in (file.stat(), file.lstat())]


def backdate(task: Task, latest: int | None, done: dict[str, int]) -> None:
    """Date the task's files no later than this, and no input later than what was made from it."""
    latest = time.time_ns() if latest is None else latest
    if task.key in done and done[task.key] <= latest:
        return
    files = {task.path, task.path.replace("figure.pdf", "figure.png")}
    for file in files:
        for follow in (True, False) if max(dates(file), default=0) > latest else ():
            with suppress(OSError):  # another user's, in a shared cache
                os.utime(file, ns=(latest, latest), follow_symlinks=follow)
    done[task.key] = latest = min([latest, *dates(*files)])
    for made in task.upstream():
        backdate(made, latest, done)


def undated(inputs: Iterable[str], outputs: Iterable[str]) -> list[str]:
    """The inputs, with those hidden whose dates would still repeat a finished job."""
    oldest = min(dates(*outputs), default=float("inf"))
    return [ancient(path) if max(dates(path), default=0) > oldest else path for path in inputs]
