"""The visible files of a folder or a zip, and digests of their content. Imports no NumPy."""

import gzip
import hashlib
import io
import json
import os
import tarfile
import time
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from isolect.errors import IsolectError
from isolect.storage import atomic_path, sha256

_CLUTTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir"}
_UTF8_NAME = 0x800  # a zip member's flag
# File systems round their clocks, so a file this young could change again unnoticed.
SETTLED_AFTER_NS = 2 * 10**9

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


def visible_files(folder: Path) -> list[str]:
    return [name for name in _walk(folder) if not name.endswith("/")]


def visible_folders(path: Path) -> list[str]:
    """The folders that a folder or zip lists, empty ones too, each with a closing slash."""
    if path.is_dir():
        names = list(_walk(path))
    else:
        with zipfile.ZipFile(path) as archive:
            names = [_member_name(member) for member in archive.infolist()]
    folders = (n for n in names if n.endswith("/") and all(map(_is_visible, n.split("/"))))
    return sorted(unicodedata.normalize("NFC", name) for name in folders)


def _walk(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    if (real := folder.resolve()) in above:
        raise IsolectError(f"{folder} links to a folder that contains it. Remove the link.")
    try:
        with os.scandir(folder) as scan:
            entries = [(entry.name, entry.is_dir()) for entry in scan if _is_visible(entry.name)]
    except OSError as error:
        raise IsolectError(f"Cannot list {folder} ({error.strerror}). Make it readable.") from error
    for name, is_folder in entries:
        if is_folder:
            yield f"{prefix}{name}/"
            yield from _walk(folder / name, f"{prefix}{name}/", (*above, real))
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
    """As `open_files`, with the zips in a folder read as if they had been unpacked there.

    Any other file is listed alone.
    """
    if path.is_file() and path.suffix.lower() != ".zip":
        yield {path.name: partial(_read_file, path.parent, path.name)}
        return
    with ExitStack() as stack:
        files = stack.enter_context(open_files(path))
        if path.is_dir():
            for name in [name for name in files if name.lower().endswith(".zip")]:
                files = stack.enter_context(open_files(path / name)) | files
        yield dict(sorted(files.items()))


def by_basename(files: Files) -> Files:
    return {name.rpartition("/")[2]: read for name, read in files.items()}


def verified(content: bytes, pin: str, where: object) -> bytes:
    if (found := hashlib.sha256(content).hexdigest()) != pin:
        raise IsolectError(
            f"{where} is not the published data: its content has SHA-256 {found}, not {pin}. "
            "Replace it with a fresh copy."
        )
    return content


def read_pinned(path: Path, sha256: Mapping[str, str]) -> dict[str, bytes]:
    """The named files, checked, from below `path`: plain, gzipped, or in a zip or .tar.gz."""
    found: dict[str, bytes] = {}
    with open_unpacked(path) as listing:
        # Shorter names first, so that an archive is opened only if it is needed.
        for name, read in sorted(by_basename(listing).items(), key=lambda item: len(item[0])):
            try:
                if (plain := name.removesuffix(".gz")) in sha256.keys() - found:
                    found[plain] = read() if name == plain else gzip.decompress(read())
                elif name.endswith(".tar.gz") and len(found) < len(sha256):
                    with tarfile.open(fileobj=io.BytesIO(read())) as archive:
                        for member in archive:
                            plain = Path(member.name).name
                            if plain in sha256 and (file := archive.extractfile(member)):
                                found[plain] = file.read()
            except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
                raise IsolectError(
                    f"Cannot read {name} ({error}). Put a fresh copy of it in {path}."
                ) from error
    if absent := [name for name in sha256 if name not in found]:
        raise IsolectError(f"{path} has no {absent[0]}. Put it there, packed or not.")
    return {name: verified(found[name], pin, f"{name} in {path}") for name, pin in sha256.items()}


def cache_folder() -> Path:
    usual = os.path.expanduser("~/.cache")  # noqa: PTH111 (pathlib's raises where there is no home)
    return Path(os.environ.get("XDG_CACHE_HOME") or usual, "isolect")


def fingerprint(path: Path) -> str:
    """SHA-256 of a file, or of the names and contents of a folder's visible files.

    Like git's index, a note in the cache spares reading the data again while every file keeps its
    size, inode and times. Those include the change time, which programs cannot set back.
    """
    try:
        states = _states(path)
        state = hashlib.sha256(json.dumps(states).encode()).hexdigest()
        note = cache_folder() / "fingerprints" / state
        with suppress(OSError):
            if len(known := note.read_text()) == len(state):
                return known
        settled = time.time_ns() - SETTLED_AFTER_NS
        digest = _folder_digest(path) if path.is_dir() else sha256(path)
    except OSError as error:
        raise IsolectError(
            f"Cannot read {error.filename or path} ({error.strerror}). Check the path."
        ) from error
    # On Windows, st_ctime is the time of creation.
    if os.name == "posix" and all(changed < settled for *_, changed in states):
        with suppress(OSError), atomic_path(note) as temporary:
            temporary.write_text(digest)
    return digest


def _states(path: Path) -> list[tuple[str, int, int, int, int]]:
    names = [f"{path}/{name}" for name in visible_files(path)] if path.is_dir() else [str(path)]
    stats = ((name, os.stat(name)) for name in sorted(names))  # noqa: PTH116 (twice as fast)
    return [(name, s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]


def _folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    with open_files(folder) as files:
        for name, read in files.items():
            digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(read()).digest())
    return digest.hexdigest()
