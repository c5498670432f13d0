"""GPUs as places for jobs. Snakemake says when a job runs, and the job takes a free place."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from isolect.pipeline.project import STATE

PLACES = "ISOLECT_GPU_PLACES"  # in the environment: a card's name for each job that it holds
LARGE_JOB_MB, SMALL_JOB_MB = 8000, 2000  # a stack is sized for the first
_GPU_FOLDERS = ("models", "pairs", "evaluations")
_PROBE = """
import json, torch
sizes = {}
for index in range(torch.cuda.device_count()):
    try:
        torch.ones(1, device=index).item()
        sizes[index] = torch.cuda.get_device_properties(index).total_memory // 2**20
    except RuntimeError:
        sizes[index] = 0
print(json.dumps(sizes))
"""


def uses_gpu(output: str) -> bool:
    return Path(output).parts[1] in _GPU_FOLDERS


@cache
def cards() -> dict[str, int]:
    """Megabytes by name, as torch sees them. It is asked in a child, so that planning is light."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed in ("", "-1") or not shutil.which("nvidia-smi"):
        return {}
    answer = subprocess.run([sys.executable, "-P", "-c", _PROBE], capture_output=True, text=True)
    sizes = json.loads(answer.stdout.splitlines()[-1]) if answer.returncode == 0 else {}
    if not sizes or not all(sizes.values()):
        print(
            "A GPU here is left unused, since this torch cannot run on it. The usual build needs "
            "compute capability 7.5 and driver 580; for older ones, "
            "install torch 2.14's cu126 build.",
            file=sys.stderr,
        )
    names = listed.replace(" ", "").split(",") if listed else None
    return {names[int(index)] if names else index: size for index, size in sizes.items() if size}


def places(job_megabytes: int) -> list[str]:
    """Each card once for each job that it holds, in turns. The smallest card still takes one."""
    room = {card: max(size // job_megabytes, 1) for card, size in cards().items()}
    turns = range(max(room.values(), default=0))
    return [card for turn in turns for card, jobs in room.items() if turn < jobs]


@contextmanager
def take_card(output: str) -> Iterator[None]:
    """Show the job only the card with the first free place. This never waits."""
    with ExitStack() as held:
        if PLACES in os.environ and uses_gpu(output):
            offered = os.environ[PLACES].split()
            chosen = offered[os.getpid() % len(offered)] if offered else ""  # if all are taken
            for number, card in enumerate(offered):
                with suppress(Timeout):
                    held.enter_context(FileLock(STATE / f"gpu{number}.lock", blocking=False))
                    chosen = card
                    break
            os.environ["CUDA_VISIBLE_DEVICES"] = chosen
        yield
