"""One job's process: check the inputs, call the step, record the result."""

import errno
import multiprocessing
import os
import pkgutil
import resource
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from isolect.channels.lookup import register_channel
from isolect.errors import IsolectError
from isolect.pipeline.records import check_files, close_record, open_record
from isolect.pipeline.tasks import Task


@dataclass(frozen=True)
class Job:
    task: Task
    log: Path
    gpu: str | None
    environment: Mapping[str, Any]
    own_channels: Mapping[str, str]


def work(job: Job, answer: Connection) -> None:
    """Send back None, or the message for the user."""
    threading.Thread(target=_die_with_the_run, daemon=True).start()
    try:
        with job.log.open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        _run(job)
        answer.send(None)
    except Exception as error:
        if not isinstance(error, IsolectError):
            with suppress(OSError):
                traceback.print_exc()
        with suppress(OSError):
            print(explain(error, job.task.title, job.log), file=sys.stderr, flush=True)
        answer.send(explain(error, job.task.title, job.log))


def explain(error: Exception, title: str, log: Path) -> str:
    if isinstance(error, IsolectError):
        return f"{error} (in: {title})"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"There is no room on the disk to finish {title} ({os.strerror(error.errno)}). "
            "Free some and run the same command again; finished work is kept."
        )
    return f"{title} failed with {type(error).__name__}: {error}. The details are in {log}."


def _run(job: Job) -> None:
    task, start = job.task, time.monotonic()
    print(f"{task.title}: {task.step} -> {task.path}", file=sys.stderr)
    if job.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = job.gpu
        print(f"GPU: {job.gpu}", file=sys.stderr)
    for name, builder in job.own_channels.items():
        register_channel(name, builder)
    check_files(task.upstream())
    open_record(task, job.environment)
    inputs = {name: _paths(given) for name, given in task.inputs.items()}
    pkgutil.resolve_name(task.step)(output=Path(task.path), **inputs, **task.params, **task.unkeyed)
    close_record(task, **_gpu_used())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"\nDone: {time.process_time():.2f} s CPU, {time.monotonic() - start:.2f} s elapsed, "
        f"{megabytes:.0f} MB at most",
        file=sys.stderr,
        flush=True,
    )


def _paths(given: Any) -> Path | list[Path] | dict[str, Path]:
    if isinstance(given, Task):
        return Path(given.path)
    if isinstance(given, Mapping):
        return {name: Path(task.path) for name, task in given.items()}
    return [Path(task.path) for task in given]


def _gpu_used() -> dict[str, str]:
    torch = sys.modules.get("torch")
    return {"gpu": torch.cuda.get_device_name()} if torch and torch.cuda.is_initialized() else {}


def _die_with_the_run() -> None:
    """After kill -9 of Snakemake, no job may go on writing beside the next run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
