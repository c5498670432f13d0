"""Projects: folders with the workflow's files, in which Snakemake and DVC can be run."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from isolect.errors import IsolectError
from isolect.pipeline.code import IS_CHECKOUT, PACKAGE

# A wheel carries the checkout's top-level files as package data.
TEMPLATE = PACKAGE.parents[1] if IS_CHECKOUT else PACKAGE / "project"
SCHEMA = TEMPLATE / "workflow/schemas/config.schema.yaml"
WORKFLOW_FILES = ("Snakefile", "workflow", "profiles")


def copy_template(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        found = TEMPLATE / name
        for file in filter(Path.is_file, [found, *found.rglob("*")]):
            copy = folder / file.relative_to(TEMPLATE)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def init_project(folder: Path) -> None:
    """Make `folder` a project, with a git repository of its own, as DVC needs."""
    settings = ["config.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"]
    if folder.exists() and not folder.is_dir():
        raise IsolectError(f"{folder} is a file. Name a folder.")
    for name in [*WORKFLOW_FILES, *settings, "dvc.yaml", ".dvc", "results"]:
        if (folder / name).exists():
            raise IsolectError(f"{folder / name} exists, and is left as it is. Name a new folder.")
    if not shutil.which("git"):
        raise IsolectError("DVC keeps its records in git, which is not installed. Install it.")
    copy_template(folder, [*WORKFLOW_FILES, *settings])
    stages = (TEMPLATE / "dvc.yaml").read_text(encoding="utf-8")
    (folder / "dvc.yaml").write_text(stages.replace("      - src\n", ""), encoding="utf-8")
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)


def run_snakemake(arguments: Sequence[str], folder: Path = Path()) -> None:
    """Run the folder's workflow. If that fails it has said why, and this process ends too."""
    snakefile = [] if (folder / "Snakefile").exists() else ["-s", str(TEMPLATE / "Snakefile")]
    command = [sys.executable, "-P", "-m", "snakemake", *arguments, *snakefile, "--quiet", "all"]
    with subprocess.Popen(command, cwd=folder) as run:
        try:
            run.wait()
        except KeyboardInterrupt:  # it got the same Ctrl-C, and takes a moment to end its jobs
            run.wait()
    if run.returncode:
        raise SystemExit(1)
