"""The fixed names that users ask for, and the keyed files that are copied to them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from isolect.data.registry import DATASETS
from isolect.errors import IsolectError
from isolect.pipeline import catalog
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

PAIRS = "results/tables/pairs.parquet"
METRICS = "results/metrics.json"
REPORT = "results/report.html"


@dataclass(frozen=True)
class Copy:
    name: str  # the fixed name
    source: str  # one of the files that the task writes
    task: Task


class Targets:
    """Plans a target only when it is asked for, since planning reads code and data."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.datasets = list(dict.fromkeys([*DATASETS, *plan.own_sources]))
        self._check_datasets()
        self._chosen = catalog.chosen(plan)
        self._figures = {
            figure.stem(dataset): (figure, dataset)
            for figure in catalog.FIGURES
            for dataset in (self.datasets if figure.per_dataset else [""])
        }
        self._fig5 = next(figure for figure in catalog.FIGURES if figure.name == "fig5")
        self._headlined = [dataset for figure, dataset in self._chosen if figure is self._fig5]
        self._documents: dict[str, Callable[[Plan], Task]] = {
            **catalog.DOCUMENTS,
            PAIRS: self._pairs,
            METRICS: self._metrics,
        }
        self._with_claims = plan.config.get("claims", True)
        if not self._with_claims:
            shown = {figure.name: figure for figure, _ in self._chosen}.values()
            self._documents[REPORT] = lambda plan: catalog.report(plan, shown, claims=False)
        self._extras = {
            figure.target(dataset, suffix): (figure, dataset, suffix)
            for figure, dataset in self._figures.values()
            for suffix, _ in figure.extras
        }
        self._planned: dict[str, list[Copy]] = {}

    @property
    def single_files(self) -> list[str]:
        """The targets that are not a figure with its picture and table."""
        return [*self._documents, *self._extras]

    def default(self) -> list[str]:
        """The bare build."""
        figures = [
            figure.target(dataset, suffix)
            for figure, dataset in self._chosen
            for suffix in [".pdf", *dict(figure.extras)]
        ]
        documents = catalog.DOCUMENTS if self._with_claims else [REPORT]
        return [*figures, *documents, METRICS, *([PAIRS] if self._headlined else [])]

    def copies(self, target: str) -> list[Copy]:
        """What is published together with `target`, which for a figure is its PDF."""
        if target not in self._planned:
            self._planned[target] = self._plan(target)
        return self._planned[target]

    def everything(self) -> Iterator[Copy]:
        """Every target of the present settings whose data can be found, the bare build first."""
        figures = [figure.target(dataset) for figure, dataset in self._figures.values()]
        for target in dict.fromkeys([*self.default(), *figures, *self.single_files]):
            with suppress(IsolectError):
                yield from self.copies(target)

    def _plan(self, target: str) -> list[Copy]:
        if target in self._documents:
            task = self._documents[target](self.plan)
            return [Copy(target, task.path, task)]
        if target in self._extras:
            figure, dataset, suffix = self._extras[target]
            task = figure.extra(self.plan, dataset, suffix)
            return [Copy(target, task.path, task)]
        stem = PurePosixPath(target).stem
        figure, dataset = self._figure(stem)
        drawing = figure.drawing(self.plan, dataset)
        (table,) = drawing.upstream()
        return [
            Copy(target, drawing.path, drawing),
            Copy(figure.target(dataset, ".png"), drawing.path.replace(".pdf", ".png"), drawing),
            Copy(f"results/tables/{stem}.parquet", table.path, table),
        ]

    def _figure(self, stem: str) -> tuple[Figure, str]:
        if stem not in self._figures:
            names = ", ".join(figure.stem("DATASET") for figure in catalog.FIGURES)
            raise IsolectError(
                f"There is no figure {stem}. Ask for one of {names}; "
                f"DATASET is one of {', '.join(self.datasets)}."
            )
        return self._figures[stem]

    def _pairs(self, plan: Plan) -> Task:
        datasets = self._headlined or plan.datasets
        return plan.collect("pairs", [self._fig5.table(plan, name) for name in datasets])

    def _metrics(self, plan: Plan) -> Task:
        return Task(
            rule="collect",
            step="isolect.pipeline.headline:write_metrics",
            output="collected/metrics/{key}.json",
            inputs={"pairs": self._pairs(plan)} if self._headlined else {},
        )

    def _check_datasets(self) -> None:
        for name in [*self.plan.datasets, *self.plan.config.get("per_dataset", {})]:
            if name not in self.datasets:
                raise IsolectError(
                    f"Unknown dataset {name!r}. Use one of {', '.join(self.datasets)}, "
                    "or name your own data under `sources` in config.yaml."
                )
        if taken := sorted(DATASETS.keys() & self.plan.own_sources):
            raise IsolectError(
                f"{taken[0]} under `sources` is a built-in dataset's name. Choose another or, to "
                f"say where its files are, set per_dataset.{taken[0]}.path."
            )
