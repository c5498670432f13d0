"""The software and hardware that a result was made with."""

import os
import platform
import re
import shutil
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from isolect.pipeline.code import IS_CHECKOUT, PACKAGE

LIBRARIES = (
    *("isolect", "matplotlib", "numba", "numpy", "pandas", "pillow", "pyarrow"),
    *("safetensors", "scipy", "seaborn", "torch", "torchvision"),
)


@cache
def environment() -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        "libraries": {name: version(name) for name in LIBRARIES},
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": _cpu_name(),
    }


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor()


@cache
def source_commit() -> str | None:
    """The commit of the code that runs, marked if src/ departs from it; None for a wheel."""
    if not IS_CHECKOUT or not shutil.which("git"):
        return None
    commit, changes = (
        subprocess.run(["git", *query], cwd=PACKAGE, capture_output=True, text=True).stdout.strip()
        for query in (["rev-parse", "HEAD"], ["--no-optional-locks", "status", "--porcelain", "."])
    )
    return f"{commit}-modified" if commit and changes else commit or None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
