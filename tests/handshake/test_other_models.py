"""Models that others trained. These skip where the models cannot be had."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import isolect
from isolect.translation.anchors import Recipe

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
pytestmark = pytest.mark.slow


def test_radios_in_heavy_noise_beat_the_published_aligner():
    """ISOLECT_RADIOS names their folder, and ISOLECT_DATA holds cifar10."""
    if not (os.environ.get("ISOLECT_RADIOS") and os.environ.get("ISOLECT_DATA")):
        pytest.skip("set ISOLECT_RADIOS and ISOLECT_DATA")
    radios, data = runpy.run_path(f"{BENCHMARKS}/radios.py"), isolect.load_dataset("cifar10")
    test = radios["enlarged"](data.samples[data.is_test][:100])
    folder = Path(os.environ["ISOLECT_RADIOS"])
    (row,) = radios["measure"](folder, -10, test, test[:0], ["refined:public:16"])
    assert row["unaligned"] < 11 and row["psnr"] > 21.1 + 3  # theirs with 127 real pilots


def test_sdxl_reads_stable_diffusions_latents():
    pytest.importorskip("diffusers")
    example = runpy.run_path(f"{BENCHMARKS}/autoencoders.py")
    try:
        example["load"](example["SPEAKER"], 8), example["load"](example["LISTENER"], 8)
    except OSError as error:
        pytest.skip(f"the models cannot be had: {error}")
    images = (255 * Recipe(99, "scenes", zoom=2).draw(2, (64, 64, 3))).numpy().astype(np.uint8)
    psnr = example["compare"](images, anchors=12, effort=0, side=48)
    assert psnr["handshake"] > psnr["untranslated"] + 1
