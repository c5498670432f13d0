"""The manifest: the published files and all that they were made from, with hashes and records."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from isolect.errors import IsolectError
from isolect.pipeline.records import read_record, record_path
from isolect.storage import atomic_path, read_json, write_json

MANIFEST = Path("results/manifest.json")
SUMS = Path("results/SHA256SUMS")


def read_manifest(path: Path = MANIFEST) -> dict[str, Any]:
    """`artifacts`: path -> sha256 and job. `jobs`: key -> record. `names`: see `write_manifest`."""
    if not path.exists():
        return {"artifacts": {}, "jobs": {}, "names": {}}
    try:
        return read_json(path, "manifest")
    except IsolectError as error:
        if error.__cause__ is None:
            raise
        raise IsolectError(
            f"{path} is damaged ({error.__cause__}). Delete it and run the workflow again, "
            "which writes a new one and trains nothing twice."
        ) from error


def write_manifest(names: Mapping[str, Mapping[str, Any]]) -> None:
    """`names` gives each fixed name its sha256, `source`, `job`, `config` and `commit`."""
    jobs = jobs_behind([entry["job"] for entry in names.values()], _record_if_any)
    artifacts = {name: {"sha256": e["sha256"], "job": e["job"]} for name, e in names.items()}
    for key, record in jobs.items():
        artifacts |= {
            file: {"sha256": sha, "job": key} for file, sha in record.pop("files").items()
        }
    lines = [f"{artifacts[file]['sha256']}  {file}\n" for file in sorted(artifacts)]
    with atomic_path(SUMS) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")
    write_json(MANIFEST, "manifest", {"artifacts": artifacts, "jobs": jobs, "names": names})


def jobs_behind(keys: Iterable[str], record_of: Callable[[str], Any]) -> dict[str, Any]:
    """The records of these jobs and of all that fed them."""
    jobs: dict[str, Any] = {}
    waiting = list(keys)
    while waiting:
        if (key := waiting.pop()) not in jobs and (record := record_of(key)):
            jobs[key] = record
            waiting += record["inputs"]
    return jobs


def _record_if_any(key: str) -> dict[str, Any] | None:
    return read_record(key) if record_path(key).exists() else None
