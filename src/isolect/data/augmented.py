"""Eq. 4 for classes that are filled up with augmented copies instead of cut to the smallest."""

from math import ceil

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.partition import (
    FEWEST_TRAINING,
    Split,
    check_overlap,
    check_validation,
    class_too_small,
    default_validation,
    shared_per_class,
    shuffle_classes,
)
from isolect.errors import IsolectError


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
    given = shared_per_class(per_class, len(firsts), overlap)

    private, shared = [], []
    for label, rows in enumerate(firsts):
        rest = rows[validation_per_class:][:per_class]
        if len(rest) < FEWEST_TRAINING:
            name = dataset.classes[label]
            raise class_too_small(name, len(rows), len(rest), validation_per_class)
        # Sources are dealt in proportion, except that each part needs enough to fill it.
        versions = 1 + dataset.copy_number[dataset.labels == label].max()
        to_share, to_keep = ceil(given / versions), ceil((per_class - given) / versions)
        cut = round(len(rest) * given / per_class)
        cut = max(min(cut, len(rest) - to_keep), to_share)
        shared.append(_fill(dataset, label, rest[:cut], given))
        private.append(_fill(dataset, label, rest[cut:], per_class - given))
    validation = np.concatenate([rows[:validation_per_class] for rows in firsts])
    return Split.from_parts(private, np.concatenate(shared), validation)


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
