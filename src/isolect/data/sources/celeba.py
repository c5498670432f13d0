"""CelebA (Liu et al.): the first faces in each group of Male x Smiling x Young."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from isolect.data.dataset import Dataset
from isolect.data.files import Files, by_basename, open_unpacked
from isolect.data.images import read_pixels
from isolect.errors import IsolectError

SHAPE = (64, 64)
ATTRIBUTES = ["Male", "Smiling", "Young"]
CLASSES = [
    ", ".join(words)
    for words in product(("female", "male"), ("not smiling", "smiling"), ("older", "young"))
]
ATTRIBUTE_LIST = "list_attr_celeba.txt"

Face = tuple[str, int, Callable[[], bytes]]  # name, class, content


def read(path: Path, per_class: int) -> Dataset:
    """From Hugging Face shards, or from the aligned JPEGs and their list of attributes."""
    if path.suffix == ".parquet":
        return _choose(_from_shards([path]), per_class, path)
    with open_unpacked(path) as files:
        shards = [path / name for name in files if name.endswith(".parquet") and path.is_dir()]
        faces = _from_shards(shards) if shards else _from_jpegs(by_basename(files), path)
        return _choose(faces, per_class, path)


def has_enough(shards: Sequence[Path], per_class: int) -> bool:
    """Whether a download can stop at these shards."""
    labels = np.concatenate([shard_classes(shard) for shard in shards])
    return bool(np.bincount(labels, minlength=len(CLASSES)).min() >= per_class)


def shard_classes(shard: Path) -> np.ndarray:
    table = pq.read_table(shard, columns=ATTRIBUTES)
    return _classes([table[name].to_numpy() for name in ATTRIBUTES])


def _classes(attributes: Sequence[np.ndarray]) -> np.ndarray:
    male, smiling, young = (values > 0 for values in attributes)
    return 4 * male + 2 * smiling + young


def _choose(faces: Iterator[Face], per_class: int, path: Path) -> Dataset:
    samples = np.empty((len(CLASSES), per_class, *SHAPE, 3), np.uint8)
    counts = np.zeros(len(CLASSES), int)
    with tqdm(desc="Reading faces", total=len(CLASSES) * per_class, unit="image") as progress:
        for name, label, content in faces:
            if counts[label] < per_class:
                samples[label, counts[label]] = read_pixels(content(), name, SHAPE, crop=True)
                counts[label] += 1
                progress.update()
            if counts.min() == per_class:
                labels = np.repeat(np.arange(len(CLASSES)), per_class)
                return Dataset.from_samples(samples.reshape(-1, *SHAPE, 3), labels, names=CLASSES)
    raise IsolectError(
        f"{path} has {counts.min()} faces that are {CLASSES[counts.argmin()]}, and each group "
        f"needs {per_class}. Add more of CelebA's images or shards."
    )


def _from_shards(shards: list[Path]) -> Iterator[Face]:
    for shard in shards:
        try:
            labels = iter(enumerate(shard_classes(shard), start=1))
            for batch in pq.ParquetFile(shard).iter_batches(100, columns=["image"]):
                for image, (row, label) in zip(batch["image"].to_pylist(), labels, strict=False):
                    yield f"Row {row} of {shard}", label, partial(bytes, image["bytes"])
        except (pa.ArrowException, OSError, KeyError) as error:
            raise IsolectError(
                f"{shard} is not a whole shard of flwrlabs/celeba ({error}). Replace or remove it."
            ) from error


def _from_jpegs(files: Files, path: Path) -> Iterator[Face]:
    if ATTRIBUTE_LIST not in files:
        raise IsolectError(
            f"{path} has no {ATTRIBUTE_LIST}. Put it there beside img_align_celeba (a folder or a "
            "zip), or put Parquet shards of flwrlabs/celeba there."
        )
    try:
        # A count, the attributes' names, then a file name and 1 or -1 for each attribute.
        text = io.StringIO(files[ATTRIBUTE_LIST]().decode())
        text.readline()
        header = text.readline().split()
        rows = np.loadtxt(text, str, usecols=[0, *(1 + header.index(a) for a in ATTRIBUTES)])
        labels = _classes(list(rows[:, 1:].astype(int).T))
    except (ValueError, IndexError) as error:
        raise IsolectError(
            f"{ATTRIBUTE_LIST} in {path} is damaged ({error}). Replace it with a fresh copy."
        ) from error
    for name, label in zip(rows[:, 0], labels, strict=True):
        if name in files:
            yield f"{name} in {path}", label, files[name]
