"""The folder in which a run takes place: its layout and its lock."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from isolect.errors import IsolectError

RESULTS = Path("results")
STATE = Path(".snakemake/isolect")
# dvc.yaml lists the same folders, and DVC wants each of them to exist.
FOLDERS = [
    RESULTS / name
    for name in (
        *("datasets", "partitions", "models", "pairs", "evaluations", "commnet", "collected"),
        *("drawings", "extras", "reports", "records", "figures", "tables"),
    )
]


def lock_folder(folder: Path = Path()) -> BaseFileLock:
    """Hold the result to hold the lock. The system frees it when the process dies."""
    (folder / STATE).mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / STATE / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise IsolectError(
            "Another run is working in this folder. Wait for it to end, or stop it."
        ) from None
    return lock


def prepare_folder() -> None:
    """Make the folders, and remove the half-written files of a run that was killed."""
    for folder in FOLDERS:
        folder.mkdir(parents=True, exist_ok=True)
    leftovers = [file for folder in FOLDERS for file in folder.rglob("*.[0-9]*.tmp")]
    for file in [*leftovers, *RESULTS.glob("*.[0-9]*.tmp")]:
        file.unlink()
