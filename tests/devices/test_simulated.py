import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_the_tests_for_a_gpu_pass_on_its_stand_in():
    paths = [str(HERE), *filter(None, [os.environ.get("PYTHONPATH")])]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "simulated", HERE / "test_on_device.py"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout + run.stderr
