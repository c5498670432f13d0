"""One way in for all of a user's own data."""

import io
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import IO

from isolect.data.dataset import Dataset
from isolect.data.files import Files, open_files
from isolect.data.own.arrays import read_npz
from isolect.data.own.folders import MEDIA, read_folders
from isolect.data.own.labels import Request, deal_to_parties, listed, printable
from isolect.data.own.limits import DEFAULT_SIZE, MOST_CLASSES, SIZES
from isolect.errors import IsolectError
from isolect.storage import PathLike

_PARQUET = (".parquet", ".pq")
_DELIMITED = (".csv", ".tsv")

Openers = Mapping[str, Callable[[], IO[bytes]]]


def read_dataset(
    path: PathLike,
    *,
    label: str | None = None,
    size: int | None = None,
    parties: int | None = None,
    seed: int = 0,
) -> Dataset:
    """Read images, recordings or rows of numbers.

    `path` is a folder or zip with a sub-folder per class, a .npz with `images` and `labels`, a CSV
    or Parquet table, or Hugging Face Parquet (a file, or a folder of shards).

    `label` names the column of classes ("label" by default) or, among nested folders, any one
    class. Images are scaled down until their longer side is at most `size`, 32 by default.
    With `parties`, no labels are needed or used: the samples are dealt to that many classes at
    random, as `seed` decides. `Dataset.notes` says what reading changed.
    """
    path, size = Path(path).expanduser().absolute(), DEFAULT_SIZE if size is None else size
    if size not in SIZES:
        raise IsolectError(f"size={size!r} is out of range. Use {SIZES[0]} to {SIZES[-1]} pixels.")
    if parties is not None and parties not in range(2, MOST_CLASSES + 1):
        raise IsolectError(f"parties={parties!r} is out of range. Use 2 to {MOST_CLASSES}.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise IsolectError(f"seed={seed!r} cannot be used. Use a whole number, 0 or more.")
    if not path.exists():
        raise IsolectError(f"{path} does not exist. Check the path.")
    dataset = _read(path, Request(None if label is None else str(label), int(size), not parties))
    # Notes are stored with the samples, whose bytes must not depend on where the data lies.
    notes = (note.replace(f" in {path}", "").replace(f" of {path}", "") for note in dataset.notes)
    dataset = replace(dataset, notes=tuple(map(printable, notes)))
    return deal_to_parties(dataset, int(parties), seed, path) if parties else dataset


def _read(path: Path, request: Request) -> Dataset:
    if not (path.is_dir() or path.suffix.lower() == ".zip"):
        try:
            return _read_whole({str(path): lambda: path.open("rb")}, path, path.suffix, request)
        except OSError as error:
            raise IsolectError(
                f"Cannot read {path} ({error.strerror}). Make it readable."
            ) from error
    with open_files(path) as files:
        if not (tables := _tables_among(path, files)):
            return read_folders(path, files, request)
        openers = {f"{name} in {path}": partial(_buffer, files[name]) for name in tables}
        dataset = _read_whole(openers, path, Path(tables[0]).suffix, request)
        others = [name for name in files if name not in tables]
        notes = [f"Files passed over: {listed(others)}."] if others else []
        return replace(dataset, notes=(*dataset.notes, *notes))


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


def _read_whole(openers: Openers, path: Path, suffix: str, request: Request) -> Dataset:
    suffix = suffix.lower()
    name, opener = next(iter(openers.items()))
    # pandas and Arrow are slow to import, and folders of images need neither.
    if suffix in _PARQUET:
        from isolect.data.own.parquet import read_parquet

        return read_parquet(openers, str(path), request)
    if suffix in (*_DELIMITED, ".txt"):
        from isolect.data.own.delimited import read_delimited

        with opener() as file:
            return read_delimited(file, name, request)
    if suffix == ".npz":
        with opener() as file:
            return read_npz(file, name, request)
    raise IsolectError(
        f"{path} is of a kind that is not read. Give a folder or .zip with a sub-folder per "
        "class, a .npz, or a table saved as .csv or .parquet."
    )
