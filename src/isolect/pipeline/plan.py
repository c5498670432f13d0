"""The settings of a run, and builders of the tasks that experiments share."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from isolect.agents.networks import network_modules, register_network
from isolect.channels.lookup import channel_modules, register_channel
from isolect.data.lookup import Source, own_source, source
from isolect.pipeline.tasks import Task
from isolect.training.settings import ROUNDING_ONLY, TrainingSettings, settings_at

OVERLAPS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
FEW_OVERLAPS = (0.1, 0.5, 0.9)
SMOKE_OVERLAPS = (0.1, 0.9)
SMOKE_AGENTS = 3
SMOKE_VALIDATION = 4


def own_optimiser(training: Mapping[str, Any]) -> str:
    """Muon, unless the user has named an optimiser, or only a learning rate, which suits Adam."""
    return str(training.get("optimiser", "adam" if "learning_rate" in training else "muon"))


def register_own(config: Mapping[str, Any]) -> None:
    """Make the user's channels and networks known to this process, without importing them."""
    folders = [str(Path(f).expanduser().absolute()) for f in ["", *config.get("code_folders", [])]]
    sys.path += [folder for folder in folders if folder not in sys.path]
    for name, builder in config.get("own_channels", {}).items():
        register_channel(name, builder)
    for name, builder in config.get("own_networks", {}).items():
        register_network(name, builder)


class Plan:
    """Equal calls give tasks with equal keys, so figures that need the same agents share them."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config
        self.scale: str = config.get("scale", "laptop")
        self.smoke = self.scale == "smoke"
        self.seeds: list[int] = list(config.get("seeds", [0]))
        self.datasets: list[str] = list(config.get("datasets", ["mnist"]))
        self.channels: list[str] = list(config.get("channels", ["ae", "vq1", "vq32"]))
        self.agents: int | None = config.get("agents") or (SMOKE_AGENTS if self.smoke else None)
        self.own_sources: dict[str, dict[str, Any]] = dict(config.get("sources", {}))
        self.own_tasks: dict[str, str] = dict(config.get("own_tasks", {}))
        self.commnet: dict[str, dict[str, Any]] = dict(config.get("commnet", {}))
        self.own_optimiser = "own"  # our experiments' value for `optimiser`; see `own_optimiser`
        self._sources: dict[str, Source] = {}
        register_own(config)

    def thin[T](self, sweep: Iterable[T]) -> list[T]:
        """The whole sweep, or at smoke scale only its two ends."""
        values = list(sweep)
        return [values[0], values[-1]] if self.smoke and len(values) > 2 else values

    def overlaps(self, dataset: str, few: bool = False) -> list[float]:
        if self.smoke:
            usual: Sequence[float] = SMOKE_OVERLAPS
        else:
            is_swept = self.scale == "paper" or self.source(dataset).info.all_overlaps
            usual = OVERLAPS if is_swept and not few else FEW_OVERLAPS
        return sorted(map(float, self._option(dataset, "overlaps") or usual))

    def settings(self, dataset: str, channel: str, **changes: Any) -> TrainingSettings:
        """The scale's settings, then the config's for all data and for this set, then `changes`."""
        chosen = {**self.config.get("training", {}), **self._own(dataset).get("training", {})}
        if changes.get("optimiser") == self.own_optimiser:
            changes["optimiser"] = own_optimiser(chosen)
        sizes = self.source(dataset).info.sizes(self.scale)
        return settings_at(self.scale, **{**sizes, **chosen, "channel": channel, **changes})

    def source(self, name: str) -> Source:
        if name not in self._sources:
            self._sources[name] = self._find_source(name)
        return self._sources[name]

    def dataset(self, name: str) -> Task:
        found = self.source(name)
        return Task(
            rule="download",
            step="isolect.data.fetch:fetch_dataset",
            output=f"datasets/{name}/{{key}}.safetensors",
            params=found.params,
            unkeyed=found.unkeyed,
            code=found.code,
            labels={
                "dataset": name,
                "dataset_title": found.info.title,
                "data_note": found.info.note,
                "scale": self.scale,
            },
        )

    def validation_per_class(self, dataset: str) -> int | None:
        """None leaves the choice to the partition, which fits it to the smallest class."""
        usual = SMOKE_VALIDATION if self.smoke and dataset not in self.own_sources else None
        return self._option(dataset, "validation_per_class") or usual

    def partition(self, dataset: str, overlap: float | None, seed: int) -> Task:
        """Eq. 4, or with `overlap=None` all the training data for every agent."""
        data = self.dataset(dataset)
        return Task(
            rule="partition",
            step="isolect.data.experiment:partition_dataset",
            output=f"partitions/{dataset}/{_overlap_folder(overlap)}/seed{seed}/{{key}}.safetensors",
            inputs={"dataset": data},
            params={
                "overlap": overlap,
                "validation_per_class": self.validation_per_class(dataset),
                "seed": seed,
            },
            labels={**data.labels, "overlap": overlap, "seed": seed},
        )

    def population(
        self,
        dataset: str,
        channel: str,
        overlap: float | None,
        seed: int,
        agents: int | None = None,
        together: bool = False,
        validate: bool = False,
        **changes: Any,
    ) -> Task:
        """Train one agent per class, or the first `agents` of them."""
        partition = self.partition(dataset, overlap, seed)
        chosen = self.settings(dataset, channel, **changes)
        settings = asdict(chosen) | {"learning_rate": chosen.peak_rate}
        shown = {name: value for name, value in settings.items() if name not in ROUNDING_ONLY}
        subset = {"most_agents": self.agents} if self.agents else {}
        data = self.dataset(dataset)
        place = f"{dataset}/{channel}/{_overlap_folder(overlap, together)}/seed{seed}/{{key}}"
        files = {"dataset_file": data.path, "partition_file": partition.path}
        task = Task(
            rule="train",
            step="isolect.training.population:train_population",
            output=f"models/{place}/population.json",
            inputs={"dataset": data, "partition": partition},
            params={
                "settings": settings,
                "seed": seed,
                "agents": min(filter(None, [agents, self.agents]), default=None),
                "together": together,
                "snapshots": overlap in (0.1, None),
                "validate": validate,
                "labels": {"dataset": dataset, "overlap": overlap, **files},
            },
            code=[*channel_modules(channel), *network_modules(chosen.network)],
            labels={**partition.labels, **shown, **subset},
        )
        if not self.config.get("tensorboard"):
            return task
        folder = f"logs/tensorboard/{place.replace('{key}', task.key)}"
        return replace(task, unkeyed={"tensorboard": folder})

    def pairs(self, population: Task) -> Task:
        """Score every speaker with every listener."""
        step = "isolect.evaluation.pairs:cross_validate_population"
        return _measure("cross_validate", "pairs", step, population, {})

    def evaluate(self, step: str, population: Task, **params: Any) -> Task:
        """Call `step(output, population, dataset, partition, **params)`, which writes a table."""
        return _measure("evaluate", "evaluations", step, population, params)

    def collect(self, name: str, tasks: Iterable[Task]) -> Task:
        """Stack the tasks' tables, each with those of its labels that it lacks as columns."""
        parts = list(tasks)
        return Task(
            rule="collect",
            step="isolect.pipeline.joining:collect_tables",
            output=f"collected/{name}/{{key}}.parquet",
            inputs={"tables": parts},
            # As pairs, since keys and records sort mappings, and this order is the columns'.
            params={"labels": [list(part.labels.items()) for part in parts]},
        )

    def _find_source(self, name: str) -> Source:
        if name in self.own_sources:
            return own_source(**{"title": name, **self.own_sources[name]})
        return source(name, self.scale, self._own(name).get("path"), self.config.get("data_folder"))

    def _own(self, dataset: str) -> Mapping[str, Any]:
        return self.config.get("per_dataset", {}).get(dataset, {})

    def _option(self, dataset: str, name: str) -> Any:
        return self._own(dataset).get(name, self.config.get(name))


def _overlap_folder(overlap: float | None, together: bool = False) -> str:
    return ("all" if overlap is None else f"p{overlap}") + "_together" * together


def _measure(rule: str, folder: str, step: str, population: Task, params: dict[str, Any]) -> Task:
    place = "/".join(population.output.split("/")[1:-1])
    return Task(
        rule=rule,
        step=step,
        output=f"{folder}/{place}.parquet",
        inputs={**population.inputs, "population": population},
        params=params,
        code=population.code,
        labels=population.labels,
    )
