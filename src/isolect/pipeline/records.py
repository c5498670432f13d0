"""One record per task: what made its files, and their SHA-256.

A record is opened before its step runs and gets the hashes afterwards, so that a run killed in
between loses neither the finished files nor their history.
"""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from isolect.errors import IsolectError
from isolect.pipeline.tasks import Task
from isolect.storage import read_json, sha256, write_json

RECORDS = Path("results/records")


def record_path(key: str) -> Path:
    return RECORDS / f"{key}.json"


def read_record(key: str) -> dict[str, Any]:
    return read_json(record_path(key), "record")


def open_record(task: Task, environment: Mapping[str, Any] | None) -> None:
    record = {
        "step": task.step,
        "settings": task.params,
        "code": task.code_hash,
        "inputs": sorted({made.key for made in task.upstream()}),
        "environment": environment,
        "output": task.path,
        "files": {},
    }
    write_json(record_path(task.key), "record", record)


def close_record(task: Task, **facts: Any) -> None:
    hashes = {file.as_posix(): sha256(file) for file in _files(task)}
    write_json(record_path(task.key), "record", {**read_record(task.key), **facts, "files": hashes})


def complete_records(tasks: Iterable[Task]) -> None:
    """Close the records of finished tasks. Where one is lost, so is the task's environment."""
    for task in tasks:
        if Path(task.path).exists():
            if not record_path(task.key).exists():
                open_record(task, environment=None)
            if not read_record(task.key)["files"]:
                if Path(task.path).parent.name == task.key:
                    shutil.rmtree(Path(task.path).with_name("partial"), ignore_errors=True)
                close_record(task)


def _files(task: Task) -> list[Path]:
    output = Path(task.path)
    if output.parent.name != task.key:
        return [output]
    return sorted(f for f in output.parent.iterdir() if f.is_file() and f.suffix != ".tmp")


def fault(path: Path, expected: str) -> str | None:
    """Whether the file is "missing" or "changed"; None if it has the expected hash."""
    if not path.is_file():
        return "missing"
    return None if sha256(path) == expected else "changed"


def check_files(tasks: Iterable[Task]) -> None:
    """Refuse to use what is no longer as its task wrote it."""
    for key in {task.key for task in tasks}:
        for file, expected in read_record(key)["files"].items():
            if state := fault(Path(file), expected):
                raise IsolectError(
                    f"{file} is {state}, so it was not used. "
                    "Restore it, or run `isolect verify --rebuild`."
                )
