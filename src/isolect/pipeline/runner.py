"""Run each job in a process of its own, forked from one that has imported the libraries."""

import multiprocessing
import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path

from isolect.errors import IsolectError
from isolect.pipeline.code import PACKAGE
from isolect.pipeline.environment import environment, usable_cores, visible_gpus
from isolect.pipeline.tasks import Task
from isolect.pipeline.worker import Job, work

DATA_RULES = ("fetch", "partition")
GPU_RULES = ("train", "train_commnet", "cross_validate", "evaluate")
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
        self._gpu_load: Counter[str] | None = None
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

    @contextmanager
    def turn(self, task: Task) -> Iterator[str | None]:
        """Wait for a core, and for the data to pass its checks. Yields the least busy GPU."""
        is_data = task.rule in DATA_RULES
        with self._changed:
            self._busy["data"] += is_data
            self._changed.wait_for(lambda: self._stopped or self._has_room(is_data))
            self._busy["cores"] += 1
            if self._gpu_load is None:
                self._gpu_load = Counter(dict.fromkeys(visible_gpus(), 0))
            load = self._gpu_load
            gpu = min(load, key=load.__getitem__) if load and task.rule in GPU_RULES else None
            taken = Counter([] if gpu is None else [gpu])
            load.update(taken)
        try:
            if self._stopped:
                raise Stopped
            yield gpu
        finally:
            with self._changed:
                self._busy.subtract({"cores": 1, "data": int(is_data)})
                load.subtract(taken)
                self._changed.notify_all()

    def _has_room(self, is_data: bool) -> bool:
        # More jobs than cores would only evict each other's caches.
        return self._busy["cores"] < usable_cores() and (is_data or not self._busy["data"])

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
