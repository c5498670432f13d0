"""The visible files of a folder or a zip, behind one interface."""

import os
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from isolect.errors import IsolectError

_CLUTTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir"}
_UTF8_NAME = 0x800  # a zip member's flag

Files = dict[str, Callable[[], bytes]]  # "folder/name" -> its content, in sorted order


@contextmanager
def open_files(path: Path) -> Iterator[Files]:
    """List the files below a folder or in a zip, without what operating systems leave there."""
    if path.is_dir():
        yield _tidy({name: partial(_read_file, path, name) for name in visible_files(path)})
        return
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise IsolectError(
            f"Cannot open {path} as a zip ({error}). Replace it with a complete copy."
        ) from error
    with archive:
        members = {_member_name(member): member for member in archive.infolist()}
        yield _tidy(
            {
                name: partial(_read_member, archive, member)
                for name, member in members.items()
                if not name.endswith("/") and all(map(_is_visible, name.split("/")))
            }
        )


def _tidy(files: Files) -> Files:
    # macOS stores accents apart from their letters, and other systems do not.
    composed = {unicodedata.normalize("NFC", name): read for name, read in files.items()}
    if len(composed) < len(files):
        twin = next(n for n in files if composed[unicodedata.normalize("NFC", n)] is not files[n])
        raise IsolectError(f"Two files are called {twin!r}, with accents spelt apart. Rename one.")
    return {name: composed[name] for name in sorted(composed)}


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER


def visible_files(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    if (real := folder.resolve()) in above:
        raise IsolectError(f"{folder} links to a folder that contains it. Remove the link.")
    try:
        with os.scandir(folder) as scan:
            entries = [(entry.name, entry.is_dir()) for entry in scan if _is_visible(entry.name)]
    except OSError as error:
        raise IsolectError(f"Cannot list {folder} ({error.strerror}). Make it readable.") from error
    for name, is_folder in entries:
        if is_folder:
            yield from visible_files(folder / name, f"{prefix}{name}/", (*above, real))
        else:
            yield prefix + name


def _member_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:
        # macOS and Info-ZIP write UTF-8 without saying so, and zipfile then assumes cp437.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode("utf-8")
    return name.replace("\\", "/").removeprefix("./")


def _read_file(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise IsolectError(
            f"Cannot read {folder / name} ({error.strerror}). Make it readable or remove it."
        ) from error


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    try:
        return archive.read(member)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise IsolectError(
            f"Cannot read {member.filename} in {archive.filename} ({error}). "
            "Replace the zip, or unpack it and name the folder."
        ) from error


@contextmanager
def open_unpacked(path: Path) -> Iterator[Files]:
    """As `open_files`, with the zips in a folder read as if they had been unpacked there."""
    with ExitStack() as stack:
        files = stack.enter_context(open_files(path))
        if path.is_dir():
            for name in [name for name in files if name.lower().endswith(".zip")]:
                files = stack.enter_context(open_files(path / name)) | files
        yield dict(sorted(files.items()))


def by_basename(files: Files) -> Files:
    return {name.rpartition("/")[2]: read for name, read in files.items()}
