"""CPU time and memory of reading many small images: python benchmarks/reading.py"""

import io
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from isolect import read_dataset

COUNTS = (10_000, 100_000)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in kB


def measure(folder):
    before, start = peak_megabytes(), time.process_time()
    count = len(read_dataset(folder).samples)
    seconds = time.process_time() - start
    print(f"{count:>7,} images: {seconds:.1f} s, {peak_megabytes() - before:.0f} MB above start-up")


def main():
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for label in range(10):
            Path(folder, str(label)).mkdir()
        for k in range(max(COUNTS)):
            image = Image.fromarray(random.integers(0, 256, (28, 28), np.uint8))
            image.save(png := io.BytesIO(), "PNG")
            Path(folder, str(k % 10), f"{k}.png").write_bytes(png.getvalue())
            if k + 1 in COUNTS:  # a process of its own, so that its peak is the reader's
                subprocess.run([sys.executable, __file__, folder], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
