"""Projects: folders in which Snakemake and DVC can be run."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from isolect.errors import IsolectError
from isolect.pipeline.keys import PACKAGE
from isolect.storage import copy_file, write_text

# A wheel carries the checkout's top-level files as package data.
TEMPLATE = PACKAGE.parents[1] if PACKAGE.parent.name == "src" else PACKAGE / "project"
STATE = Path(".snakemake/isolect")
REQUESTS = Path("results/records/requested")  # an empty file for each key that `agents()` gave
# dvc.yaml lists the same folders, and DVC wants each of them to exist.
FOLDERS = [
    Path("results", name)
    for name in (
        *("datasets", "partitions", "models", "pairs", "evaluations", "commnet", "collected"),
        *("drawings", "extras", "reports", "records", "figures", "tables"),
    )
]
PROFILES = ["profiles/default/config.yaml", "profiles/slurm/config.yaml"]


def check_platform() -> None:
    if os.name != "posix":
        raise IsolectError("The workflow does not run on Windows. Use WSL, Linux or macOS.")


def lock_folder() -> BaseFileLock:
    """Hold the result to hold the lock. Unlike Snakemake's own, it ends with its process."""
    STATE.mkdir(parents=True, exist_ok=True)
    lock = FileLock(STATE / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise IsolectError(
            "Another run is working in this folder. Wait for it to end, or stop it."
        ) from None
    return lock


def copy_workflow(folder: Path) -> None:
    for name in ["Snakefile", *PROFILES]:
        copy_file(TEMPLATE / name, folder / name)


def init_project(folder: Path) -> None:
    """Make `folder` a project, with a git repository of its own, as DVC needs."""
    settings = ["config.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"]
    if folder.exists() and not folder.is_dir():
        raise IsolectError(f"{folder} is a file. Name a folder.")
    for name in ["Snakefile", "profiles", *settings, "dvc.yaml", ".dvc", "results"]:
        if (folder / name).exists():
            raise IsolectError(f"{folder / name} exists, and is left as it is. Name a new folder.")
    if not shutil.which("git"):
        raise IsolectError("DVC keeps its records in git, which is not installed. Install it.")
    copy_workflow(folder)
    for name in settings:
        copy_file(TEMPLATE / name, folder / name)
    stages = (TEMPLATE / "dvc.yaml").read_text(encoding="utf-8")
    write_text(folder / "dvc.yaml", stages.replace("      - workflow\n      - src\n", ""))
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)


def run_snakemake(arguments: Sequence[str]) -> None:
    """Run this folder's workflow. If that fails it has said why, and this process ends too."""
    quiet = ["--quiet", "rules", "progress", "host"]
    with subprocess.Popen([sys.executable, "-P", "-m", "snakemake", *arguments, *quiet]) as run:
        try:
            run.wait()
        except KeyboardInterrupt:  # it got the same Ctrl-C, and takes a moment to end its jobs
            run.wait()
    if run.returncode:
        raise SystemExit(1)
