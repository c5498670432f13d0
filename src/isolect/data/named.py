"""The project's datasets by name, for library users."""

from isolect.data.dataset import Dataset
from isolect.data.fetch import read_source
from isolect.data.registry import source
from isolect.storage import PathLike


def load_dataset(name: str, scale: str = "laptop", path: PathLike | None = None) -> Dataset:
    """One of the project's datasets, from `path`, ISOLECT_DATA or a download.

    Below `paper` scale, "mnist" is the bundled copy of its 10,000 test images.
    """
    found = source(name, scale, path)
    return read_source(**found.params, **found.unkeyed)
