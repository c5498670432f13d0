"""One way in for all of a user's own data."""

import io
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from isolect.data.dataset import Dataset
from isolect.data.files import Files, open_files
from isolect.data.own.arrays import read_npz
from isolect.data.own.folders import MEDIA, read_folders
from isolect.data.own.labels import listed
from isolect.data.own.limits import DEFAULT_SIZE, SIZES
from isolect.errors import IsolectError
from isolect.storage import PathLike

_PARQUET = (".parquet", ".pq")
_DELIMITED = (".csv", ".tsv")

Openers = Mapping[str, Callable[[], IO[bytes]]]


def read_dataset(path: PathLike, *, label: str | None = None, size: int | None = None) -> Dataset:
    """Read labelled images, recordings or rows of numbers.

    `path` is a folder or zip with a sub-folder per class, a .npz with `images` and `labels`, a CSV
    or Parquet table, or Hugging Face Parquet (a file, or a folder of shards).

    `label` names the column of classes; the default is "label". Images are scaled down until their
    longer side is at most `size`, 32 by default. `Dataset.notes` says what reading changed.
    """
    path, size = Path(path).expanduser(), DEFAULT_SIZE if size is None else size
    if size not in SIZES:
        raise IsolectError(f"size={size!r} is out of range. Use {SIZES[0]} to {SIZES[-1]} pixels.")
    if not (path.is_dir() or path.suffix.lower() == ".zip"):
        try:
            return _read_whole(
                {str(path): partial(path.open, "rb")}, path, path.suffix, label, size
            )
        except OSError as error:
            raise IsolectError(f"Cannot read {path} ({error.strerror}). Check the path.") from error
    with open_files(path) as files:
        if tables := _tables_among(path, files):
            openers = {f"{name} in {path}": partial(_buffer, files[name]) for name in tables}
            dataset = _read_whole(openers, path, Path(tables[0]).suffix, label, size)
            others = [name for name in files if name not in tables]
            notes = [f"Files passed over: {listed(others)}."] if others else []
            return replace(dataset, notes=(*dataset.notes, *notes))
        if label is not None:
            raise IsolectError(
                f"{path} takes its classes from the names of its sub-folders, so it has no "
                f"column {label!r}. Leave out --label (`label` in Python or config.yaml)."
            )
        return read_folders(path, files, int(size))


def _tables_among(path: Path, files: Files) -> list[str]:
    """Parquet shards, or one other table or .npz, unless there are images or recordings."""
    if any(name.lower().endswith(MEDIA) for name in files):
        return []
    if shards := [name for name in files if name.lower().endswith(_PARQUET)]:
        return shards
    tables = [name for name in files if name.lower().endswith((*_DELIMITED, ".npz"))]
    if len(tables) > 1:
        raise IsolectError(f"{path} holds several tables: {listed(tables)}. Name one of them.")
    return tables


def _buffer(content: Callable[[], bytes]) -> IO[bytes]:
    return io.BytesIO(content())


def _read_whole(
    openers: Openers, where: Path, suffix: str, label: str | None, size: int
) -> Dataset:
    suffix = suffix.lower()
    name, opener = next(iter(openers.items()))
    # pandas and Arrow are slow to import, and folders of images need neither.
    if suffix in _PARQUET:
        from isolect.data.own.parquet import read_parquet

        return read_parquet(openers, str(where), label, size)
    if suffix in (*_DELIMITED, ".txt"):
        from isolect.data.own.delimited import read_delimited

        with opener() as file:
            return read_delimited(file, name, label)
    if suffix == ".npz":
        with opener() as file:
            return read_npz(file, name, label, size)
    raise IsolectError(
        f"{where} is of a kind that is not read. Give a folder or .zip with a sub-folder per "
        "class, a .npz, or a table saved as .csv or .parquet."
    )
