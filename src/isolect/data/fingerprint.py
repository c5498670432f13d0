"""A digest of local data that depends on its content, not on where it lies or on its dates."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path

from isolect.data.files import open_files, visible_files
from isolect.errors import IsolectError
from isolect.storage import atomic_path, sha256

# File systems round their clocks, so a file this young could change again unnoticed.
SETTLED_AFTER_NS = 2 * 10**9


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "isolect"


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
