import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks/gpu.py"


@pytest.mark.slow
def test_every_section_of_the_gpu_benchmark_prints_its_table(either_device):
    options = ["--device", either_device.type, "--scale", "smoke", "--agents", "2", "--no-compile"]
    printed = subprocess.check_output([sys.executable, SCRIPT, *options], text=True)
    assert re.search(r"all three \| [\d.]+ \| [\d.]+ \| [\d.]+x \| \d+%", printed)
    assert "aten::convolution_backward" in printed or "Self CUDA" in printed
    assert re.search(r"`vq32` \| (0\.\d{4}(, | \| )){5}0\.\d{4}", printed)
    assert "6 agents took" in printed
