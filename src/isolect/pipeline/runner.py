"""Run each job in a process of its own, forked from one that has imported the libraries."""

import multiprocessing
import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from multiprocessing.process import BaseProcess
from pathlib import Path

from isolect.errors import IsolectError
from isolect.pipeline.code import PACKAGE
from isolect.pipeline.environment import environment, usable_cores
from isolect.pipeline.gpus import Gpus, megabytes_needed
from isolect.pipeline.tasks import Task
from isolect.pipeline.worker import Job, work

DATA_RULES = ("fetch", "partition")
# With one thread a job, the bytes do not depend on --cores, and the fork server is safe to fork.
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


class Stopped(Exception):
    """The run is ending, for a reason that has been reported already."""


class Runner:
    """Called from Snakemake's threads, one per job."""

    def __init__(self, own_channels: Mapping[str, str]) -> None:
        self._own_channels = dict(own_channels)
        self._context = multiprocessing.get_context("forkserver")
        self._changed = threading.Condition()
        self._busy: Counter[str] = Counter()  # jobs that hold or, for data, await a core, by kind
        self._processes: set[BaseProcess] = set()
        self._starting = threading.Lock()
        self._stopped = False
        os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))

    def preload(self, tasks: Iterable[Task]) -> None:
        """Spare each job the seconds that its imports take. Without this they are only slower."""
        modules = {m for task in tasks for m in task.modules if m.startswith(f"{PACKAGE.name}.")}
        # multiprocessing imports the main script, Snakemake's, again in each job.
        os.environ["ISOLECT_PRELOAD"] = " ".join(["snakemake.cli", __name__, *sorted(modules)])
        self._context.set_forkserver_preload(["isolect.pipeline.preload"])
        first = self._context.Process()  # waits for the imports, which no job's time should include
        first.start()
        first.join()

    @cached_property
    def _gpus(self) -> Gpus:
        return Gpus()

    @contextmanager
    def turn(self, task: Task) -> Iterator[str | None]:
        """Wait for a core, room on a GPU, and the data to pass its checks. Yields that GPU."""
        is_data = task.rule in DATA_RULES
        with self._changed:
            self._busy["data"] += is_data
            self._changed.wait_for(lambda: self._stopped or self._has_room(task))
            self._busy["cores"] += 1
            gpu = self._gpus.least_busy(task)
            claim = {} if gpu is None else {gpu: megabytes_needed(task)}
            self._gpus.claimed.update(claim)
        try:
            if self._stopped:
                raise Stopped
            yield gpu
        finally:
            with self._changed:
                self._busy.subtract({"cores": 1, "data": int(is_data)})
                self._gpus.claimed.subtract(claim)
                self._changed.notify_all()

    def _has_room(self, task: Task) -> bool:
        return (
            self._busy["cores"] < usable_cores()  # more jobs would only evict each other's caches
            and (task.rule in DATA_RULES or not self._busy["data"])
            and self._gpus.have_room(task)
        )

    def run(self, task: Task, log: Path, gpu: str | None) -> None:
        job = Job(task, log, gpu, environment(), self._own_channels)
        receiver, sender = self._context.Pipe(duplex=False)
        process = self._context.Process(target=work, args=(job, sender))
        with self._starting, sender:
            process.start()
            self._processes.add(process)
        with receiver:
            try:
                if self._stopped:
                    process.kill()
                message = receiver.recv()
            except EOFError:
                message = (
                    f"{task.title} was killed, perhaps for lack of memory. Run the same command "
                    f"again, with fewer --cores if need be. Its log is {log}."
                )
        with self._starting:  # start() also polls the other processes, which is not thread-safe
            process.join()
            self._processes.discard(process)
        if message is not None:
            raise IsolectError(message)

    def stop(self, kill: bool = False) -> None:
        """Start no more jobs and, with `kill`, end the running ones."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        for process in list(self._processes) if kill else []:
            process.kill()
