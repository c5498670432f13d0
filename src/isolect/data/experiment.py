"""A stored dataset's partitions: making, storing and loading them."""

from pathlib import Path

import numpy as np

from isolect.data.dataset import Dataset, load_index, open_dataset
from isolect.data.partition import Split, augmented_partition, overlap_partition
from isolect.data.scaling import scale_columns
from isolect.storage import PathLike, read_arrays, write_arrays


def load_experiment(dataset: PathLike, partition: PathLike) -> tuple[np.ndarray, Split]:
    """The samples that the split indexes: uint8 (n, H, W, C), or scaled float32 (n, features)."""
    samples = open_dataset(dataset).samples
    arrays = {k: v.astype(np.int64) for k, v in read_arrays(partition, "partition")[0].items()}
    private = np.split(arrays["private"], np.cumsum(arrays["private_sizes"])[:-1])
    split = Split.from_parts(private, arrays["shared"], arrays["validation"])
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
