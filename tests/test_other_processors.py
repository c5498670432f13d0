import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from isolect.accelerators.cpu.convolutions import pack

TESTS = Path(__file__).parent


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_kernels_work_without_avx512():
    old = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
    chosen = [TESTS / "channels/test_search.py", TESTS / "agents/test_network.py"]
    probe = (
        "from isolect.accelerators.cpu import convolutions, tiled; assert not tiled.HAS_BFLOAT16; "
        f"assert convolutions.pack.__qualname__ != {pack.__qualname__!r}  # its name in the cache"
    )
    for arguments in (["-c", probe], ["-m", "pytest", "-q", *chosen]):
        subprocess.run([sys.executable, *arguments], env=os.environ | old, check=True)
