"""The fixed names that users ask for, and the keyed files that are copied to them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from isolect.data.registry import DATASETS
from isolect.errors import IsolectError
from isolect.pipeline import catalog
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

PAIRS = "results/tables/pairs.parquet"
METRICS = "results/metrics.json"
REPORT = "results/report.html"
CLAIMS = ["results/tables/claims.parquet", "results/tables/claims.md"]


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
        self.chosen = catalog.chosen(plan)
        self.figures = {
            figure.target(dataset): (figure, dataset)
            for figure in catalog.FIGURES
            for dataset in (self.datasets if figure.per_dataset else [""])
        }
        self.single_files: dict[str, Callable[[], Task]] = {
            CLAIMS[0]: self._claims,
            CLAIMS[1]: self._readable_claims,
            REPORT: self._report,
            PAIRS: self._pairs,
            METRICS: self._metrics,
            **{
                figure.target(dataset, suffix): partial(figure.extra, plan, dataset, suffix)
                for figure, dataset in self.figures.values()
                for suffix, _ in figure.extras
            },
        }
        self._with_claims = plan.config.get("claims", True)
        self._planned: dict[str, list[Copy]] = {}

    def default(self) -> list[str]:
        """The bare build."""
        figures = [file for figure, dataset in self.chosen for file in figure.targets(dataset)]
        pairs = [PAIRS] if self._chosen_on("fig5") else []
        return [*figures, *(CLAIMS if self._with_claims else []), REPORT, METRICS, *pairs]

    def copies(self, target: str) -> list[Copy]:
        """What is copied together with `target`, which for a figure is its PDF."""
        if target not in self._planned:
            self._planned[target] = self._plan(target)
        return self._planned[target]

    def everything(self) -> Iterator[Copy]:
        """Every target of the present settings whose data can be found, the bare build first."""
        for target in dict.fromkeys([*self.default(), *self.figures, *self.single_files]):
            with suppress(IsolectError):
                yield from self.copies(target)

    def outdated(self, names: Mapping[str, Mapping[str, Any]]) -> list[str]:
        """Those of the manifest's names that the present settings would make otherwise."""
        sources = {}
        for target in names.keys() & {*self.figures, *self.single_files}:
            with suppress(IsolectError):
                sources[target] = self.copies(target)[0].source
        return sorted(name for name, source in sources.items() if source != names[name]["source"])

    def _plan(self, target: str) -> list[Copy]:
        if target in self.single_files:
            task = self.single_files[target]()
            return [Copy(target, task.path, task)]
        figure, dataset = self.figures[target]
        drawing = figure.drawing(self.plan, dataset)
        (table,) = drawing.upstream()
        return [
            Copy(target, drawing.path, drawing),
            Copy(figure.target(dataset, ".png"), drawing.path.replace(".pdf", ".png"), drawing),
            Copy(f"results/tables/{figure.stem(dataset)}.parquet", table.path, table),
        ]

    def _chosen_on(self, name: str) -> list[str]:
        return [dataset for figure, dataset in self.chosen if figure.name == name]

    def _tables(self, shown: catalog.Shown) -> dict[str, Task]:
        return {figure.stem(dataset): figure.table(self.plan, dataset) for figure, dataset in shown}

    def _claims(self) -> Task:
        judges = catalog.judges(self.chosen)
        judged = [pair for pair in self.chosen if pair[0].name in catalog.CLAIMS]
        return Task(
            rule="judge_claims",
            step="isolect.claims.verdicts:judge_claims",
            output="reports/claims/{key}.parquet",
            inputs={"tables": self._tables(judged)},
            params={"judges": judges},
            code=sorted({entry["judge"] for entry in judges}),
        )

    def _readable_claims(self) -> Task:
        return Task(
            rule="write_claims",
            step="isolect.figures.report:write_claims",
            output="reports/claims/{key}.md",
            inputs={"claims": self._claims()},
            params={"template": catalog.template("claims.md")},
        )

    def _report(self) -> Task:
        plan, captions = self.plan, catalog.captions(self.chosen)
        names = sorted({dataset for _, dataset in self.chosen if dataset})
        return Task(
            rule="report",
            step="isolect.figures.report:write_report",
            output="reports/report/{key}.html",
            inputs={
                "tables": self._tables(self.chosen),
                "drawings": {f.stem(name): f.drawing(plan, name) for f, name in self.chosen},
                "datasets": {name: plan.dataset(name) for name in names},
                **({"claims": self._claims()} if self._with_claims else {}),
            },
            params={
                "captions": captions,
                "template": catalog.template("report.html"),
                "validation_per_class": {name: plan.validation_per_class(name) for name in names},
            },
            code=sorted({entry["summary"] for entry in captions} - {""}),
        )

    def _pairs(self) -> Task:
        """Fig. 5's pairs on all datasets and, where it was tried on them, the handshake."""
        datasets = self._chosen_on("fig5") or self.plan.datasets
        tables = [_figure("fig5").table(self.plan, name) for name in datasets]
        tried = [
            _figure("understanding").table(self.plan, n) for n in self._chosen_on("understanding")
        ]
        return Task(
            rule="collect",
            step="isolect.pipeline.joining:join_pairs",
            output="collected/pairs/{key}.parquet",
            inputs={"tables": tables + tried},
            params={"pair_tables": len(tables)},
        )

    def _metrics(self) -> Task:
        return Task(
            rule="metrics",
            step="isolect.pipeline.joining:write_metrics",
            output="reports/metrics/{key}.json",
            inputs={"pairs": self._pairs()} if self._chosen_on("fig5") else {},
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


def _figure(name: str) -> Figure:
    return next(figure for figure in catalog.FIGURES if figure.name == name)
