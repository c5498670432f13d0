"""The samples that `isolect speak` reads and `isolect listen` writes, and the commands' outputs."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from isolect.agents.samples import Shape, grid_shape
from isolect.data import audio, images
from isolect.data.own.media import AUDIO_RATE
from isolect.errors import IsolectError
from isolect.storage import atomic_path


def read_samples(path: Path, shape: Shape) -> np.ndarray:
    """An array as it is; or one image or recording, or a folder's by name, brought to `shape`."""
    if path.suffix.lower() in (".npy", ".npz") and path.is_file():
        try:
            loaded = np.load(path)
            return loaded if isinstance(loaded, np.ndarray) else loaded["images"]
        except (ValueError, KeyError, EOFError, BadZipFile) as error:
            raise IsolectError(
                f"{path} holds no array of samples. Save one with numpy.save, or with "
                "numpy.savez as `images`."
            ) from error
    found = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    files = [file for file in found if file.suffix.lower() in images.SUFFIXES + audio.SUFFIXES]
    height, width, channels = grid_shape(shape)
    if len(shape) == 1 or channels not in (1, 3):
        raise IsolectError(
            f"This agent's samples have shape {shape}, which no image file gives. "
            "Pass them in a .npy file, scaled as in training."
        )
    if not files:
        raise IsolectError(
            f"{path} holds no images or recordings. Give a PNG, JPEG or WAV file, a folder of "
            "them, or a .npy file."
        )

    def read(file: Path) -> np.ndarray:
        if file.suffix.lower() in audio.SUFFIXES:
            pixels = audio.read_spectrogram(file.read_bytes(), str(file), AUDIO_RATE, height)
            if pixels.size != height * width * channels:
                raise IsolectError(f"{file} is a recording, but this agent takes {shape} images.")
            return pixels.reshape(shape)
        pixels = images.read_pixels(file.read_bytes(), str(file), (height, width))
        grey = Image.fromarray(pixels).convert("L")
        return (pixels if channels == 3 else np.asarray(grey)).reshape(shape)

    return np.stack([read(file) for file in files])


def write_samples(folder: Path, samples: np.ndarray) -> None:
    """samples.npy and, for grey or colour images, a numbered PNG of each."""
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "samples.npy", samples)
    if samples.ndim > 2 and (channels := grid_shape(samples.shape[1:])[2]) in (1, 3):
        for number, pixels in enumerate((samples.clip(0, 1) * 255).round().astype(np.uint8)):
            image = Image.fromarray(pixels.reshape(pixels.shape[:2]) if channels == 1 else pixels)
            image.save(folder / f"{number:0{len(str(len(samples) - 1))}}.png")


def check_output(output: Path, *inputs: Path | None) -> None:
    if output.exists() and any(path and output.samefile(path) for path in inputs):
        raise IsolectError(f"{output} is one of this command's inputs. Give -o another name.")


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)
