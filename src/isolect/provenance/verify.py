"""Check the results against their recorded hashes, and make the faulty ones again."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from isolect.errors import IsolectError
from isolect.pipeline.config import read_config
from isolect.pipeline.keys import hash_code
from isolect.pipeline.plan import Plan, register_own
from isolect.pipeline.progress import failure
from isolect.pipeline.project import lock_folder
from isolect.pipeline.tasks import changes_since, listed
from isolect.provenance import manifest
from isolect.provenance.clean import is_result
from isolect.storage import copy_file, write_json


@dataclass(frozen=True)
class Fault:
    file: str
    state: str  # "missing", "changed" or "damaged"
    job: str


def find_faults() -> tuple[int, list[Fault]]:
    """How many files were checked, and those that failed."""
    artifacts = manifest.read_manifest()["artifacts"]
    expected = {file: (entry["sha256"], entry["job"]) for file, entry in artifacts.items()}
    faults = []
    # Records also cover what no figure was copied from, as after a run that failed.
    for path in sorted(manifest.RECORDS.glob("*.json")):
        try:
            record = manifest.find_record(path.stem) or {}
        except IsolectError as error:
            if error.__cause__ is None:
                raise
            faults.append(Fault(path.as_posix(), "damaged", path.stem))
            continue
        if Path(record["output"]).exists():
            expected = {file: (sha, path.stem) for file, sha in record["files"].items()} | expected
    if not expected and not faults:
        raise IsolectError(
            f"There is no {manifest.MANIFEST} here. Run the workflow first, in a project's folder."
        )
    shown = tqdm(sorted(expected.items()), unit="file", delay=2, leave=False, disable=None)
    for file, (sha, job) in shown:
        if state := manifest.fault(Path(file), sha):
            faults.append(Fault(file, state, job))
    return len(expected), faults


def rebuild(faults: list[Fault]) -> Iterator[str]:
    """Run the jobs again as they were recorded, and say what happens. No result is deleted."""
    known = manifest.read_manifest()
    names = known["names"]
    if outside := [found.file for found in faults if not is_result(Path(found.file))]:
        raise IsolectError(
            f"{manifest.MANIFEST} lists {outside[0]}, which is no result. Delete it."
        )
    with lock_folder():
        for key in {found.job for found in faults} & known["jobs"].keys():
            if not _record(key):  # the manifest holds a copy
                files = {f: e["sha256"] for f, e in known["artifacts"].items() if e["job"] == key}
                own = {file: sha for file, sha in files.items() if file not in names}
                write_json(
                    manifest.record_path(key), "record", {**known["jobs"][key], "files": own}
                )
        for found in faults:
            if found.state == "damaged" and not _record(found.job):
                Path(found.file).unlink()  # the next run that needs this record writes a new one
        keyed = [f.job for f in faults if f.file not in names and f.state != "damaged"]
        records = manifest.jobs_behind(keyed, _record)
        depth = {key: len(manifest.jobs_behind([key], records.get)) for key in records}
        for key in sorted(records.keys() & keyed, key=depth.__getitem__):
            yield f"Making {records[key]['output']} again"
            if problem := _run_again(records[key], [entry["config"] for entry in names.values()]):
                yield problem
        for name in sorted(names.keys() & {found.file for found in faults}):
            if not manifest.fault(Path(names[name]["source"]), names[name]["sha256"]):
                copy_file(names[name]["source"], name)
                yield f"Copied {name} again"
        if not any(map(changes_since, manifest.jobs_behind(known["jobs"], _record).values())):
            return
        manifest.write_manifest(names)
        yield "The bytes differ from before. Run the workflow to update what came from them."


def _run_again(record: dict[str, Any], configs: list[dict[str, Any]]) -> str | None:
    """None, or why the job was not run."""
    register_own(own := record.get("own", {}))
    is_same = "calls" in record and hash_code(record["step"], *record["calls"]) == record["code"]
    if not is_same or changes_since({"loaded": record.get("loaded", {})}):
        return (
            "Its code has changed since, so it is left as it is. Run the workflow for a new result."
        )
    (log := Path("logs/rebuild", f"{record['key']}.log")).parent.mkdir(parents=True, exist_ok=True)
    options = {"log": log, "own": json.dumps(own), "unkeyed": json.dumps(_origin(record, configs))}
    options |= record["paths"]
    flags = [part for name, value in options.items() for part in (f"--{name}", *listed(value))]
    command = [
        sys.executable,
        "-P",
        "-m",
        "isolect.pipeline.client",
        record["step"],
        record["output"],
    ]
    done = subprocess.run([*command, *flags], input=json.dumps(record), text=True)
    return f"That failed, so it is left as it is. {failure(log)}" if done.returncode else None


def _origin(record: dict[str, Any], configs: list[dict[str, Any]]) -> Mapping[str, Any]:
    """Where a dataset's files are on this machine, by the present settings or by earlier ones."""
    _, folder, name, *_ = Path(record["output"]).parts
    if folder != "datasets":
        return {}
    for config in [read_config(), *configs]:
        with suppress(IsolectError):
            if (task := Plan(config).dataset(name)).key == record["key"]:
                return task.unkeyed
    raise IsolectError(
        f"The files from which {record['output']} was made cannot be found. "
        "Put them back, or set ISOLECT_DATA as it was then."
    )


def _record(key: str) -> dict[str, Any] | None:
    """None for a damaged one too."""
    try:
        return manifest.find_record(key)
    except IsolectError:
        return None
