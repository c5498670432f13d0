"""What the Snakefile calls: input functions, the body of every rule, and the run's hooks."""

import logging
import os
import re
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.logging import logger

from isolect.errors import IsolectError
from isolect.pipeline.code import IS_CHECKOUT, PACKAGE
from isolect.pipeline.config import check_config
from isolect.pipeline.environment import source_commit, usable_cores
from isolect.pipeline.folder import STATE, lock_folder, prepare_folder
from isolect.pipeline.plan import Plan
from isolect.pipeline.progress import Progress
from isolect.pipeline.records import check_files, complete_records, fault
from isolect.pipeline.runner import Runner, Stopped
from isolect.pipeline.targets import Copy, Targets
from isolect.pipeline.tasks import Task, closure
from isolect.pipeline.worker import explain
from isolect.provenance.manifest import SUMS, read_manifest, write_manifest
from isolect.storage import atomic_path, sha256


@contextmanager
def _plainly() -> Iterator[None]:
    """End with the message alone, where Snakemake would wrap it in a traceback."""
    try:
        yield
    except IsolectError as error:
        raise SystemExit(f"Error: {error}") from None


class Build:
    def __init__(self, workflow: Any, config: Mapping[str, Any], schema: Path) -> None:
        self._workflow = workflow
        sys.path.append(str(Path.cwd()))  # where a user's own channels are
        with _plainly():
            self.plan = Plan(check_config(config, schema))
            self.targets = Targets(self.plan)
            for dataset in self.plan.datasets:
                for channel in self.plan.channels:
                    self.plan.settings(dataset, channel)
        if "DVC_STAGE" in os.environ and workflow.is_main_process:
            from isolect.pipeline.dvc_stage import watch_own_files

            with _plainly():
                watch_own_files(self.plan, os.environ["DVC_STAGE"])
        self._tasks: dict[str, Task] = {}
        self._forced: dict[str, bool] = {}
        self._stale: set[str] = set()
        self._published: list[str] = []
        self._runner = Runner(self.plan.own_channels)
        self._progress = Progress([], cores=1)
        self._progress.silent = True  # until `start`, which a cluster's jobs do not call
        self._errors: list[str] = []
        self._reporting = threading.RLock()
        self._log_level = logging.NOTSET

    # Planning

    @property
    def single_files(self) -> str:
        """A pattern for the targets, below results/, that are published on their own."""
        return "|".join(re.escape(t.removeprefix("results/")) for t in self.targets.single_files)

    def by_scale(self, small: int, paper: int) -> int:
        """A resource that a rule asks of a cluster."""
        return paper if self.plan.scale == "paper" else small

    def default_targets(self, wildcards: Any) -> list[str]:
        return self.targets.default()

    def datasets(self, wildcards: Any) -> list[str]:
        with _plainly():
            tasks = [self.plan.dataset(name) for name in self.plan.datasets]
            self._tasks |= closure(tasks)
        return [ancient(task.path) for task in tasks]

    def inputs(self, wildcards: Any) -> list[str]:
        task = self.task(wildcards)
        is_kept = Path(task.path).exists() and not self._is_forced(task)
        return self._as_inputs(list(task.upstream()), is_kept)

    def published_inputs(self, wildcards: Any) -> list[str]:
        with _plainly():
            copies = self._copies(wildcards)
            self._tasks |= closure(copy.task for copy in copies)
            is_current = all(map(self._is_current, copies)) and SUMS.exists()
        tasks = [copy.task for copy in copies]
        is_forced = self._workflow.dag_settings.forcetargets or any(map(self._is_forced, tasks))
        paths = self._as_inputs(tasks, is_kept=is_current and not is_forced)
        if is_current or not any(Path(copy.name).exists() for copy in copies):
            return paths
        self._stale |= {copy.name for copy in copies}
        return [*paths, self._newer_file(copies)]

    def task(self, wildcards: Any) -> Task:
        """The task of a keyed path. On a cluster, a job starts from no more than that."""
        if wildcards.key not in self._tasks:
            for copy in self.targets.everything():
                self._tasks |= closure([copy.task])
                if wildcards.key in self._tasks:
                    break
            else:
                raise SystemExit(
                    f"Error: the present settings and code make no result with the key "
                    f"{wildcards.key}. Ask for a figure by its name."
                )
        return self._tasks[wildcards.key]

    def _copies(self, wildcards: Any) -> list[Copy]:
        stem = wildcards.get("stem")
        return self.targets.copies(
            f"results/figures/{stem}.pdf" if stem else f"results/{wildcards.file}"
        )

    def _as_inputs(self, tasks: Sequence[Task], is_kept: bool) -> list[str]:
        """Keys, not dates, say what is out of date, so only a forced job reruns those after it.

        A finished job does not list deleted inputs: making them for another job would repeat it.
        """
        needed = {t.path: t for t in tasks if not is_kept or Path(t.path).exists()}
        return [path if self._is_forced(t) else ancient(path) for path, t in needed.items()]

    def _is_forced(self, task: Task) -> bool:
        if task.key not in self._forced:
            settings = self._workflow.dag_settings
            self._forced[task.key] = (
                settings.forceall
                or not {task.rule, task.path}.isdisjoint(settings.forcerun)
                or any(map(self._is_forced, task.upstream()))
            )
        return self._forced[task.key]

    @cached_property
    def _names(self) -> dict[str, Any]:
        return read_manifest()["names"]

    def _is_current(self, copy: Copy) -> bool:
        entry = self._names.get(copy.name, {})
        return entry.get("source") == copy.source and not fault(Path(copy.name), entry["sha256"])

    def _newer_file(self, copies: Sequence[Copy]) -> str:
        """An input that makes Snakemake replace the copies, whatever their dates."""
        # A folder for each, since Snakemake lists a folder once and misses files added later.
        marker = STATE / "stale" / Path(copies[0].name).name / "marker"
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_text(str(time.time_ns()))  # Snakemake overlooks a file with the same text
        newest = max(Path(c.name).stat().st_mtime for c in copies if Path(c.name).exists())
        os.utime(marker, (newest + 2, newest + 2))
        return str(marker)

    # Running

    def start(self) -> None:
        logger.addFilter(lambda record: record.levelno >= self._log_level)
        if self._workflow.local_exec and signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, self._interrupt)
        with _plainly():
            self._lock = lock_folder()
            prepare_folder()
            complete_records(self._tasks.values())
            self._names = read_manifest()["names"]  # another run may have ended since the planning
        for name in self._stale:  # if this run fails, no figure of other settings is left for it
            Path(name).unlink(missing_ok=True)
            self._names.pop(name, None)
        for marker in STATE.glob("stale/*/marker"):
            os.utime(marker)
        if self._workflow.local_exec:
            self._start_locally()

    def _start_locally(self) -> None:
        # No option turns this off, and it leaves a self-renewing timer thread behind for each job.
        self._workflow.scheduler.job_rate_limiter = None
        jobs = self._workflow.dag.needrun_jobs()
        tasks = [self._tasks[key] for job in jobs if (key := job.wildcards.get("key"))]
        # The fork server must import the same copy of the package as this process.
        if IS_CHECKOUT:
            paths = [str(PACKAGE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
            os.environ["PYTHONPATH"] = os.pathsep.join(paths)
        output = self._workflow.output_settings
        if not (output.verbose or output.log_handler_settings):
            self._log_level = logging.WARNING  # one line a job, in place of Snakemake's dozen
        self._progress = Progress(tasks, min(self._workflow.cores, usable_cores()))
        self._progress.start()
        if tasks:
            self._runner.preload(tasks)

    def run(self, wildcards: Any, log: Sequence[str]) -> None:
        task, log_file = self.task(wildcards), Path(log[0])
        with self._runner.turn(task) as gpu, self._reported(task.title, log_file):
            with self._progress.watch(task, log_file):
                self._runner.run(task, log_file, gpu)
            if task.rule == "fetch" and not self._workflow.output_settings.quiet:
                self._describe(task)

    def _describe(self, dataset: Task) -> None:
        """Say what the data holds, and how much of it equal classes leave out."""
        from isolect.data.dataset import load_dataset
        from isolect.data.summary import describe

        size = self.plan.validation_per_class(dataset.labels["dataset"])
        print("\n".join(describe(load_dataset(dataset.path), size)), file=sys.stderr)

    def publish(self, wildcards: Any, log: Sequence[str]) -> None:
        copies, log_file = self._copies(wildcards), Path(log[0])
        with self._reported(f"publish {copies[0].name}", log_file):
            check_files(copy.task for copy in copies)
            for copy in copies:
                with atomic_path(copy.name) as temporary:
                    shutil.copyfile(copy.source, temporary)
                self._names[copy.name] = {
                    "sha256": sha256(copy.name),
                    "source": copy.source,
                    "job": copy.task.key,
                    "config": self.plan.config,
                    "commit": source_commit(),
                }
            log_file.write_text("".join(f"{copy.source} -> {copy.name}\n" for copy in copies))
        self._published += [copy.name for copy in copies]

    def list_unused(self, delete: bool) -> None:
        from isolect.provenance.clean import report_unused

        with self._reported("the search for unused results", Path("logs")):
            report_unused(self.targets, self._names, delete)

    def finish(self) -> None:
        try:
            with self._reported("the manifest", Path("logs")):
                write_manifest(self._names)
        except Stopped:
            raise SystemExit(1) from None
        if not self._errors and not self._workflow.output_settings.quiet:
            for name in sorted(self._published):
                print(f"Wrote {name}", file=sys.stderr)

    @contextmanager
    def _reported(self, title: str, log: Path) -> Iterator[None]:
        """Print a failure once, and hush Snakemake's several accounts of it."""
        try:
            yield
        except (IsolectError, OSError) as error:
            message = str(error) if isinstance(error, IsolectError) else explain(error, title, log)
            self._report(f"Error: {message}", self._workflow.execution_settings.keep_going)
            raise Stopped from error

    def _report(self, message: str, keep_going: bool = False) -> None:
        with self._reporting:
            if keep_going or not self._errors:
                print(message, file=sys.stderr, flush=True)
            self._errors.append(message)
            self._log_level = logging.CRITICAL
        if not keep_going:
            self._progress.silent = True
            self._runner.stop()

    def _interrupt(self, *_: object) -> None:
        self._report("\nInterrupted. The same command goes on from here.")
        self._runner.stop(kill=True)
        raise SystemExit(128 + signal.SIGINT)
