"""Check the results against their recorded hashes, and make the faulty ones again."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml
from tqdm import tqdm

from isolect.errors import IsolectError
from isolect.pipeline.config import check_config
from isolect.pipeline.folder import STATE, lock_folder
from isolect.pipeline.plan import Plan
from isolect.pipeline.project import SCHEMA, run_snakemake
from isolect.pipeline.records import RECORDS, fault, read_record
from isolect.pipeline.targets import Targets
from isolect.pipeline.tasks import closure
from isolect.provenance.manifest import MANIFEST, jobs_behind, read_manifest


@dataclass(frozen=True)
class Fault:
    file: str
    state: str  # "missing", "changed" or "damaged"
    target: str  # what Snakemake must make again to replace it


def find_faults() -> tuple[int, list[Fault]]:
    """How many files were checked, and those that failed."""
    manifest = read_manifest()
    expected: dict[str, tuple[str, str]] = {}  # file -> its hash and its target
    faults = []
    # Records also cover what no figure was published from, as after a run that failed.
    for path in sorted(RECORDS.glob("*.json")):
        try:
            record = read_record(path.stem)
        except IsolectError as error:
            if error.__cause__ is None:
                raise
            faults.append(Fault(path.as_posix(), "damaged", path.as_posix()))
            continue
        if Path(record["output"]).exists():
            expected |= {file: (sha, record["output"]) for file, sha in record["files"].items()}
    for file, entry in manifest["artifacts"].items():
        target = file if file in manifest["names"] else manifest["jobs"][entry["job"]]["output"]
        expected[file] = entry["sha256"], target
    for file, (sha, target) in tqdm(sorted(expected.items()), unit="file", delay=2, leave=False):
        if state := fault(Path(file), sha):
            faults.append(Fault(file, state, target))
    if not MANIFEST.exists() and not faults:
        raise IsolectError(
            f"There is no {MANIFEST} here. Run this in a project's folder, after the workflow."
        )
    return len(expected), faults


def rebuild(faults: list[Fault]) -> None:
    """Delete the faulty files, and make them under the settings that first made them."""
    manifest = read_manifest()
    files = [Path(name) for found in faults for name in (found.file, found.target)]
    if outside := [f for f in files if f.parts[0] != "results" or ".." in f.parts]:
        raise IsolectError(
            f"{MANIFEST} lists {outside[0]}, which is no result. Delete the manifest."
        )
    with lock_folder():
        for file in files:
            file.unlink(missing_ok=True)
    requests: dict[str, list[str]] = {}  # settings as JSON -> targets
    waiting = {found.target for found in faults}
    for name, entry in manifest["names"].items():
        jobs = jobs_behind([entry["job"]], manifest["jobs"].get).values()
        targets = waiting & {name, *(job["output"] for job in jobs)}
        if targets:
            requests.setdefault(json.dumps(entry["config"]), []).extend([name, *sorted(targets)])
            waiting -= targets
    # What no figure was published from is made now only if the present settings use it.
    if wanted := sorted(waiting & _planned_outputs()) if waiting else []:
        run_snakemake(wanted)
    settings = STATE / "rebuild.json"
    for config, names in requests.items():
        settings.write_text(config, encoding="utf-8")
        options = ["--configfile", str(settings), "--replace-workflow-config"]
        # Fixed names first: after a change of code they bring new keys, and the old ones lapse.
        run_snakemake([*(name for name in names if name in manifest["names"]), *options])
        listed = {job["output"] for job in read_manifest()["jobs"].values()}
        if keyed := [name for name in names if name in listed and not Path(name).exists()]:
            run_snakemake([*keyed, *options])


def _planned_outputs() -> set[str]:
    if not (file := Path("config.yaml")).exists():
        return set()
    sys.path.append(str(Path.cwd()))  # where a user's own channels are
    targets = Targets(Plan(check_config(yaml.safe_load(file.read_bytes()) or {}, SCHEMA)))
    return {task.path for task in closure(copy.task for copy in targets.everything()).values()}
