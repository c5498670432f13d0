"""A stored dataset and one of its partitions, ready for agents."""

import numpy as np

from isolect.data.dataset import load_dataset
from isolect.data.partition import Split
from isolect.data.scaling import scale_table
from isolect.data.split import load_split
from isolect.storage import PathLike


def load_experiment(dataset: PathLike, partition: PathLike) -> tuple[np.ndarray, Split]:
    """The samples that the split indexes: uint8 (n, H, W, C), or scaled float32 (n, features)."""
    samples, split = load_dataset(dataset).samples, load_split(partition)
    return (scale_table(samples, split) if samples.ndim == 2 else samples), split
