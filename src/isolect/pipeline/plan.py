"""The settings of a run, and builders of the tasks that experiments share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from isolect.channels.lookup import channel_modules, register_channel
from isolect.data.registry import Source, own_source, source
from isolect.pipeline.tasks import Task
from isolect.training.scales import settings_at
from isolect.training.settings import ROUNDING_ONLY, TrainingSettings

T = TypeVar("T")

OVERLAPS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
FEW_OVERLAPS = (0.1, 0.5, 0.9)
SMOKE_OVERLAPS = (0.1, 0.9)
SMOKE_AGENTS = 3
SMOKE_VALIDATION = 4
LARGE_IMAGE_SETS = ("celeba", "retinopathy")  # 64 pixels a side
LARGE_IMAGE_BATCH = 16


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
        self.own_channels: dict[str, str] = dict(config.get("own_channels", {}))
        self.own_sources: dict[str, dict[str, Any]] = dict(config.get("sources", {}))
        self.own_tasks: dict[str, str] = dict(config.get("own_tasks", {}))
        self.commnet: dict[str, dict[str, Any]] = dict(config.get("commnet", {}))
        self.own_optimiser = config.get("training", {}).get("optimiser", "muon")
        self._sources: dict[str, Source] = {}
        for name, builder in self.own_channels.items():
            register_channel(name, builder)

    def thin(self, sweep: Iterable[T]) -> list[T]:
        """The whole sweep, or at smoke scale only its two ends."""
        values = list(sweep)
        return [values[0], values[-1]] if self.smoke and len(values) > 2 else values

    def overlaps(self, dataset: str) -> list[float]:
        if self.smoke:
            usual: Sequence[float] = SMOKE_OVERLAPS
        else:
            usual = OVERLAPS if self.scale == "paper" or dataset == "mnist" else FEW_OVERLAPS
        return sorted(map(float, self._option(dataset, "overlaps") or usual))

    def settings(self, dataset: str, channel: str, **changes: Any) -> TrainingSettings:
        """The scale's settings, then the config's for all data and for this set, then `changes`."""
        chosen = {**self.config.get("training", {}), **self._own(dataset).get("training", {})}
        return settings_at(
            self.scale, **{**self._sizes(dataset), **chosen, "channel": channel, **changes}
        )

    def source(self, name: str) -> Source:
        if name not in self._sources:
            self._sources[name] = self._find_source(name)
        return self._sources[name]

    def dataset(self, name: str) -> Task:
        found = self.source(name)
        return Task(
            rule="fetch",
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
            step="isolect.data.split:partition_dataset",
            output=f"partitions/{dataset}/{{key}}.safetensors",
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
        **changes: Any,
    ) -> Task:
        """Train one agent per class, or the first `agents` of them."""
        partition = self.partition(dataset, overlap, seed)
        settings = asdict(self.settings(dataset, channel, **changes))
        shown = {name: value for name, value in settings.items() if name not in ROUNDING_ONLY}
        subset = {"most_agents": self.agents} if self.agents else {}
        return Task(
            rule="train",
            step="isolect.training.population:train_population",
            output=f"models/{dataset}/{{key}}/population.json",
            inputs={"dataset": partition.inputs["dataset"], "partition": partition},
            params={
                "settings": settings,
                "seed": seed,
                "agents": min(filter(None, [agents, self.agents]), default=None),
                "together": together,
                "snapshots": overlap in (0.1, None),
            },
            code=self._channel_code(channel),
            labels={**partition.labels, **shown, **subset},
        )

    def pairs(self, population: Task) -> Task:
        """Score every speaker with every listener."""
        step = "isolect.evaluation.cross_validation:cross_validate_population"
        return _measure("cross_validate", "pairs", step, population, {})

    def evaluate(self, step: str, population: Task, **params: Any) -> Task:
        """Call `step(output, population, dataset, partition, **params)`, which writes a table."""
        return _measure("evaluate", "evaluations", step, population, params)

    def collect(self, name: str, tasks: Iterable[Task]) -> Task:
        """Stack the tasks' tables, each with those of its labels that it lacks as columns."""
        parts = list(tasks)
        return Task(
            rule="collect",
            step="isolect.pipeline.collect:collect_tables",
            output=f"collected/{name}/{{key}}.parquet",
            inputs={"tables": parts},
            params={"labels": [dict(part.labels) for part in parts]},
        )

    def _find_source(self, name: str) -> Source:
        if name in self.own_sources:
            return own_source(**{"title": name, **self.own_sources[name]})
        path = self._own(name).get("path")
        is_bundled = name == "mnist" and self.scale != "paper"
        if path is None and not is_bundled and (folder := self.config.get("data_folder")):
            path = Path(folder, name)
        return source(name, self.scale, path)

    def _sizes(self, dataset: str) -> dict[str, int]:
        """Where a dataset departs from its scale's settings."""
        info = self.source(dataset).info
        if self.scale == "paper":
            return {n: getattr(info, n) for n in ("latent_dim", "codebook_size", "batch_size")}
        is_large = dataset in LARGE_IMAGE_SETS or (info.options.get("size") or 0) >= 64
        return {"batch_size": LARGE_IMAGE_BATCH} if is_large else {}

    def _channel_code(self, channel: str) -> list[str]:
        if channel in self.own_channels:
            # It may reach the quantiser as `isolect.MultiTokenQuantizer`, which no import shows.
            return [self.own_channels[channel], *channel_modules("vq1")]
        return channel_modules(channel)

    def _own(self, dataset: str) -> Mapping[str, Any]:
        return self.config.get("per_dataset", {}).get(dataset, {})

    def _option(self, dataset: str, name: str) -> Any:
        return self._own(dataset).get(name, self.config.get(name))


def _measure(rule: str, folder: str, step: str, population: Task, params: dict[str, Any]) -> Task:
    return Task(
        rule=rule,
        step=step,
        output=f"{folder}/{population.labels['dataset']}/{{key}}.parquet",
        inputs={**population.inputs, "population": population},
        params=params,
        labels=population.labels,
    )
