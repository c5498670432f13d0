"""What the rules ask of the plan: each job's inputs, params and resources."""

import json
import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from isolect.errors import IsolectError
from isolect.pipeline import gpus, server
from isolect.pipeline.client import SERVER
from isolect.pipeline.config import check_config, population_arguments
from isolect.pipeline.dates import backdate, dates, undated
from isolect.pipeline.keys import PACKAGE
from isolect.pipeline.plan import Plan
from isolect.pipeline.progress import failure, logs_since, show_progress
from isolect.pipeline.project import FOLDERS, REQUESTS, STATE, TEMPLATE, check_platform, lock_folder
from isolect.pipeline.sharing import keep_data_out_of_git, leave_changes_to_snakemake, unprotect
from isolect.pipeline.targets import Copy, Targets
from isolect.pipeline.tasks import Task, closure, listed
from isolect.provenance import manifest
from isolect.storage import UNFINISHED, write_text
from isolect.training.settings import SCALES

RULES = str(TEMPLATE / "workflow/isolect.smk")
_JOBS = STATE / "jobs.json"  # this run's jobs, for the Snakemake that runs one on a cluster's node
_MARKER = STATE / "outdated"  # an input whose date makes Snakemake replace a fixed name

Function = Callable[[Any], Any]  # of a job's wildcards


@contextmanager
def _plainly() -> Iterator[None]:
    """End with the message alone, where Snakemake would wrap it in a traceback."""
    try:
        yield
    except IsolectError as error:
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. The same command goes on from here.") from None


def _command(module: str, *arguments: str) -> str:
    """Ctrl-C reaches it as SIGTERM. Python, while it starts, answers SIGINT with a traceback."""
    relay = """relay() { trap 'kill $!' INT; "$@" <&0 & wait $!; }; relay """
    return relay + shlex.join([sys.executable, "-P", "-m", module, *arguments])


def _cancel_timers_at_exit() -> None:
    """Python would wait for the scheduler's, which the default profile sets to an hour."""
    threading.main_thread().join()
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()


class Build:
    @_plainly()
    def __init__(self, config: Mapping[str, Any]) -> None:
        check_platform()
        threading.Thread(target=_cancel_timers_at_exit, daemon=True).start()
        self.plan = Plan(check_config(config))
        self.targets = Targets(self.plan)
        if "DVC_STAGE" in os.environ:
            leave_changes_to_snakemake(self.plan)
        for name in (SERVER, gpus.PLACES):  # a cluster's job inherits those of the run that sent it
            os.environ.pop(name, None)
        if PACKAGE.parent.name == "src":  # jobs must import the same copy of the package
            paths = [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        if not _MARKER.exists():
            write_text(_MARKER, "")
        self._tasks: dict[str, Task] = {}
        self._dates: dict[str, int] = {}
        self._in_graph: set[str] = set()  # the keys that Snakemake has asked about
        self._requested: set[str] = set()  # those that `agents` gave
        self._current: dict[str, bool] = {}  # for each fixed name in the graph

        named = ("own_channels", "own_networks", "code_folders")
        own = json.dumps(
            {name: self.plan.config[name] for name in named if name in self.plan.config}
        )
        self.step = _command("isolect.pipeline.client", "--own", own)
        settings = json.dumps(self.plan.config, default=str)
        self.copy = _command("isolect.pipeline.copying", "--config", settings)

    # Targets

    def default_targets(self, wildcards: Any) -> list[str]:
        return self.targets.default()

    def figure(self, name: str) -> list[str]:
        """That figure's files, on each of the config's datasets."""
        on = ["", *self.plan.datasets]
        shown = [(f, data) for f, data in self.targets.figures.values() if f.name == name]
        return [file for figure, data in shown if data in on for file in figure.targets(data)]

    @_plainly()
    def datasets(self, wildcards: Any) -> list[str]:
        return [self._add(self.plan.dataset(name)).path for name in self.plan.datasets]

    @_plainly()
    def agents(self, dataset: str, **settings: Any) -> str | Function:
        """The index file of the population with these settings, for the input of a user's rule."""
        given = {"dataset": dataset, **settings}
        if patterns := {k: v for k, v in given.items() if isinstance(v, str) and "{" in v}:
            return lambda wildcards: self.agents(
                **given | {name: text.format_map(wildcards) for name, text in patterns.items()}
            )
        task = self._add(self.plan.population(**population_arguments(given)))
        self._requested.add(task.key)
        return task.path

    # Keyed jobs

    def input(self, name: str) -> Function:
        def paths(wildcards: Any) -> list[str]:
            job = self._job(wildcards)
            return undated(listed(job["paths"].get(name, [])), [job["output"]])

        return paths

    def function(self, wildcards: Any) -> str:
        return str(self._job(wildcards)["step"])

    def settings(self, wildcards: Any) -> str:
        """As params, these may hold only what the key does, or Snakemake would run a job again."""
        return json.dumps(self._job(wildcards))

    def unkeyed(self, wildcards: Any) -> str:
        """This machine's paths. They travel as a resource, whose change repeats no job."""
        task = self._tasks.get(self._job(wildcards)["key"])
        return json.dumps(task.unkeyed if task else self._submitted[wildcards.key][1])

    def by_scale(self, small: int, paper: int) -> int:
        """A resource that a rule asks of a cluster."""
        return paper if self.plan.scale == "paper" else small

    def gpu_share(self, wildcards: Any) -> int:
        """The millionths of this machine's GPUs that a job takes; 0 if there are none."""
        places = self._gpu_places()
        return 10**6 // len(places) if places else 0

    def _gpu_places(self) -> list[str]:
        if not gpus.cards():
            return []
        trainings = [t.params["settings"] for t in self._tasks.values() if t.rule == "train"]
        sizes = ("width", "batch_size")
        is_large = any(s[size] > SCALES["laptop"][size] for s in trainings for size in sizes)
        return gpus.places(gpus.LARGE_JOB_MB if is_large else gpus.SMALL_JOB_MB)

    def _add(self, task: Task, latest: int | None = None) -> Task:
        backdate(task, latest, self._dates)
        self._tasks |= closure([task])
        return task

    @_plainly()
    def _job(self, wildcards: Any) -> dict[str, Any]:
        self._in_graph.add(key := wildcards.key)
        if key not in self._tasks:
            if key in self._submitted:
                return self._submitted[key][0]
            if key not in (known := closure(copy.task for copy in self.targets.everything())):
                raise IsolectError(
                    f"The present settings and code make no result with the key {key}. "
                    "Ask for a figure by its name, or for agents through agents(...)."
                )
            self._add(known[key])
        return self._tasks[key].job

    @cached_property
    def _submitted(self) -> dict[str, list[dict[str, Any]]]:
        is_of_this_run = os.environ.get("ISOLECT_JOBS") == str(_JOBS.absolute())
        return json.loads(_JOBS.read_bytes()) if is_of_this_run else {}

    # Fixed names

    @property
    def stems(self) -> str:
        return "|".join(Path(target).stem for target in self.targets.figures)

    @property
    def single_files(self) -> str:
        return "|".join(re.escape(t.removeprefix("results/")) for t in self.targets.single_files)

    def caption(self, wildcards: Any) -> dict[str, str]:
        figure = self.targets.figures[f"results/figures/{wildcards.stem}.pdf"][0]
        return {"title": figure.title, "text": figure.caption}

    def sources(self, wildcards: Any) -> list[str]:
        copies = self._planned_copies(wildcards)
        current = [copy.name for copy in copies if self._current[copy.name]]
        return undated([copy.source for copy in copies], current)

    def if_outdated(self, wildcards: Any) -> str:
        """A clone lacks Snakemake's history, so the manifest says what is current."""
        copies = self._planned_copies(wildcards)
        standing = dates(*(copy.name for copy in copies))
        if not standing or (manifest.SUMS.exists() and all(self._current[c.name] for c in copies)):
            return ancient(str(_MARKER))
        newer = max(*standing, *dates(str(_MARKER)), time.time_ns()) + 2 * 10**9
        _MARKER.write_text(str(time.time_ns()))  # Snakemake overlooks a file with the same text
        os.utime(_MARKER, ns=(newer, newer))
        return str(_MARKER)

    @_plainly()
    def _planned_copies(self, wildcards: Any) -> list[Copy]:
        stem = wildcards.get("stem")
        copies = self.targets.copies(
            f"results/figures/{stem}.pdf" if stem else f"results/{wildcards.file}"
        )
        if copies[0].name not in self._current:
            self._current |= {copy.name: self._is_current(copy) for copy in copies}
            current = [copy.name for copy in copies if self._current[copy.name]]
            self._add(copies[0].task, min([time.time_ns(), *dates(*current)]))
            for copy in copies:
                unprotect(Path(copy.name))
        return copies

    @cached_property
    @_plainly()
    def _names(self) -> dict[str, Any]:
        return manifest.read_manifest()["names"]

    def _is_current(self, copy: Copy) -> bool:
        entry = self._names.get(copy.name, {})
        return (
            entry.get("source") == copy.source
            and manifest.recorded_hash(copy.source) in (entry["sha256"], None)
            and not manifest.fault(Path(copy.name), entry["sha256"])
        )

    # Hooks

    @_plainly()
    def start(self) -> None:
        self._lock = lock_folder()
        os.utime(_MARKER)  # Snakemake refuses an output that is older than its input
        for folder in FOLDERS:
            folder.mkdir(parents=True, exist_ok=True)
        for leftover in Path("results").rglob(f"*{UNFINISHED}"):
            leftover.unlink()
        keep_data_out_of_git(self.plan)
        for key in self._requested & self._in_graph:
            write_text(REQUESTS / key, "")

        tasks = [self._tasks[key] for key in self._in_graph & self._tasks.keys()]
        write_text(_JOBS, json.dumps({task.key: [task.job, task.unkeyed] for task in tasks}))
        os.environ["ISOLECT_JOBS"] = str(_JOBS.absolute())
        unfinished = [task for task in tasks if not Path(task.path).exists()]
        for task in set(tasks) - set(unfinished):
            if not manifest.record_path(task.key).exists():  # its environment is lost with it
                manifest.write_record(task.job, environment=None)
        if any(gpus.uses_gpu(task.path) for task in tasks):
            os.environ[gpus.PLACES] = " ".join(self._gpu_places())
        self._server = server.start()
        threading.Thread(target=show_progress, args=[unfinished], daemon=True).start()

    def explain(self) -> None:
        """Say why this run's jobs failed, below Snakemake's account of it."""
        start = _JOBS.stat().st_mtime if _JOBS.exists() else 0
        causes = {failure(log): log for log in logs_since(start, self._in_graph)}
        for cause, log in causes.items():
            if cause:
                print(f"\n{cause}\n(in {' '.join(log.parts[1:-1])})\n", file=sys.stderr)

    @_plainly()
    def finish(self) -> None:
        """A forced job may have given other bytes, as it does on a GPU."""
        manifest.write_manifest(manifest.read_manifest()["names"])
