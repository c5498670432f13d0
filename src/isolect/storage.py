"""Atomic, versioned files: arrays as safetensors, documents as JSON."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isolect.errors import IsolectError

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 2
# safetensors writes several metadata entries in random order, so all of ours share one.
METADATA_KEY = "isolect"

UNFINISHED = ".isolect.tmp"  # ends the name of a file that is being written

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block finishes."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{path.name}.{os.getpid()}{UNFINISHED}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def copy_file(source: PathLike, path: PathLike) -> None:
    with atomic_path(path) as temporary:
        shutil.copyfile(source, temporary)


def sha256(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
    """Add to `content` what a reader needs to recognise it."""
    return {**content, "kind": kind, "format_version": FORMAT_VERSION}


def check_stamp(path: PathLike, kind: str, stamped: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `stamp`, refusing other kinds of file and formats from the future."""
    content = dict(stamped)
    if content.pop("kind", None) != kind:
        raise IsolectError(f"{path} is not an isolect {kind} file. Check the path.")
    if (version := content.pop("format_version")) > FORMAT_VERSION:
        raise IsolectError(
            f"{path} has format version {version}, and this isolect reads up to "
            f"{FORMAT_VERSION}. Upgrade isolect."
        )
    return content


def damaged(path: PathLike, cause: object) -> IsolectError:
    return IsolectError(
        f"{path} is damaged ({cause}). Restore it from a copy or, if the workflow made it, "
        "run `isolect verify` to see how to rebuild it."
    )


def write_json(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(stamp(kind, content), indent=1, sort_keys=True) + "\n")


def read_json(path: PathLike, kind: str) -> dict[str, Any]:
    try:
        stamped = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise damaged(path, error) from error
    return check_stamp(path, kind, stamped)


def _digest(arrays: Mapping[str, "np.ndarray"], settings: Mapping[str, Any]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([layout, settings], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).data)
    return digest.hexdigest()


def write_arrays(
    path: PathLike, kind: str, arrays: Mapping[str, "np.ndarray"], settings: Mapping[str, Any]
) -> None:
    """Store arrays with their JSON settings, and a digest by which a reader detects damage."""
    import numpy as np
    from safetensors.numpy import save

    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    settings = json.loads(json.dumps(settings))  # as a reader will see them
    header = stamp(kind, {"settings": settings, "sha256": _digest(contiguous, settings)})
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(contiguous, {METADATA_KEY: json.dumps(header, sort_keys=True)}))


def read_arrays(path: PathLike, kind: str) -> tuple[dict[str, "np.ndarray"], dict[str, Any]]:
    """Return the arrays and settings that `write_arrays` stored."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="numpy") as file:
            stamped = json.loads((file.metadata() or {}).get(METADATA_KEY, "{}"))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError) as error:
        raise damaged(path, error) from error
    header = check_stamp(path, kind, stamped)
    if header["sha256"] != _digest(arrays, header["settings"]):
        raise damaged(path, "its contents no longer match their checksum")
    return arrays, header["settings"]
