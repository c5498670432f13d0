"""CelebA (Liu et al.): faces in eight groups of Male x Smiling x Young, a few of each person."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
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
IDENTITY_LIST = "identity_CelebA.txt"


def read(path: Path, per_class: int, per_person: int) -> Dataset:
    """From Hugging Face shards, or from the aligned JPEGs and their lists."""
    notes = []
    with open_unpacked(path) as listing:
        files, folder = by_basename(listing), path if path.is_dir() else path.parent
        # By name, so that a shard that lies there twice counts once.
        found = {Path(name).name: folder / name for name in listing if name.endswith(".parquet")}
        shards = [found[name] for name in sorted(found)]
        if shards:
            labels, people = _shard_index(shards)
        else:
            names, labels, people = _jpeg_index(files, path)
            if IDENTITY_LIST not in files:
                notes.append(
                    f"Without {IDENTITY_LIST}, a person may be in training and validation."
                )
        rows = _choose(labels, people, per_class, per_person)
        if (counts := np.bincount(labels[rows], minlength=len(CLASSES))).min() < per_class:
            raise IsolectError(
                f"{path} has {counts.min()} faces that are {CLASSES[counts.argmin()]}, at up to "
                f"{per_person} a person, and each group needs {per_class}. Add more of CelebA's "
                "images or shards."
            )
        jpegs = ((f"{names[row]} in {path}", files[names[row]]()) for row in rows)
        faces = tqdm(_shard_images(shards, rows) if shards else jpegs, "Reading faces", len(rows))
        samples = np.stack([read_pixels(content, n, SHAPE, crop=True) for n, content in faces])
    order = np.argsort(labels[rows], kind="stable")
    dataset = Dataset.from_samples(samples[order], labels[rows][order], names=CLASSES, notes=notes)
    return replace(dataset, groups=_join(dataset.groups, people[rows][order]))


def has_enough(shards: Sequence[Path], per_class: int, per_person: int) -> bool:
    """Whether a download can stop at these shards."""
    return len(_choose(*_shard_index(shards), per_class, per_person)) == len(CLASSES) * per_class


def _choose(labels: np.ndarray, people: np.ndarray, per_class: int, per_person: int) -> np.ndarray:
    """Sorted rows. Each person in turn gives faces to one class: the emptiest that they fit."""
    faces: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, (person, label) in enumerate(zip(people.tolist(), labels.tolist(), strict=True)):
        faces[person][label].append(row)
    counts: Counter[int] = Counter()
    chosen = []
    for by_class in faces.values():
        label = min(by_class, key=counts.__getitem__)
        chosen += (taken := by_class[label][: min(per_person, per_class - counts[label])])
        counts[label] += len(taken)
    return np.sort(np.array(chosen, int))


def _join(duplicates: np.ndarray, people: np.ndarray) -> np.ndarray:
    """For each face, the first of its person. People who share a photograph count as one."""
    _, firsts, person = np.unique(people, return_index=True, return_inverse=True)
    groups = firsts[person]
    for row in np.flatnonzero(duplicates != np.arange(len(groups))):
        first, second = sorted(groups[[row, duplicates[row]]])
        groups[groups == second] = first
    return groups


def _classes(attributes: Sequence[np.ndarray]) -> np.ndarray:
    male, smiling, young = (values > 0 for values in attributes)
    return 4 * male + 2 * smiling + young


@contextmanager
def _open_shard(shard: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(shard) as file:
            yield file
    except (pa.ArrowException, OSError, KeyError) as error:
        raise IsolectError(
            f"{shard} is not a whole shard of flwrlabs/celeba ({error}). Replace or remove it."
        ) from error


def _shard_index(shards: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Every row's class and person."""
    parts, columns = [], ["celeb_id", *ATTRIBUTES]
    for shard in shards:
        with _open_shard(shard) as file:
            table = file.read(columns)
            parts.append([table[name].to_numpy() for name in columns])
    people, *attributes = np.concatenate(parts, axis=1)
    return _classes(attributes), people


def _shard_images(shards: Sequence[Path], rows: np.ndarray) -> Iterator[tuple[str, bytes]]:
    start, wanted = 0, set(rows.tolist())
    for shard in shards:
        if start > rows[-1]:
            return
        with _open_shard(shard) as file:
            batches = file.iter_batches(100, columns=["image"])
            for row, image in enumerate(cell for batch in batches for cell in batch["image"]):
                if start + row in wanted:
                    yield f"Row {row + 1} of {shard}", image["bytes"].as_py()
            start += file.metadata.num_rows


def _lines(content: bytes) -> list[str]:
    return [line for line in content.decode("utf-8-sig").splitlines() if line.strip()]


def _jpeg_index(files: Files, path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The name, class and person of each face that is there."""
    if ATTRIBUTE_LIST not in files:
        raise IsolectError(
            f"{path} has no {ATTRIBUTE_LIST}. Put it there beside img_align_celeba (a folder or a "
            "zip), or put Parquet shards of flwrlabs/celeba there."
        )
    try:
        # A count, the attributes' names, then a file name and 1 or -1 for each attribute.
        _, names, *text = _lines(files[listing := ATTRIBUTE_LIST]())
        header = names.split()
        rows = np.loadtxt(text, str, usecols=[0, *(1 + header.index(a) for a in ATTRIBUTES)])
        rows = rows[[name in files for name in rows[:, 0]]]
        labels, people = _classes(list(rows[:, 1:].astype(int).T)), np.arange(len(rows))
        if (listing := IDENTITY_LIST) in files:
            identity = dict(np.loadtxt(_lines(files[listing]()), str))
            people = np.array([int(identity[name]) for name in rows[:, 0]])
    except (ValueError, LookupError) as error:
        raise IsolectError(
            f"{listing} in {path} is damaged ({error}). Replace it with a fresh copy."
        ) from error
    return rows[:, 0], labels, people
