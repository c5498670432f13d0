"""Labelled samples, in memory and on disk."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from safetensors import SafetensorError, safe_open

from isolect.storage import PathLike, damaged, read_arrays, write_arrays

_INDEX = ("labels", "groups", "is_test", "copy_number")


@dataclass(frozen=True, eq=False)
class Dataset:
    samples: np.ndarray  # uint8 (n, height, width, channels), or floats (n, features)
    labels: np.ndarray  # (n,) positions in `classes`
    classes: tuple[str, ...]
    groups: np.ndarray  # (n,) equal for duplicates, copies of one image, and one person's faces
    is_test: np.ndarray  # (n,) the official test split; all False where there is none
    copy_number: np.ndarray  # (n,) 0 for a source sample; 1, 2 ... for its augmented copies
    augment_to: int | None = None  # training samples per class that the copies fill up to
    notes: tuple[str, ...] = ()  # what reading changed or passed over

    @classmethod
    def from_samples(
        cls,
        samples: np.ndarray,
        labels: np.ndarray | Sequence[str] | Sequence[int],
        *,
        names: Sequence[str] | None = None,
        is_test: np.ndarray | None = None,
        notes: Sequence[str] = (),
    ) -> Dataset:
        """Classes are the sorted labels or, if given, the `names` that the labels count."""
        numbers = np.asarray(labels)
        if names is None:
            values, numbers = np.unique(numbers, return_inverse=True)
            names = [str(value) for value in values]
        return cls(
            samples=samples,
            labels=numbers.astype(np.int64),
            classes=tuple(names),
            groups=duplicate_groups(samples),
            is_test=np.zeros(len(samples), bool) if is_test is None else is_test,
            copy_number=np.zeros(len(samples), np.int32),
            notes=tuple(notes),
        )

    def select(self, rows: np.ndarray) -> Dataset:
        return replace(self, **{name: getattr(self, name)[rows] for name in ("samples", *_INDEX)})


def duplicate_groups(samples: np.ndarray) -> np.ndarray:
    """For each sample, the position of the first one with the same bytes."""
    first: dict[bytes, int] = {}
    digests = (hashlib.sha256(sample.tobytes()).digest() for sample in samples)
    return np.array([first.setdefault(digest, i) for i, digest in enumerate(digests)], np.int64)


def save_dataset(dataset: Dataset, path: PathLike) -> None:
    arrays = {name: getattr(dataset, name) for name in ("samples", *_INDEX)}
    # An array, so that `load_index` need not know how settings are stored.
    arrays["augment_to"] = np.array([dataset.augment_to or 0], np.int64)
    arrays["classes"] = np.frombuffer("\0".join(dataset.classes).encode(), np.uint8)
    write_arrays(path, "dataset", arrays, {"notes": dataset.notes})


def open_dataset(path: PathLike) -> Dataset:
    arrays, settings = read_arrays(path, "dataset")
    return _assemble(arrays, settings["notes"])


def load_index(path: PathLike) -> Dataset:
    """A stored dataset with its samples left empty: all that partitioning needs, read quickly."""
    try:
        with safe_open(path, framework="numpy") as file:
            arrays = {name: file.get_tensor(name) for name in (*_INDEX, "augment_to", "classes")}
    except SafetensorError as error:
        raise damaged(path, error) from error
    return _assemble({**arrays, "samples": np.empty((len(arrays["labels"]), 0))}, ())


def _assemble(arrays: dict[str, np.ndarray], notes: Sequence[str]) -> Dataset:
    return Dataset(
        classes=tuple(arrays.pop("classes").tobytes().decode().split("\0")),
        augment_to=int(arrays.pop("augment_to")[0]) or None,
        notes=tuple(notes),
        **arrays,
    )
