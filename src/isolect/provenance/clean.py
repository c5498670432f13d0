"""Results that nothing uses: no standing figure, no target of the settings, no user's rule."""

from pathlib import Path
from typing import Any

from isolect.errors import IsolectError
from isolect.pipeline.project import FOLDERS, REQUESTS
from isolect.pipeline.targets import Targets
from isolect.pipeline.tasks import closure
from isolect.provenance.manifest import (
    RECORDS,
    fault,
    find_record,
    jobs_behind,
    read_manifest,
    record_path,
)


def unused_files(targets: Targets) -> list[Path]:
    """Only files that a job recorded, and that are still as it wrote them."""
    records = {p.stem: record for p in RECORDS.glob("*.json") if (record := find_record(p.stem))}
    planned = closure(copy.task for copy in targets.everything())
    doubtful = {key for key, record in records.items() if _is_out_of_reach(record, targets)}
    wanted = [
        *(entry["job"] for entry in read_manifest()["names"].values()),
        *(file.name for file in REQUESTS.glob("*")),
        *(
            key
            for key in records
            if key in planned or doubtful & jobs_behind([key], records.get).keys()
        ),
    ]
    kept = jobs_behind(wanted, records.get)
    # A key is found by way of the records of those that it replaces.
    leading = {key for record in kept.values() for key in record.get("replaces", [])}
    files = []
    for key in records.keys() - kept.keys():
        made = {Path(name): sha for name, sha in records[key]["files"].items()}
        files += [file for file, sha in made.items() if is_result(file) and not fault(file, sha)]
        files += [] if key in leading else [record_path(key)]
    return sorted(files)


def _is_out_of_reach(record: dict[str, Any], targets: Targets) -> bool:
    """Whether this is a dataset whose local files the present settings do not find."""
    _, folder, name, *_ = Path(record["output"]).parts
    if folder != "datasets" or name not in targets.datasets:
        return False
    try:
        task = targets.plan.dataset(name)
    except IsolectError:
        return True
    was_local = isinstance(record["settings"]["fingerprint"], str)
    return was_local and "path" not in task.unkeyed["origin"]


def is_result(file: Path) -> bool:
    return file.parts[0] == "results" and ".." not in file.parts


def delete(files: list[Path]) -> None:
    """With the folders that they leave empty."""
    for file in files:
        file.unlink()
        for folder in file.parents:
            if folder in FOLDERS or any(folder.iterdir()):
                break
            folder.rmdir()
