"""`isolect study`: write the settings for a user's data, and run the workflow with them."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from isolect.errors import IsolectError
from isolect.pipeline.config import check_config
from isolect.pipeline.environment import usable_cores
from isolect.pipeline.folder import lock_folder
from isolect.pipeline.plan import FEW_OVERLAPS, Plan
from isolect.pipeline.progress import duration, expected_seconds
from isolect.pipeline.project import SCHEMA, WORKFLOW_FILES, copy_template, run_snakemake
from isolect.pipeline.targets import PAIRS, REPORT, Targets
from isolect.pipeline.tasks import Task, closure
from isolect.storage import atomic_path

NAME = "data"  # the dataset's name in the study's targets
HANDSHAKE_FIGURE = "understanding"
MARKER = ".isolect-study"
CORE_SECONDS = 300  # the defaults shrink until they fit into this, half of 5 minutes on 2 cores
FEWER_AGENTS = (20, 10)
START_UP_SECONDS = 8
HEADER = "# `isolect study` sets these from its flags. Settings that you add, it keeps.\n"


def run_study(
    data: Path, out: Path, cores: int | None, label: str | None, size: int | None, **flags: Any
) -> None:
    """`flags` are settings by their names in config.yaml, with None for those not given."""
    data, out = data.resolve(), out.absolute()
    _check_folder(out, data)
    sys.path.append(str(out))  # where the study's own channels are
    source = {"path": str(data), "title": data.name, "label": label, "size": size}
    fixed = {"datasets": [NAME], "figures": ["fig5", HANDSHAKE_FIGURE], "claims": False}
    earlier = _earlier_settings(out)
    sources = {**(earlier.get("sources") or {}), NAME: source}
    config = check_config({**earlier, **flags, **fixed, "sources": sources}, SCHEMA)
    _tasks(config)  # refuses bad settings before anything is written

    options = ["--cores", str(cores or "all")]
    _write_settings(out, config)
    print(f"Reading {data}", flush=True)
    run_snakemake(["data", *options], out)
    config = _announce(out, config, min(cores or usable_cores(), usable_cores()))
    _write_settings(out, config)
    run_snakemake(options, out)
    print(f"\n{_summary(out)}\n\nReport: {out / REPORT}\nEvery pair: {out / PAIRS}")


def _check_folder(out: Path, data: Path) -> None:
    if out.resolve().is_relative_to(data):
        raise IsolectError(f"{out} would become part of the data. Choose an --out outside {data}.")
    if out.exists() and any(out.iterdir()) and not (out / MARKER).exists():
        raise IsolectError(
            f"{out} is neither empty nor a study's folder, and is left as it is. "
            "Choose a new folder for --out."
        )


def _earlier_settings(out: Path) -> dict[str, Any]:
    file = out / "config.yaml"
    try:
        return dict(yaml.safe_load(file.read_bytes()) or {}) if file.exists() else {}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise IsolectError(f"{file} is not valid ({error}). Mend it or delete it.") from error


def _write_settings(out: Path, config: Mapping[str, Any]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    with lock_folder(out):
        if not (out / "config.yaml").exists():
            copy_template(out, WORKFLOW_FILES)
        text = yaml.safe_dump(dict(config), allow_unicode=True, sort_keys=False)
        with atomic_path(out / "config.yaml") as temporary:
            temporary.write_text(HEADER + text, encoding="utf-8")


def _tasks(config: Mapping[str, Any]) -> list[Task]:
    targets = Targets(Plan(config))
    return list(
        closure(c.task for name in targets.default() for c in targets.copies(name)).values()
    )


def _announce(out: Path, config: Mapping[str, Any], cores: int) -> dict[str, Any]:
    """Fit the settings that were not given to the data, and print the plan."""
    from isolect.data.dataset import load_dataset
    from isolect.data.summary import describe

    plan = Plan(config)
    dataset = load_dataset(out / plan.dataset(NAME).path)
    print(*describe(dataset, plan.validation_per_class(NAME), plan.seeds[0]), sep="\n")
    classes, shape = len(dataset.classes), dataset.samples.shape[1:]
    for fitted in _ever_smaller(config, classes):
        costs = {task: expected_seconds(task, classes, shape) for task in _tasks(fitted)}
        if sum(costs.values()) <= CORE_SECONDS:
            break

    plan = Plan(fitted)
    agents = min(plan.agents or classes, classes)
    left = [seconds for task, seconds in costs.items() if not (out / task.path).exists()]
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
    from isolect.pipeline.headline import headline
    from isolect.tables import read_table

    by = ["channel", "overlap"]
    losses = headline(read_table(out / PAIRS), by)
    handshakes = read_table(out / f"results/tables/{HANDSHAKE_FIGURE}_{NAME}.parquet")
    after = handshakes.groupby(by)[["bits_per_sample", "loss"]].mean().reindex(losses.index)
    table = losses.assign(handshake=after.loss).map("{:.4f}".format)
    table.insert(0, "bits", after.bits_per_sample.map("{:,.0f}".format))
    return (
        f"{table.reset_index().to_string(index=False)}\n\n"
        "Bits per sample, then mean squared errors: with the speaker's own listener, a stranger,\n"
        "a stranger sent the wrong sample's message, no message, and after a handshake.\n"
        "A listener has understood something only if it is below both shuffled and blind."
    )
