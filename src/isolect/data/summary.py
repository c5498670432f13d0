"""What a study will make of a dataset, in words."""

from collections.abc import Iterable

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.experiment import split_dataset

_MOST_NAMED = 10


def describe(
    dataset: Dataset,
    validation_per_class: int | None = None,
    seed: int = 0,
    overlaps: Iterable[float] = (),
) -> list[str]:
    """Lines to print before training. Raises as partitioning at these `overlaps` would."""
    split = split_dataset(dataset, 0.0, validation_per_class, seed)
    classes = len(dataset.classes)
    is_source = dataset.copy_number == 0
    is_unused = is_source.copy()
    is_unused[np.concatenate([split.validation, *split.train])] = False
    total, unused = int(is_source.sum()), np.bincount(dataset.labels[is_unused], minlength=classes)

    lines = [
        f"{total:,} {_kind(dataset.samples.shape[1:])} in {classes} classes, one agent each.",
        f"Classes: {', '.join(map(repr, dataset.classes))}.",
        *dataset.notes,
        f"Each class gives {len(split.train[0]):,} samples to training and "
        f"{len(split.validation) // classes:,} to validation.",
    ]
    if repeats := total - len(np.unique(dataset.groups)):
        lines.append(f"Samples that repeat another (or its person), and stay with it: {repeats:,}.")
    if unused.any():
        most_first = [k for k in np.argsort(-unused, kind="stable") if unused[k]]
        named = [f"{unused[k]:,} of {dataset.classes[k]!r}" for k in most_first[:_MOST_NAMED]]
        if rest := most_first[_MOST_NAMED:]:
            named.append(f"{unused[rest].sum():,} of other classes")
        why = "make classes equal" + (" and keep repeats together" if repeats else "")
        lines.append(
            f"Left out to {why}: {unused.sum():,} of {total:,} samples "
            f"({unused.sum() / total:.1%}): {', '.join(named)}."
        )
    for overlap in overlaps:
        reached = split_dataset(dataset, overlap, validation_per_class, seed).overlap_reached
        if abs(reached - overlap) >= 0.005:
            lines.append(f"In whole samples, overlap {overlap:g} comes to {reached:.3f}.")
    return lines


def _kind(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"rows of {shape[0]:,} numbers"
    return f"{'grey' if shape[2] == 1 else 'colour'} images of {shape[0]} x {shape[1]}"
