"""Keep a run's tables and pictures in results/published/, each with its history beside it."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from isolect.errors import IsolectError
from isolect.pipeline.project import TEMPLATE
from isolect.provenance.manifest import MANIFEST, fault, jobs_behind, read_manifest
from isolect.storage import copy_file, sha256, write_json

PUBLISHED = Path("results/published")
KEPT_SUFFIXES = (".parquet", ".png", ".gif", ".md")
# Any other dataset may show people: faces, retinas, or whatever a user's own data holds.
MAY_BE_SHOWN = {"mnist", "cifar10", "fsdd", "pendigits"}


def folder_for_scale(published: Path, config: Mapping[str, Any]) -> Path:
    """Paper-scale results have a folder of their own, since they bear the same names."""
    return published / "paper" if config.get("scale") == "paper" else published


def publish(run: Path, stems: Iterable[str], destination: Path | None = None) -> list[Path]:
    """Add or replace the named results, such as fig5_mnist, and leave all others as they are."""
    manifest = read_manifest(run / MANIFEST)
    chosen = [_files_of(stem, run, manifest["names"]) for stem in dict.fromkeys(stems)]
    written = []
    for files in chosen:
        entries = [manifest["names"][file] for file in files]
        jobs = jobs_behind([entry["job"] for entry in entries], manifest["jobs"].get).values()
        config = _without_paths(entries[0]["config"])
        machines = [{**(job["environment"] or {}), "gpu": job.get("gpu")} for job in jobs]
        written += keep(
            [run / file for file in files],
            destination or folder_for_scale(PUBLISHED, config),
            command=_command(files, config),
            commit=entries[0]["commit"],
            environments=list({json.dumps(m, sort_keys=True): m for m in machines}.values()),
            settings=config,
        )
    return written


def keep(files: Sequence[Path], folder: Path, **history: Any) -> list[Path]:
    """Copy files of one stem, and write their history and hashes beside them."""
    for file in files:
        copy_file(file, folder / file.name)
    record = folder / f"{files[0].stem}.json"
    write_json(record, "publication", {**history, "sha256": {f.name: sha256(f) for f in files}})
    return [*(folder / file.name for file in files), record]


def _files_of(stem: str, run: Path, names: Mapping[str, Any]) -> list[str]:
    files = [name for name in names if Path(name).stem == stem and name.endswith(KEPT_SUFFIXES)]
    if not files:
        known = sorted({Path(name).stem for name in names if name.endswith(KEPT_SUFFIXES)})
        raise IsolectError(
            f"{run} has not built {stem}. Build it, or name one of: {', '.join(known) or 'none'}."
        )
    for file in files:
        if state := fault(run / file, names[file]["sha256"]):
            raise IsolectError(f"{run / file} is {state}. Run `isolect verify --rebuild` there.")
        if file.endswith(".parquet") and (shown := _samples_shown(run / file) - MAY_BE_SHOWN):
            raise IsolectError(
                f"{stem} holds pictures of {', '.join(sorted(shown))}, which may show people and "
                "so are not published. Leave it out."
            )
    return files


def _samples_shown(table: Path) -> set[str]:
    """The datasets whose samples the table holds, as it does in a column of arrays."""
    schema = pq.read_schema(table)
    has_arrays = any(pa.types.is_nested(t) or pa.types.is_binary(t) for t in schema.types)
    if not has_arrays or "dataset" not in schema.names:
        return set()
    return set(pq.read_table(table, columns=["dataset"])["dataset"].to_pylist())


def _without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _without_paths(value) if isinstance(value, Mapping) else value
        for name, value in settings.items()
        if name not in ("data_folder", "code_folders", "path")
    }


def _command(files: list[str], config: Mapping[str, Any]) -> str:
    """The command that makes the files in a fresh checkout."""
    usual = yaml.safe_load((TEMPLATE / "config.yaml").read_text(encoding="utf-8"))
    changes = [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in config.items()
        if value != usual.get(name)
    ]
    options = ["--config", *changes] if changes else []
    return shlex.join(["snakemake", *files, "--cores", "4", *options])
