"""Ways to fill a folder with a dataset's files. Each also gets the reader's options."""

import hashlib
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from isolect.data.files import open_unpacked
from isolect.errors import IsolectError

# Waits as long as Retry-After says. Certificate and proxy faults ("other") never pass.
RETRY = Retry(
    4, connect=2, other=0, backoff_factor=2, status_forcelist=(408, 429, 500, 502, 503, 504)
)
TIMEOUT = (10, 60)  # seconds to connect, and to wait for more bytes
ATTEMPTS = 5  # at a transfer that is cut off

Options = Mapping[str, Any]


def from_mirrors(
    folder: Path, options: Options, mirrors: Sequence[str], checksums: Mapping[str, str | None]
) -> None:
    """`{}` in a mirror stands for a file's name. A checksum is a SHA-256, "md5:...", or None
    for a zip, which has its own."""
    for name, checksum in checksums.items():
        target, partial, faults = folder / name, folder / f".{name}", []
        if target.exists() and not _fault(target, checksum):
            continue
        with _downloading(name, folder):
            for url in (mirror.format(name) for mirror in mirrors):
                try:
                    _transfer(url, partial)
                    if not (fault := _fault(partial, checksum)):
                        partial.replace(target)
                        break
                except requests.RequestException as error:
                    fault = _root_cause(error)
                finally:
                    partial.unlink(missing_ok=True)
                faults.append(f"{url}: {fault}")
            else:
                raise IsolectError("; ".join(faults))


def from_hugging_face(
    folder: Path,
    options: Options,
    repository: str,
    revision: str,
    pattern: str,
    shards: int,
    until: str,
) -> None:
    """Take shards in order until the function `until(paths, **options)` is true."""
    from huggingface_hub import hf_hub_download

    names = [pattern.format(k) for k in range(shards)]
    for count, name in enumerate(names, start=1):
        if not (folder / name).exists():
            with _downloading(name, folder):
                hf_hub_download(
                    repository, name, repo_type="dataset", revision=revision, local_dir=folder
                )
        if resolve_name(until)([folder / name for name in names[:count]], **options):
            return


def from_kaggle(folder: Path, options: Options, handle: str, images: Mapping[str, int]) -> None:
    """Kaggle states no lasting checksum, so each sub-folder must hold its published `images`."""

    def count() -> dict[str, int]:
        with open_unpacked(folder) as files:
            return dict(Counter(Path(n).parent.name for n in files if n.lower().endswith(".png")))

    if not folder.exists() or count() != images:
        with _downloading(f"{handle.rpartition('/')[2]}.zip", folder):
            import kagglehub

            kagglehub.dataset_download(
                handle, output_dir=str(folder / "kaggle"), force_download=True
            )
            if count() != images:
                raise IsolectError(f"{folder} holds {count()} images, not {images}")


@contextmanager
def _downloading(name: str, folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            yield
    except Exception as error:  # each host's library has its own
        raise IsolectError(
            f"Cannot download {name} ({_root_cause(error)}). Get the file another way and save it "
            f"as {folder / name}, or as {folder.name}/{name} in a folder that ISOLECT_DATA names. "
            "XDG_CACHE_HOME moves the folder for downloads."
        ) from error


def _root_cause(error: BaseException) -> str:
    """Libraries wrap a refused certificate or proxy in advice to check the connection."""
    if error.__cause__:
        return _root_cause(error.__cause__)
    return str(error) if isinstance(error, IsolectError) else f"{type(error).__name__}: {error}"


def _transfer(url: str, path: Path) -> None:
    progress = tqdm(desc=path.name[1:], unit="B", unit_scale=True)
    with requests.Session() as session, path.open("wb") as file, progress:
        session.adapters.update(dict.fromkeys(session.adapters, HTTPAdapter(max_retries=RETRY)))
        for left in reversed(range(ATTEMPTS)):
            headers = {"Accept-Encoding": "identity", "Range": f"bytes={file.tell()}-"}
            with session.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
                response.raise_for_status()
                if response.status_code != requests.codes.partial_content:
                    file.truncate(file.seek(0))
                progress.reset(int(response.headers.get("Content-Length", 0)))
                try:
                    for chunk in response.iter_content(1 << 16):
                        progress.update(file.write(chunk))
                    return
                except requests.RequestException:  # cut off: ask for the rest
                    if not left:
                        raise


def _fault(path: Path, checksum: str | None) -> str | None:
    if checksum is None:
        return None if zipfile.is_zipfile(path) else "not a whole zip"
    algorithm, _, expected = checksum.rpartition(":")
    with path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm or "sha256").hexdigest()
    return None if found == expected else f"wrong checksum ({found}, not {expected})"
