"""The project's datasets by name, for library users."""

from dataclasses import replace

from isolect.data.dataset import Dataset
from isolect.data.fetch import read_source
from isolect.data.registry import source
from isolect.storage import PathLike


def load_dataset(name: str, scale: str = "laptop", path: PathLike | None = None) -> Dataset:
    """One of the project's datasets, from `path`, ISOLECT_DATA or a download.

    Below `paper` scale, "mnist" is the bundled copy of its 10,000 test images. Augmented
    copies are left out, since a partition by labels would put some of them into validation.
    """
    found = source(name, scale, path)
    dataset = read_source(**found.params, **found.unkeyed)
    if not dataset.augment_to:
        return dataset
    originals = dataset.copy_number == 0
    arrays = ("samples", "labels", "groups", "is_test", "copy_number")
    return replace(dataset, augment_to=None, **{n: getattr(dataset, n)[originals] for n in arrays})
