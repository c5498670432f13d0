"""The manifest: the published files and all that they were made from, with hashes and records."""

from collections.abc import Mapping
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
    """`names` gives each fixed name its sha256, the `source` and `job` behind it, and `config`."""
    artifacts = {name: {"sha256": e["sha256"], "job": e["job"]} for name, e in names.items()}
    jobs: dict[str, Any] = {}
    waiting = [entry["job"] for entry in names.values()]
    while waiting:
        key = waiting.pop()
        if key not in jobs and record_path(key).exists():
            jobs[key] = record = read_record(key)
            artifacts |= {f: {"sha256": h, "job": key} for f, h in record.pop("files").items()}
            waiting += record["inputs"]
    lines = [f"{artifacts[file]['sha256']}  {file}\n" for file in sorted(artifacts)]
    with atomic_path(SUMS) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")
    write_json(MANIFEST, "manifest", {"artifacts": artifacts, "jobs": jobs, "names": names})
