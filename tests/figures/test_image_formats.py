import io

import numpy as np
import pytest
from PIL import Image

from isolect.evaluation.image_formats import as_files, as_sheet, flipped

GREY = np.random.default_rng(0).integers(256, size=(6, 9, 7, 1), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(256, size=(7, 8, 8, 3), dtype=np.uint8)


@pytest.mark.parametrize("images", [GREY, COLOUR])
def test_png_gives_every_image_back_alone_or_in_a_sheet(images):
    alone, together = as_files(images, "PNG", 75), as_sheet(images, "PNG", 75)
    assert alone["loss"] == together["loss"] == 0 < together["shuffled_loss"]
    assert 8 * images[0].size < together["coded_bits"] < alone["bits_per_sample"]


def test_bits_and_loss_are_those_of_the_real_files():
    files = [io.BytesIO() for _ in COLOUR]
    for image, file in zip(COLOUR, files, strict=True):
        Image.fromarray(image).save(file, "WEBP", quality=40)
    read = np.stack([np.asarray(Image.open(file), float) for file in files])
    found = as_files(COLOUR, "WebP", 40)
    assert found["bits_per_sample"] == pytest.approx(
        np.mean([8 * len(f.getvalue()) for f in files])
    )
    assert found["loss"] == pytest.approx(np.mean((read - COLOUR) ** 2) / 255**2)


def test_only_bytes_that_differ_between_files_can_flip():
    heard = flipped([b"ab\x00c", b"ab\x01c\x0f"], 1.0, np.random.default_rng(0))
    assert list(heard) == [b"ab\xffc", b"ab\xfec\xf0"]


@pytest.mark.parametrize("name", ["PNG", "WebP"])
def test_files_that_no_longer_open_score_as_the_blind_guess(name):
    scores = as_files(COLOUR, name, 75, flip_rate=0.5)
    assert scores["loss"] == pytest.approx(scores["blind_loss"])
