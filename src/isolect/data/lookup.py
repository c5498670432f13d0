"""What a planner knows of a dataset, and how the fetch step will get it. Imports no NumPy."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isolect.data.files import fingerprint, open_unpacked
from isolect.data.registry import DATASETS
from isolect.errors import IsolectError
from isolect.storage import PathLike

if TYPE_CHECKING:
    from isolect.data.dataset import Dataset

BUNDLED = Path(__file__).parent / "bundled"
_PAPER_SIZES = {"latent_dim": 64, "codebook_size": 512, "batch_size": 256}


@dataclass(frozen=True)
class DatasetInfo:
    reader: str  # "module:function", which takes (path, **options) and returns a Dataset
    title: str
    classes: int | None  # one agent each; None until a user's own data is read
    options: Mapping[str, Any] = field(default_factory=dict)  # with `sha256`, the content is pinned
    files: str = "its files"  # what a local folder holds
    download: Mapping[str, Any] = field(default_factory=dict)  # `with` a function; its keywords
    bundled: Mapping[str, Any] = field(default_factory=dict)  # the fields of a copy in the package
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # a telltale folder -> a note
    note: str = ""  # what figures must say about the data
    paper: Mapping[str, int] = field(default_factory=dict)  # sizes that differ from MNIST's
    side: int = 0  # of its images, if they are large
    all_overlaps: bool = False  # cheap enough for the paper's ten overlaps at laptop scale

    def sizes(self, scale: str) -> dict[str, int]:
        """The training settings in which this dataset departs from the scale's."""
        if scale == "paper":
            return {**_PAPER_SIZES, **self.paper}
        return {"batch_size": 16} if self.side >= 64 else {}


@dataclass(frozen=True)
class Source:
    """The arguments of `isolect.data.fetch:fetch_dataset`, sorted as a job needs them."""

    info: DatasetInfo
    params: dict[str, Any]  # all that can change a number
    unkeyed: dict[str, Any]  # this machine's paths, and addresses of pinned content
    code: tuple[str, ...]


def source(
    name: str, scale: str, path: PathLike | None = None, folder: PathLike | None = None
) -> Source:
    """A named dataset, from the first there is of `path`, a bundled copy (below paper scale),
    `folder`/name, ISOLECT_DATA/name and a download."""
    if name not in DATASETS:
        raise IsolectError(
            f"Unknown dataset {name!r}. Use one of {', '.join(DATASETS)}, "
            "or give the path of your own data."
        )
    info = DatasetInfo(**DATASETS[name])
    is_pinned = "sha256" in info.options
    if path is None and info.bundled and scale != "paper":
        info, path = replace(info, **info.bundled), BUNDLED
    if path is None and (folder := folder or os.environ.get("ISOLECT_DATA")):
        path = Path(folder, name)
    if path is None:
        if not info.download:
            raise IsolectError(f"{name} has no download. Give its path, or set ISOLECT_DATA.")
        download = dict(info.download)
        return _source(info, None if is_pinned else download, {"name": name, "download": download})
    local = Path(path).expanduser().absolute()
    absent = (
        f"{local} does not exist. Put {info.files} in it, or name no path and unset ISOLECT_DATA "
        "to download them."
    )
    if is_pinned:  # plans can be made before the files are there
        return _source(info, None, {"path": str(local), "absent": absent})
    if not local.exists():
        raise IsolectError(absent)
    info = replace(info, note=_stand_in(info, local) or "local copy")
    return _source(info, fingerprint(local), {"path": str(local)})


def own_source(
    path: PathLike,
    *,
    label: str | None = None,
    size: int | None = None,
    parties: int | None = None,
    title: str = "Own data",
) -> Source:
    """A user's own data, as `isolect.read_dataset` reads it."""
    local = Path(path).expanduser().absolute()
    info = DatasetInfo(
        "isolect.data.own.reader:read_dataset",
        title,
        classes=parties,
        options={"label": label, "size": size, "parties": parties},
        note="random parties, not the paper's protocol" if parties else "",
        paper={"batch_size": 64},
        side=size or 0,
    )
    return _source(info, fingerprint(local), {"path": str(local)})


def _source(info: DatasetInfo, content: object, origin: dict[str, Any]) -> Source:
    params = {"reader": info.reader, "options": dict(info.options), "fingerprint": content}
    return Source(info, params, {"origin": origin}, (info.reader.partition(":")[0],))


def _stand_in(info: DatasetInfo, path: Path) -> str | None:
    if not info.stand_ins:
        return None
    with open_unpacked(path) as files:
        parts = {part for name in files for part in name.split("/")}
    return next((note for folder, note in info.stand_ins.items() if folder in parts), None)


def load_dataset(name: str, scale: str = "laptop", path: PathLike | None = None) -> "Dataset":
    """One of the project's datasets, from `path`, ISOLECT_DATA or a download.

    Below `paper` scale, "mnist" is the bundled copy of its 10,000 test images. Augmented
    copies are left out, since a partition by labels would put some of them into validation.
    """
    from isolect.data.fetch import read_source

    if scale not in ("smoke", "laptop", "paper"):
        raise IsolectError(f"Unknown scale {scale!r}. Use smoke, laptop or paper.")
    found = source(name, scale, path)
    dataset = read_source(**found.params, **found.unkeyed)
    if not dataset.augment_to:
        return dataset
    return replace(dataset.select(dataset.copy_number == 0), augment_to=None)
