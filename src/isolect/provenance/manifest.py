"""What made each file: a record for each job, and the manifest of those behind the fixed names."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from isolect.errors import IsolectError
from isolect.storage import read_json, sha256, write_json, write_text

RECORDS = Path("results/records")
MANIFEST = Path("results/manifest.json")
SUMS = Path("results/SHA256SUMS")
LIBRARIES = (
    *("isolect", "constriction", "matplotlib", "numba", "numpy", "pandas", "pillow", "pyarrow"),
    *("safetensors", "scipy", "seaborn", "torch"),
)
KEY = r"[0-9a-f]{12}"


@cache
def environment() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return {
        "python": platform.python_version(),
        "libraries": {name: version(name) for name in LIBRARIES},
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": cpu[1] if cpu else platform.processor(),
    }


def source_commit() -> str | None:
    """The commit of the code that runs, marked if src/ departs from it; None for a wheel."""
    source = Path(__file__).parents[2]
    if source.name != "src" or not shutil.which("git"):
        return None
    commit, changes = (
        subprocess.run(["git", *query], cwd=source, capture_output=True, text=True).stdout.strip()
        for query in (["rev-parse", "HEAD"], ["--no-optional-locks", "status", "--porcelain", "."])
    )
    return f"{commit}-modified" if commit and changes else commit or None


def record_path(key: str) -> Path:
    return RECORDS / f"{key}.json"


def find_record(key: str) -> dict[str, Any] | None:
    return read_json(record_path(key), "record") if record_path(key).exists() else None


def key_of(path: str | os.PathLike[str]) -> str:
    return re.findall(f"/({KEY})(?=[./])", Path(path).as_posix())[-1]


def recorded_hash(path: str) -> str | None:
    return (find_record(key_of(path)) or {}).get("files", {}).get(path)


def write_record(job: Mapping[str, Any], **outcome: Any) -> None:
    """Record the job's own files only, so that a user's file beside them is never taken for one."""
    files = [output := Path(job["output"])]
    if output.suffix == ".pdf":
        files.append(output.with_suffix(".png"))
    if output.name == "population.json":
        files += [output.with_name(name) for name in read_json(output, "population")["files"]]
    hashes = {file.as_posix(): sha256(file) for file in files}
    write_json(record_path(job["key"]), "record", {**job, **outcome, "files": hashes})


def fault(path: Path, expected: str) -> str | None:
    """Whether the file is "missing" or "changed"; None if it has the expected hash."""
    if not path.is_file():
        return "missing"
    return None if sha256(path) == expected else "changed"


def check_files(keys: Iterable[str]) -> None:
    """Refuse to use what is no longer as these jobs wrote it."""
    for key in keys:
        for file, expected in (find_record(key) or {}).get("files", {}).items():
            if state := fault(Path(file), expected):
                raise IsolectError(
                    f"{file} is {state}, so it was not used. "
                    "Restore it, or run `isolect verify --rebuild`."
                )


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
    jobs = jobs_behind([entry["job"] for entry in names.values()], find_record)
    artifacts = {name: {"sha256": e["sha256"], "job": e["job"]} for name, e in names.items()}
    for key, record in jobs.items():
        artifacts |= {
            file: {"sha256": sha, "job": key} for file, sha in record.pop("files").items()
        }
    write_text(SUMS, "".join(f"{artifacts[f]['sha256']}  {f}\n" for f in sorted(artifacts)))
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
