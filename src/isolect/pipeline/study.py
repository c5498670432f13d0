"""`isolect study`: write the settings for a user's data, and run the workflow with them."""

import io
import os
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import chdir
from copy import deepcopy
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML

from isolect.errors import IsolectError
from isolect.pipeline.config import CONFIG_FILE, check_config, read_config
from isolect.pipeline.plan import FEW_OVERLAPS, Plan, own_optimiser
from isolect.pipeline.progress import duration, expected_seconds
from isolect.pipeline.project import check_platform, copy_workflow, lock_folder, run_snakemake
from isolect.pipeline.targets import PAIRS, REPORT, Targets
from isolect.pipeline.tasks import Task, closure
from isolect.pipeline.upgrade import needs_upgrade
from isolect.provenance.manifest import (
    environment,
    find_record,
    key_of,
    read_manifest,
    write_record,
)
from isolect.storage import write_text

if TYPE_CHECKING:
    from isolect.data.dataset import Dataset

NAME = "data"  # the dataset's name in the study's targets
FIGURES = ["fig5", "understanding", "handshake_pictures"]
MARKER = ".isolect-study"
CORE_SECONDS = 300  # the defaults shrink until they fit into this, half of 5 minutes on 2 cores
FEWER_AGENTS = (20, 10)
START_UP_SECONDS = 8
_LOSSES = {
    "own_loss": "own",
    "stranger_loss": "stranger",
    "stranger_shuffled_loss": "shuffled",
    "blind_loss": "blind",
    "loss": "handshake",
}
HEADER = "# `isolect study` sets those that its flags name, and keeps all the rest.\n"


def run_study(data: Path, out: Path, cores: int | None, **flags: Any) -> None:
    """`flags` are the command's other options, with None for those not given."""
    check_platform()
    data, out = data.resolve(), out.absolute()
    _check_folder(out, data)
    file = out / CONFIG_FILE
    earlier = read_config(file) if file.exists() else {}
    changes = _changes(earlier, data, **flags)
    config = check_config(_merged(deepcopy(earlier), changes))
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

    # Nothing is written until the settings and the data have passed.
    with tempfile.TemporaryDirectory() as empty, chdir(out if out.exists() else empty):
        if needs_upgrade():
            raise IsolectError(f"{out} was made by an older isolect. Run `isolect upgrade` there.")
        _tasks(config)
        task = Plan(config).dataset(NAME)
        _check_same_data(earlier, task, data)
        print(f"Reading {data}", flush=True)
        dataset = _read(task)
        fitted = _announce(config, dataset, min(cores or usable, usable))
    changes |= {name: value for name, value in fitted.items() if name not in config}

    out.mkdir(parents=True, exist_ok=True)
    with chdir(out):
        before = file.read_text(encoding="utf-8") if file.exists() else None
        with lock_folder():
            _set_up(task, dataset, before or HEADER, changes)
        del dataset
        try:
            run_snakemake([*Targets(Plan(fitted)).default(), PAIRS, "--cores", str(cores or "all")])
        except BaseException:
            if before is not None:
                write_text(file, before)
            raise
        if outdated := Targets(Plan(fitted)).outdated(read_manifest()["names"]):
            print(
                f"\nFrom earlier settings or data, until you build them again: {_listed(outdated)}"
            )
    print(f"\n{_summary(out)}\n\nReport: {out / REPORT}\nEvery pair: {out / PAIRS}")


def _changes(
    earlier: Mapping[str, Any],
    data: Path,
    label: str | None,
    size: int | None,
    network: str | None,
    no_labels: bool,
    **settings: Any,
) -> dict[str, Any]:
    """What to set in config.yaml: the flags that were given, and what a new study lacks."""
    known = earlier.get("sources", {}).get(NAME, {})
    source = {
        "path": str(data),
        "title": known.get("title", data.name),
        "label": label,
        "size": size,
    }
    if no_labels and not (settings["agents"] or "parties" in known):
        raise IsolectError("Say among how many parties to split the data, as in --agents 4.")
    if no_labels or "parties" in known:
        source["parties"], settings["agents"] = settings["agents"], None
    changes: dict[str, Any] = {
        "sources": {NAME: {name: value for name, value in source.items() if value is not None}},
        "datasets": list(dict.fromkeys([NAME, *earlier.get("datasets", [])])),
        "figures": list(dict.fromkeys([*earlier.get("figures", []), *FIGURES])),
        "claims": earlier.get("claims", False),
        "training": {"optimiser": own_optimiser(earlier.get("training", {}))},
    }
    if network:
        changes["training"]["network"] = network
        if PathFinder.find_spec(network.partition(":")[0].partition(".")[0], [str(Path.cwd())]):
            folders = [*earlier.get("code_folders", []), str(Path.cwd())]
            changes["code_folders"] = list(dict.fromkeys(folders))
    return changes | check_config(settings)


def _merged(settings: Any, changes: Mapping[str, Any]) -> Any:
    """Change `settings` in place, and only where they differ, so that comments stay."""
    for name, value in changes.items():
        if isinstance(value, Mapping) and isinstance(settings.get(name), Mapping):
            _merged(settings[name], value)
        elif settings.get(name) != value:
            settings[name] = value
    return settings


def _check_folder(out: Path, data: Path) -> None:
    if out.resolve().is_relative_to(data):
        raise IsolectError(f"{out} would become part of the data. Choose an --out outside {data}.")
    if out.exists() and any(out.iterdir()) and not (out / MARKER).exists():
        raise IsolectError(
            f"{out} is neither empty nor a study's folder, and is left as it is. "
            "Choose a new folder for --out."
        )


def _check_same_data(earlier: Mapping[str, Any], task: Task, data: Path) -> None:
    """The study's data may be edited where it lies, or be moved."""
    path = earlier.get("sources", {}).get(NAME, {}).get("path")
    records = [find_record(key_of(file)) for file in Path(task.path).parent.glob("*.safetensors")]
    contents = [record["settings"]["fingerprint"] for record in records if record]
    is_elsewhere = path and Path(path).expanduser().resolve() != data
    if is_elsewhere and contents and task.params["fingerprint"] not in contents:
        raise IsolectError(
            f"{Path.cwd()} holds a study of {path}, and is left as it is. "
            f"Choose a new folder for --out to study {data.name}."
        )


def _read(task: Task) -> "Dataset":
    from isolect.data.dataset import open_dataset
    from isolect.data.fetch import read_source

    is_stored = Path(task.path).exists()
    return open_dataset(task.path) if is_stored else read_source(**task.params, **task.unkeyed)


def _set_up(task: Task, dataset: "Dataset", text: str, changes: Mapping[str, Any]) -> None:
    from isolect.data.dataset import save_dataset

    Path(MARKER).touch()
    if not Path("Snakefile").exists():
        copy_workflow(Path())
    if not Path(task.path).exists():  # the workflow need not read it again
        save_dataset(dataset, task.path)
        write_record(task.job, environment=environment())
    yaml, edited = YAML(), io.StringIO()
    yaml.preserve_quotes = True
    settings = yaml.load(text)
    yaml.dump(_merged(settings or {}, changes), edited)
    write_text(CONFIG_FILE, ("" if settings else text) + edited.getvalue())


def _tasks(config: Mapping[str, Any]) -> list[Task]:
    targets = Targets(Plan(config))
    copies = [copy for name in targets.default() for copy in targets.copies(name)]
    return list(closure(copy.task for copy in copies).values())


def _announce(config: Mapping[str, Any], dataset: "Dataset", cores: int) -> dict[str, Any]:
    """Fit the settings that were not given to the data, and print the plan."""
    from isolect.data.summary import describe

    classes, shape = len(dataset.classes), dataset.samples.shape[1:]
    for fitted in _ever_smaller(config, classes):
        costs = {task: expected_seconds(task, classes, shape) for task in _tasks(fitted)}
        if sum(costs.values()) <= CORE_SECONDS:
            break

    plan = Plan(fitted)
    choices = plan.validation_per_class(NAME), plan.seeds[0], plan.overlaps(NAME)
    print(*describe(dataset, *choices), sep="\n")
    agents = min(plan.agents or classes, classes)
    left = [s for task, s in costs.items() if not Path(task.path).exists()]
    estimate = duration(START_UP_SECONDS + sum(left) / cores)
    print(
        f"\nPlan, at {plan.scale} scale: channels {_listed(plan.channels)}; "
        f"overlaps {_listed(plan.overlaps(NAME))}; seeds {_listed(plan.seeds)}.",
        f"Each setting trains {agents} agents"
        + (f", those of the first {agents} classes (--agents changes that)" * (agents < classes))
        + ", pairs them all, and tries a handshake.",
        f"Estimated time: about {estimate} on {cores} cores, for {len(left)} of {len(costs)} jobs."
        if left
        else "All of it is done already.",
        sep="\n",
        flush=True,
    )
    return fitted


def _ever_smaller(config: Mapping[str, Any], classes: int) -> Iterator[dict[str, Any]]:
    """The settings, then with fewer overlaps and fewer agents where the user chose none."""
    smaller = dict(config)
    yield smaller
    if config.get("scale", "laptop") == "laptop":
        if "overlaps" not in config:
            for overlaps in (FEW_OVERLAPS[::2], FEW_OVERLAPS[:1]):
                yield (smaller := {**smaller, "overlaps": list(overlaps)})
        if "agents" not in config:
            yield from ({**smaller, "agents": n} for n in FEWER_AGENTS if n < classes)


def _listed(values: list[Any]) -> str:
    return ", ".join(map(str, values))


def _summary(out: Path) -> str:
    from isolect.claims.answer import answer
    from isolect.tables import read_table

    pairs, tried = (read_table(out / f"results/tables/{n}_{NAME}.parquet") for n in FIGURES[:2])
    means = tried.groupby(["channel", "overlap"], sort=False).mean(numeric_only=True)
    table = means[list(_LOSSES)].rename(columns=_LOSSES).map("{:.4f}".format)
    uses = means.channel_uses.map("{:,.0f} uses".format)
    bits = means.bits_per_sample.map("{:,.0f}".format, na_action="ignore")
    table.insert(0, "bits", bits.where(bits.notna(), uses))
    return (
        f"{textwrap.fill(' '.join(answer(pairs, tried)), 90)}\n\n"
        f"{table.reset_index().to_string(index=False)}\n\n"
        "Bits per sample, then mean squared errors: with the speaker's own listener, a stranger,\n"
        "a stranger sent the wrong sample's message, no message, and after a handshake.\n"
        "All are over the same pairs, in which each party speaks to one other.\n"
        "A listener has understood something only if it is below both shuffled and blind."
    )
