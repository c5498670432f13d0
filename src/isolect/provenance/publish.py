"""Keep a run's tables and pictures in results/published/, each with its history beside it."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from isolect.errors import IsolectError
from isolect.pipeline.project import TEMPLATE
from isolect.provenance.manifest import (
    MANIFEST,
    environment,
    fault,
    jobs_behind,
    read_manifest,
    source_commit,
)
from isolect.storage import copy_file, read_json, sha256, write_json
from isolect.tables import write_table

PUBLISHED = Path("results/published")
KEPT_SUFFIXES = (".parquet", ".png", ".gif", ".md")
# Any other dataset may show people: faces, retinas, or whatever a user's own data holds.
MAY_BE_SHOWN = {"mnist", "cifar10", "fsdd", "pendigits"}
_SWEPT = {"seeds", "channels", "overlaps"}  # in which joined runs may differ


def folder_for_scale(published: Path, config: Mapping[str, Any]) -> Path:
    """Paper-scale results have a folder of their own, since they bear the same names."""
    return published / "paper" if config.get("scale") == "paper" else published


def publish(
    run: Path, stems: Iterable[str], destination: Path | None = None, join: bool = False
) -> list[Path]:
    """Add or replace the named results, such as fig5_mnist, and leave all others as they are.

    With `join`, a table's rows are added to the published ones.
    """
    manifest = read_manifest(run / MANIFEST)
    chosen = []
    with TemporaryDirectory() as scratch:
        for stem in dict.fromkeys(stems):
            names = _files_of(stem, run, manifest["names"])
            files, history = [run / name for name in names], _history(names, manifest)
            folder = destination or folder_for_scale(PUBLISHED, history["settings"])
            if join:
                files, history = _joined(files, history, folder, Path(scratch))
            chosen.append((files, folder, history))
        return [file for files, to, history in chosen for file in keep(files, to, **history)]


def _history(files: list[str], manifest: Mapping[str, Any]) -> dict[str, Any]:
    entries = [manifest["names"][file] for file in files]
    jobs = jobs_behind([entry["job"] for entry in entries], manifest["jobs"].get).values()
    config = _without_paths(entries[0]["config"])
    machines = [{**(job["environment"] or {}), "gpu": job.get("gpu")} for job in jobs]
    return {
        "command": _command(files, config),
        "commit": entries[0]["commit"],
        "environments": list({json.dumps(m, sort_keys=True): m for m in machines}.values()),
        "settings": config,
    }


def published_history(table: Path) -> dict[str, Any]:
    history = read_json(table.with_suffix(".json"), "publication")
    if fault(table, history["sha256"][table.name]):
        raise IsolectError(f"{table} is not as it was published. Restore it from git.")
    return history


def _joined(
    files: list[Path], history: dict[str, Any], folder: Path, scratch: Path
) -> tuple[list[Path], dict[str, Any]]:
    """The table with the published rows too, its picture, and a history that lists both runs."""
    from isolect.figures.render import render
    from isolect.pipeline.gather import figures_of, join_tables

    stem = files[0].stem
    old, joined = folder / f"{stem}.parquet", scratch / f"{stem}.parquet"
    new = [file for file in files if file.suffix == ".parquet"]
    figures = [figure for table in new for figure, _ in figures_of(table) if not figure.extras]
    if not (figures and old.exists()):
        raise IsolectError(
            f"Only a figure's table that is in {folder} can be joined, and none with an animation. "
            f"Publish {stem} without --join."
        )
    before = published_history(old)
    then, now = before["settings"], history["settings"]
    if other := sorted(n for n in {*then, *now} - _SWEPT if then.get(n) != now.get(n)):
        raise IsolectError(
            f"{old} was made with another value of `{other[0]}`. Run with its settings, which "
            f"are in {stem}.json, or replace it by leaving out --join."
        )
    write_table(join_tables([old, *new]), joined)
    render(joined.with_suffix(".pdf"), joined, figures[0].draw)
    runs = before.get("runs", [{name: before[name] for name in history}])
    swept = {n: list(dict.fromkeys([*then[n], *now[n]])) for n in _SWEPT & {*then} & {*now}}
    return [joined, joined.with_suffix(".png")], {
        "command": shlex.join(["isolect", "publish", "RUN", stem, "--join"]),
        "commit": source_commit(),
        "environments": [environment()],
        "settings": now | swept,
        "runs": [*runs, history],
    }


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
