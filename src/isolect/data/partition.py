"""Eq. 4: each agent gets one class of its own, plus a pool that all agents share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from isolect.data.dataset import Dataset
from isolect.errors import IsolectError

MOST_VALIDATION = 50  # per class, by default
FEWEST_TRAINING = 2  # per class: one to share and one to keep
NEAR_ENOUGH = 0.1, 0.02  # how far an equal pool may miss the overlap: as a share of it, and at most
TOO_FAR = 1 / 3  # of the overlap: the most by which rounding moves a pool of one sample or more


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted positions in the data. `train` has one array per sorted class, pool included."""

    train: list[np.ndarray]
    validation: np.ndarray
    shared: np.ndarray
    overlap_reached: float  # the pool's share of an agent's data; rounding moves it from p

    @classmethod
    def from_parts(
        cls, private: Sequence[np.ndarray], shared: np.ndarray, validation: np.ndarray
    ) -> Split:
        train = [np.sort(np.concatenate([own, shared])) for own in private]
        reached = len(shared) * len(train) / sum(map(len, train))
        return cls(train, np.sort(validation), np.sort(shared), reached)


def overlap_partition(
    labels: ArrayLike,
    overlap: float,
    validation_per_class: int | None = None,
    seed: int = 0,
    *,
    groups: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
) -> Split:
    """Give each class to one agent, so that the share `overlap` of its data is common to all.

    Classes are cut to the smallest. The validation samples depend on `seed` but not on `overlap`;
    by default they are a fifth of the smallest class, and at most 50 per class.

    Each class gives equally many samples to the pool, unless that misses the overlap; then some
    give one more. An overlap that the classes are too small to come near is refused.

    Samples with equal `groups` (duplicates, or one patient's images) never end up in different
    parts. A group with several labels goes to its commonest, and its other members are left out.
    `class_names`, one per sorted class, only make messages readable.
    """
    names, members, groups = _shuffle_classes(labels, groups, seed)
    if class_names is not None:
        names = [str(name) for name in class_names]
    if len(names) != len(members):
        raise IsolectError(f"The labels hold {len(members)} classes. Give as many class_names.")
    validation, remaining = _hold_out(names, members, groups, validation_per_class)
    per_class = min(map(len, remaining))
    kept = [_take_exactly(rest, groups, per_class) for rest in remaining]

    def cut(label: int, quota: int) -> tuple[np.ndarray, np.ndarray]:
        pooled = _fit_groups(groups[kept[label]], quota)
        return kept[label][pooled], kept[label][~pooled]

    return _share_out(cut, len(names), per_class, overlap, validation, seed)


def augmented_partition(
    dataset: Dataset, per_class: int, overlap: float, validation_per_class: int | None, seed: int
) -> Split:
    """Eq. 4 for classes that are filled up with augmented copies instead of cut to the smallest.

    Source images are dealt out first, and each training part is filled with copies of its own.
    """
    groups, sources = dataset.groups, np.flatnonzero(dataset.copy_number == 0)
    members = [
        sources[r] for r in _shuffle_classes(dataset.labels[sources], groups[sources], seed)[1]
    ]
    firsts = [rows[np.sort(np.unique(groups[rows], return_index=True)[1])] for rows in members]
    validation, rests = _hold_out(dataset.classes, firsts, groups, validation_per_class)

    def cut(label: int, given: int) -> tuple[np.ndarray, np.ndarray]:
        # Sources are dealt in proportion, except that each part needs enough to fill it.
        rest, kept = rests[label][:per_class], per_class - given
        versions = 1 + dataset.copy_number[dataset.labels == label].max()
        at = round(len(rest) * given / per_class)
        at = max(min(at, len(rest) - ceil(kept / versions)), ceil(given / versions))
        return _fill(dataset, label, rest[:at], given), _fill(dataset, label, rest[at:], kept)

    return _share_out(cut, len(firsts), per_class, overlap, validation, seed)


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


def _hold_out(
    names: Sequence[str], members: list[np.ndarray], groups: np.ndarray, count: int | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The validation rows, `count` a class, and each class's rows that are unrelated to them."""
    if count is None:
        count = max(1, min(MOST_VALIDATION, min(map(len, members)) // 5))
    if not (isinstance(count, Integral) and count >= 1):
        raise IsolectError(f"validation_per_class={count!r}: use a whole number, 1 or more.")
    held = np.concatenate([_take_exactly(rows, groups, count) for rows in members])
    rests = [rows[~np.isin(groups[rows], groups[held])] for rows in members]
    for name, rows, rest in zip(names, members, rests, strict=True):
        if len(rest) < FEWEST_TRAINING:
            raise IsolectError(
                f"Class {name!r} is too small: of its {len(rows)} usable samples, {len(rest)} "
                f"remain for training once {count} and their duplicates are set aside for "
                "validation. Add samples to it, remove the class, or lower validation_per_class."
            )
    return held, rests


def _share_out(
    cut: Callable[[int, int], tuple[np.ndarray, np.ndarray]],
    classes: int,
    per_class: int,
    overlap: float,
    validation: np.ndarray,
    seed: int,
) -> Split:
    """Fill the pool. `cut(label, quota)` gives up to `quota` rows of a class, and the rest."""
    if not (isinstance(overlap, Real) and 0 <= overlap <= 1):
        raise IsolectError(f"overlap={overlap!r} is not a share. Use a number from 0 to 1.")

    def join(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[Split, float]:
        shared, private = zip(*parts, strict=True)
        split = Split.from_parts(private, np.concatenate(shared), validation)
        return split, abs(split.overlap_reached - overlap)

    # Eq. 4: s = pP / (m - p(m - 1)), so that the pool ms is the share p of P + (m - 1)s.
    exact = overlap * per_class / (classes - overlap * (classes - 1))
    split, miss = join([cut(label, round(exact)) for label in range(classes)])
    if miss <= min(NEAR_ENOUGH[0] * overlap, NEAR_ENOUGH[1]):
        return split

    # Round the whole pool instead. What one class cannot give in whole groups falls to the next.
    parts, wanted = {}, round(exact * classes)
    for done, label in enumerate(np.random.default_rng([seed, 1]).permutation(classes)):
        parts[label] = cut(label, min(-(-wanted // (classes - done)), per_class))
        wanted -= len(parts[label][0])
    uneven = join([parts[label] for label in range(classes)])
    split, miss = min((split, miss), uneven, key=lambda found: found[1])
    if miss > TOO_FAR * overlap:
        raise IsolectError(
            f"overlap={overlap:g} cannot be reached with {per_class:,} training samples a class: "
            f"the nearest pool gives {split.overlap_reached:.2g}. Use a larger overlap, or add "
            "distinct samples to the smallest class."
        )
    return split


def _shuffle_classes(
    labels: ArrayLike, groups: ArrayLike | None, seed: int
) -> tuple[list[str], list[np.ndarray], np.ndarray]:
    """Class names, each class's rows in random order of groups, and every row's group number."""
    values, numbers = _number(labels, "labels")
    names = [str(value) for value in values]
    if len(names) < 2:
        raise IsolectError(
            f"The labels hold only the classes {names}, and each agent needs a class of its own. "
            "Use data with two classes or more."
        )
    group_of = np.arange(len(numbers)) if groups is None else _number(groups, "groups")[1]
    if len(group_of) != len(numbers):
        raise IsolectError(
            f"There are {len(numbers)} labels but {len(group_of)} groups. Give one per sample."
        )
    if not (isinstance(seed, Integral) and seed >= 0):
        raise IsolectError(f"seed={seed!r} cannot be used. Use a whole number, 0 or more.")

    # A group belongs to its commonest class, and on a tie to the rarer, which needs it more.
    pairs, votes = np.unique(group_of * len(names) + numbers, return_counts=True)
    group, label = np.divmod(pairs, len(names))
    ranked = np.lexsort((np.bincount(numbers)[label], -votes, group))
    owner = label[ranked][np.unique(group[ranked], return_index=True)[1]]

    place = np.random.default_rng(seed).permutation(len(owner))
    rows = np.argsort(place[group_of], kind="stable")
    rows = rows[owner[group_of[rows]] == numbers[rows]]
    return names, [rows[numbers[rows] == k] for k in range(len(names))], group_of


def _number(given: ArrayLike, what: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each sample's position among them."""
    values = np.asarray(given)
    if values.ndim != 1:
        raise IsolectError(f"{what} has shape {values.shape}. Give one value per sample.")
    try:
        distinct, numbers = np.unique(values, return_inverse=True)
        missing = np.flatnonzero(values != values)
    except TypeError as error:
        raise IsolectError(
            f"{what} cannot be sorted ({error}). Fill in missing values, and use one type for all."
        ) from error
    if len(missing):
        raise IsolectError(f"{what}[{missing[0]}] is missing. Fill it in or remove that sample.")
    return distinct, numbers


def _fit_groups(groups: np.ndarray, quota: int) -> np.ndarray:
    """Mark whole groups, which lie in runs, in order and as long as they fit into `quota` rows."""
    sizes = np.diff(np.flatnonzero(np.diff(groups, prepend=-1, append=-1)))
    taken = np.cumsum(sizes) <= quota
    room = quota - sizes[taken].sum()
    while len(fitting := np.flatnonzero(~taken & (sizes <= room))):
        taken[fitting[0]] = True
        room -= sizes[fitting[0]]
    return np.repeat(taken, sizes)


def _take_exactly(rows: np.ndarray, groups: np.ndarray, quota: int) -> np.ndarray:
    """`quota` rows in whole groups, topped up with part of one more group if none fits."""
    taken = _fit_groups(groups[rows], quota)
    taken[np.flatnonzero(~taken)[: quota - taken.sum()]] = True
    return rows[taken]
