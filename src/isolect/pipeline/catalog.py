"""Every figure that can be asked for by name.

To add some, put a module in `experiments/` with a list `FIGURES` and, if their tables test claims,
a dict `CLAIMS`: figure name -> "module:function", from that table to `claims.verdicts.Claim`s.
A dict `SUMMARIES` likewise names functions that make a short table of text for the report.
"""

import pkgutil
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from isolect.errors import IsolectError
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan

Shown = Sequence[tuple[Figure, str]]  # figures, each with its dataset

_EXPERIMENTS = [
    import_module(f"isolect.experiments.{module.name}")
    for module in pkgutil.iter_modules([str(Path(__file__).parents[1] / "experiments")])
]


def _reading_order(figure: Figure) -> tuple[bool, bool, str]:
    """The paper's figures by number, then the others on data as listed, then those on tasks."""
    numbered = re.fullmatch(r"fig(A?)(\d+)", figure.name)
    place = f"{numbered[1] or 0}{numbered[2]:0>3}" if numbered else ""
    return not figure.per_dataset, not numbered, place


def _hooks(name: str) -> dict[str, str]:
    return {k: hook for module in _EXPERIMENTS for k, hook in getattr(module, name, {}).items()}


FIGURES: list[Figure] = sorted(
    (figure for module in _EXPERIMENTS for figure in getattr(module, "FIGURES", [])),
    key=_reading_order,
)
CLAIMS, SUMMARIES = _hooks("CLAIMS"), _hooks("SUMMARIES")


def chosen(plan: Plan) -> Shown:
    """The bare build: the default figures, unless `figures` lists others for all or for one set."""
    known = [figure.name for figure in FIGURES]

    def is_wanted(figure: Figure, dataset: str) -> bool:
        own = plan.config.get("per_dataset", {}).get(dataset, {})
        names = own.get("figures") or plan.config.get("figures")
        if unknown := [name for name in names or [] if name not in known]:
            raise IsolectError(f"Unknown figure {unknown[0]!r}. Use any of {', '.join(known)}.")
        is_usual = figure.default or (figure.name == "commnet_own" and bool(plan.own_tasks))
        return figure.name in names if names else is_usual

    offered = [(f, name) for f in FIGURES for name in (plan.datasets if f.per_dataset else [""])]
    return [pair for pair in offered if is_wanted(*pair)]


def judges(shown: Shown) -> list[dict[str, str]]:
    """What `judge_claims` needs to know of the figures that test claims."""
    return [
        {"stem": figure.stem(dataset), "figure": figure.name, "judge": CLAIMS[figure.name]}
        for figure, dataset in shown
        if figure.name in CLAIMS
    ]


def captions(shown: Shown) -> list[dict[str, str]]:
    """What `write_report` needs to know of the figures."""
    return [
        {
            "stem": f.stem(dataset),
            "title": f.title,
            "caption": f.caption,
            "summary": SUMMARIES.get(f.name, ""),
            "target": f.target(dataset),
        }
        for f, dataset in shown
    ]


def template(name: str) -> str:
    """A document's template. It travels as a parameter, so that editing it changes the key."""
    return (Path(__file__).parents[1] / "figures/templates" / f"{name}.jinja").read_text("utf-8")
