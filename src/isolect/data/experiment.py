"""A stored dataset's partitions: making, storing and loading them."""

from math import ceil
from pathlib import Path

import numpy as np

from isolect.data.dataset import Dataset, load_index, open_dataset
from isolect.data.partition import (
    FEWEST_TRAINING,
    Split,
    check_overlap,
    check_validation,
    class_too_small,
    default_validation,
    overlap_partition,
    share_out,
    shuffle_classes,
)
from isolect.data.scaling import scale_columns
from isolect.errors import IsolectError
from isolect.storage import PathLike, read_arrays, write_arrays


def load_experiment(dataset: PathLike, partition: PathLike) -> tuple[np.ndarray, Split]:
    """The samples that the split indexes: uint8 (n, H, W, C), or scaled float32 (n, features)."""
    samples, split = open_dataset(dataset).samples, load_split(partition)
    return (scale_columns(samples, split)[0] if samples.ndim == 2 else samples), split


def partition_dataset(
    output: Path, dataset: Path, overlap: float | None, validation_per_class: int | None, seed: int
) -> None:
    split = split_dataset(load_index(dataset), overlap, validation_per_class, seed)
    private = [np.setdiff1d(train, split.shared, assume_unique=True) for train in split.train]
    arrays = {
        "private": np.concatenate(private),
        "private_sizes": np.array([len(own) for own in private]),
        "shared": split.shared,
        "validation": split.validation,
    }
    settings = {"overlap": overlap, "overlap_reached": split.overlap_reached, "seed": seed}
    write_arrays(output, "partition", {k: v.astype(np.int32) for k, v in arrays.items()}, settings)


def load_split(path: PathLike) -> Split:
    arrays = {k: v.astype(np.int64) for k, v in read_arrays(path, "partition")[0].items()}
    private = np.split(arrays["private"], np.cumsum(arrays["private_sizes"])[:-1])
    return Split.from_parts(private, arrays["shared"], arrays["validation"])


def split_dataset(
    dataset: Dataset, overlap: float | None, validation_per_class: int | None = None, seed: int = 0
) -> Split:
    """Eq. 4 or, with `overlap` None, all training data for every agent.

    In that case validation is the official test split, and the usual one where there is none.
    """
    share = 1.0 if overlap is None else overlap
    if dataset.augment_to:
        return augmented_partition(dataset, dataset.augment_to, share, validation_per_class, seed)
    if overlap is None and dataset.is_test.any():
        return _whole(dataset, np.flatnonzero(dataset.is_test))
    split = overlap_partition(
        dataset.labels,
        share,
        validation_per_class,
        seed,
        groups=dataset.groups,
        class_names=dataset.classes,
    )
    return _whole(dataset, split.validation) if overlap is None else split


def _whole(dataset: Dataset, validation: np.ndarray) -> Split:
    train = np.flatnonzero(~np.isin(dataset.groups, dataset.groups[validation]))
    return Split.from_parts([train[:0]] * len(dataset.classes), train, validation)


def augmented_partition(
    dataset: Dataset, per_class: int, overlap: float, validation_per_class: int | None, seed: int
) -> Split:
    """Deal out source images first, then fill each part with copies of its own sources only.

    Validation holds source images alone, and their copies go unused.
    """
    check_overlap(overlap)
    sources = np.flatnonzero(dataset.copy_number == 0)
    _, members, _ = shuffle_classes(dataset.labels[sources], dataset.groups[sources], seed)
    firsts = [_first_of_each_group(sources[rows], dataset.groups) for rows in members]
    if validation_per_class is None:
        validation_per_class = default_validation(min(map(len, firsts)))
    check_validation(validation_per_class)
    rests = [rows[validation_per_class:][:per_class] for rows in firsts]
    for name, rows, rest in zip(dataset.classes, firsts, rests, strict=True):
        if len(rest) < FEWEST_TRAINING:
            raise class_too_small(name, len(rows), len(rest), validation_per_class)

    def cut(label: int, given: int) -> tuple[np.ndarray, np.ndarray]:
        # Sources are dealt in proportion, except that each part needs enough to fill it.
        rest, kept = rests[label], per_class - given
        versions = 1 + dataset.copy_number[dataset.labels == label].max()
        at = round(len(rest) * given / per_class)
        at = max(min(at, len(rest) - ceil(kept / versions)), ceil(given / versions))
        return _fill(dataset, label, rest[:at], given), _fill(dataset, label, rest[at:], kept)

    validation = np.concatenate([rows[:validation_per_class] for rows in firsts])
    return share_out(cut, len(firsts), per_class, overlap, validation, seed)


def _first_of_each_group(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return rows[np.sort(np.unique(groups[rows], return_index=True)[1])]


def _fill(dataset: Dataset, label: int, sources: np.ndarray, count: int) -> np.ndarray:
    """`count` rows: the sources, then the first copy of each, then the second, and so on."""
    related = np.isin(dataset.groups, dataset.groups[sources]) & (dataset.labels == label)
    copies = np.flatnonzero(related & (dataset.copy_number > 0))
    rows = np.concatenate([sources, copies[np.argsort(dataset.copy_number[copies], kind="stable")]])
    if len(rows) < count:
        raise IsolectError(
            f"Class {dataset.classes[label]!r} keeps too few source images to be augmented to "
            f"{dataset.augment_to}. Lower validation_per_class."
        )
    return rows[:count]
