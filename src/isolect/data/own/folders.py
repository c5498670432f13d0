"""A folder or zip with one sub-folder of images or recordings per class."""

from collections.abc import Iterator
from pathlib import Path

from isolect.data import audio, images
from isolect.data.dataset import Dataset
from isolect.data.files import Files
from isolect.data.own.labels import listed, number_labels
from isolect.data.own.media import read_images, read_recordings
from isolect.errors import IsolectError

MEDIA = images.SUFFIXES + audio.SUFFIXES
# Passing over these as if they were notes or licences would lose samples.
_OTHER_MEDIA = (".gif", ".heic", ".heif", ".avif", ".dcm", ".ppm", ".pgm", ".mp3", ".m4a", ".ogg")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
_LAYOUT = "Put each class's PNG, JPEG or WAV files in a sub-folder named after the class."


def read_folders(path: Path, files: Files, size: int) -> Dataset:
    if foreign := [name for name in files if name.lower().endswith(_OTHER_MEDIA)]:
        raise IsolectError(
            f"{path} holds {listed(foreign)}, in a format that is not read. "
            "Convert to PNG, JPEG or WAV, or remove."
        )
    names = [name for name in files if name.lower().endswith(MEDIA)]
    if not names:
        raise IsolectError(f"{path} holds no images, recordings or single table. {_LAYOUT}")
    sounds = [name for name in names if name.lower().endswith(audio.SUFFIXES)]
    if 0 < len(sounds) < len(names):
        picture = next(name for name in names if name.lower().endswith(images.SUFFIXES))
        raise IsolectError(
            f"{path} mixes images ({picture}) with recordings ({sounds[0]}). Keep one kind."
        )

    classes, notes = _classes(path, names)
    labels = number_labels(classes, path, lambda k: f"{names[k]} in {path}")
    if others := [name for name in files if not name.lower().endswith(MEDIA)]:
        notes.append(f"Passed over, as neither images nor recordings: {listed(others)}.")

    def contents() -> Iterator[tuple[str, bytes]]:
        return ((f"{name} in {path}", files[name]()) for name in names)

    samples, more = (read_recordings if sounds else read_images)(contents, len(names), size, path)
    return labels.attach(samples, notes + more)


def _classes(path: Path, names: list[str]) -> tuple[list[str], list[str]]:
    """Each file's class, and notes: the first level of folders at which the files part ways."""
    folders = [name.split("/")[:-1] for name in names]
    level = 0
    notes: list[str] = []
    while True:
        if loose := [n for n, parts in zip(names, folders, strict=True) if len(parts) <= level]:
            raise IsolectError(f"{path} has {listed(loose)} outside any class. {_LAYOUT}")
        found = sorted({parts[level] for parts in folders})
        are_splits = all(folder.lower() in _SPLITS for folder in found)
        goes_deeper = any(len(parts) > level + 1 for parts in folders)
        if not (goes_deeper and (len(found) == 1 or are_splits)):
            return [parts[level] for parts in folders], notes
        if len(found) > 1:
            notes.append(f"The folders {listed(found)} were merged; validation is drawn afresh.")
        level += 1
