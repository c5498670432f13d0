"""Downloading one file: mirrors, retries, checks, progress, and never a partial file."""

import hashlib
import time
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import requests
from filelock import FileLock
from tqdm import tqdm

from isolect.errors import IsolectError
from isolect.storage import atomic_path

PAUSES = (0, 2, 8)  # seconds before each round through the mirrors
TIMEOUT = (10, 60)  # seconds to connect, and to wait for more bytes
_CHUNK = 1 << 18
_PASSING = (408, 429)  # refusals that may not be repeated


@dataclass(frozen=True)
class Remote:
    name: str
    urls: Sequence[str]
    checksum: str | None = None  # "algorithm:hex", where one is published
    check: Callable[[Path], object] | None = None  # raises ValueError on the wrong content


def retrieve(remote: Remote, folder: Path) -> Path:
    """Return `folder / remote.name`, downloading it unless a sound copy is there."""
    target = folder / remote.name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for stray in folder.glob(f"{remote.name}.*.tmp"):  # left by a killed download
            stray.unlink()
        faults = {}
        if target.exists():
            try:
                _verify(remote, target)
                return target
            except ValueError as error:
                faults[str(target)] = str(error)
        worth_trying = list(remote.urls)
        for pause in PAUSES:
            time.sleep(pause if worth_trying else 0)
            for url in list(worth_trying):
                try:
                    _transfer(url, remote, target)
                    return target
                except (requests.RequestException, ValueError) as error:
                    faults[url], may_pass = _diagnose(error)
                    if not may_pass:
                        worth_trying.remove(url)
    tried = "".join(f"  {url}: {fault}\n" for url, fault in faults.items())
    raise IsolectError(
        f"Cannot download {remote.name}:\n{tried}Get the file another way and save it as {target}, "
        f"or as {folder.name}/{remote.name} in a folder that ISOLECT_DATA names."
    )


def check_zip(path: Path) -> list[str]:
    """The names in a zip, all of whose members must match their CRC."""
    try:
        with zipfile.ZipFile(path) as archive:
            if (broken := archive.testzip()) is not None:
                raise ValueError(f"its member {broken} is damaged")
            return archive.namelist()
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"not a whole zip ({error})") from error


def _transfer(url: str, remote: Remote, target: Path) -> None:
    # Without compression in transit, the length that the host states is the file's.
    headers = {"Accept-Encoding": "identity"}
    with (
        requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response,
        atomic_path(target) as temporary,
    ):
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0)) or None
        with (
            temporary.open("wb") as file,
            tqdm(desc=remote.name, total=size, unit="B", unit_scale=True) as progress,
        ):
            for chunk in response.iter_content(_CHUNK):
                progress.update(file.write(chunk))
        _verify(remote, temporary)
        # Hugging Face states a large file's SHA-256 when it redirects to it.
        for step in response.history:
            if len(stated := step.headers.get("X-Linked-Etag", "").strip('"')) == 64:
                _compare(temporary, f"sha256:{stated}")


def _verify(remote: Remote, path: Path) -> None:
    with path.open("rb") as file:
        if file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise ValueError("a web page came in place of the file")
    if remote.checksum:
        _compare(path, remote.checksum)
    if remote.check:
        remote.check(path)


def _compare(path: Path, checksum: str) -> None:
    algorithm, expected = checksum.split(":")
    with path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()
    if found != expected:
        raise ValueError(f"wrong checksum ({algorithm} {found}, not {expected})")


def _diagnose(error: Exception) -> tuple[str, bool]:
    """What went wrong, and whether asking again could help."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"HTTP {status}", status >= 500 or status in _PASSING
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "no connection", True
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut off", True
    return str(error), False
