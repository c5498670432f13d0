"""Kernels and CUDA graphs. Imported only when a GPU is used."""

import warnings
from functools import cache

import torch


@cache
def triton_runs_on(device: torch.device) -> bool:
    """Where it does not, torch's own operations do the kernels' work."""
    try:
        if torch.cuda.get_device_capability(device) < (8, 0):
            raise RuntimeError("it needs compute capability 8.0")
        import triton

        triton.runtime.driver.active.get_current_target()  # this builds its launcher, in C
    except Exception as error:
        warnings.warn(
            f"Triton cannot run here ({error}), so codes are searched more slowly, and two runs "
            "may differ by rounding. It needs a C compiler and Python's headers.",
            stacklevel=2,
        )
        return False
    return True
