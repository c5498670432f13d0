"""Share out the GPUs by their memory, without importing torch."""

import os
import shutil
import subprocess
from collections import Counter

from isolect.pipeline.tasks import Task
from isolect.training.scales import SCALES

GPU_RULES = ("train", "cross_validate", "evaluate")
LARGE_JOB_MB, SMALL_JOB_MB = 8000, 2000  # a stack is sized for the first


def megabytes_needed(task: Task) -> int:
    """Training with a larger network or batch than the laptop's counts as large."""
    if task.rule not in GPU_RULES:
        return 0
    settings = task.params["settings"] if task.rule == "train" else {}
    is_large = any(settings.get(n, 0) > SCALES["laptop"][n] for n in ("width", "batch_size"))
    return LARGE_JOB_MB if is_large else SMALL_JOB_MB


def visible_gpus() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES, one per GPU."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.replace(" ", "").split(",") if gpu]
    return _ask_driver("uuid")


def _ask_driver(field: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.split() if answer.returncode == 0 else []


class Gpus:
    """The megabytes that running jobs have claimed on each card."""

    def __init__(self) -> None:
        self.claimed = Counter(dict.fromkeys(visible_gpus(), 0))
        # The smallest card's size stands for all, since CUDA and the driver number them apart.
        sizes = _ask_driver("memory.total") if self.claimed else []
        self._size = min((int(size) for size in sizes if size.isdigit()), default=LARGE_JOB_MB)

    def least_busy(self, task: Task) -> str | None:
        """None if the task takes no GPU, or there is none."""
        if not megabytes_needed(task):
            return None
        return min(self.claimed, key=self.claimed.__getitem__, default=None)

    def have_room(self, task: Task) -> bool:
        """An idle card takes any job, however small the card."""
        gpu = self.least_busy(task)
        claimed = 0 if gpu is None else self.claimed[gpu]
        return not claimed or claimed + megabytes_needed(task) <= self._size
