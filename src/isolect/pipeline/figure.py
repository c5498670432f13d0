"""A figure: one tidy table, and the function that draws it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task


@dataclass(frozen=True)
class Figure:
    """Gives the targets results/figures/STEM.{pdf,png} and results/tables/STEM.parquet."""

    name: str
    table: Callable[[Plan, str], Task]  # given the dataset's name, or "" unless per_dataset
    draw: str  # "module:function", from the table's DataFrame to a matplotlib figure
    title: str
    caption: str
    per_dataset: bool = True
    default: bool = True  # part of the bare `snakemake` build and its report
    extras: Sequence[tuple[str, str]] = ()  # (suffix, "module:function" step of output and table)

    def stem(self, dataset: str = "") -> str:
        return f"{self.name}_{dataset}" if self.per_dataset else self.name

    def target(self, dataset: str = "", suffix: str = ".pdf") -> str:
        """The fixed name under which a user asks for it."""
        return f"results/figures/{self.stem(dataset)}{suffix}"

    def targets(self, dataset: str = "") -> list[str]:
        return [self.target(dataset, suffix) for suffix in [".pdf", *dict(self.extras)]]

    def drawing(self, plan: Plan, dataset: str = "") -> Task:
        """The task that writes figure.pdf and, beside it, figure.png."""
        return Task(
            rule="draw",
            step="isolect.figures.render:render",
            output=f"drawings/{self.stem(dataset)}/{{key}}/figure.pdf",
            inputs={"table": self.table(plan, dataset)},
            params={"draw": self.draw, "footer": plan.config.get("footer", True)},
            code=[self.draw],
        )

    def extra(self, plan: Plan, dataset: str, suffix: str) -> Task:
        return Task(
            rule="animate",
            step=dict(self.extras)[suffix],
            output=f"extras/{self.stem(dataset)}/{{key}}{suffix}",
            inputs={"table": self.table(plan, dataset)},
        )
