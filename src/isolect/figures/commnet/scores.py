"""A CommNet task's learning curves, and its final scores beside the published ones."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from isolect.claims.commnet import families, method, variant_names
from isolect.commnet.published import BUDGETS, NOTE, UNCONFIRMED, published_score
from isolect.figures.commnet.style import label, look, percent, score_axis
from isolect.figures.style import INK, letter, panels

DASHES = ("-", "--", ":")


def draw(table: pd.DataFrame) -> Figure:
    task = table.task.iloc[0]
    family = families(table)
    table = table.assign(variant=variant_names(table), family=family)
    groups = [rows for _, rows in table.groupby(["family", "variant"], sort=False)]
    figure, axes = panels(
        1, 2, height=3.0, sharey=True, width_ratios=[4, np.clip(len(groups), 3, 6)]
    )
    curves, finals = axes[0]
    dashes = dict(zip(family.unique(), DASHES, strict=False))
    for place, rows in enumerate(groups):
        _draw_curve(curves, rows, dashes[rows.family.iloc[0]])
        _draw_final(finals, place, rows[rows.final])

    score_axis(curves, table)
    curves.xaxis.set_major_formatter(EngFormatter(sep=""))
    curves.set_xlabel("environment steps")
    curves.set_title(method(table))
    curves.legend(ncols=1 + len(groups) // 7)
    names = [f"{label(rows.variant.iloc[0])}\n{rows.family.iloc[0]}" for rows in groups]
    names = [name.replace(", ", "\n").replace(" symbols", "") for name in names]
    finals.set_xticks(range(len(groups)), names, rotation=90 if len(groups) > 5 else 0, size=6.5)
    finals.set_xlim(-0.6, len(groups) - 0.3)
    finals.grid(axis="y")
    finals.set_title(f"Final, on {table[table.final].episodes.iloc[0]:,} episodes")
    budget = f" ({BUDGETS[task] / 1e6:g}M steps)" if task in BUDGETS else ""
    keys = [Line2D([], [], color=INK, ls="", marker=marker, ms=5) for marker in "o_"]
    figure.legend(
        keys, ["ours, one mark per seed", NOTE + budget], loc="outside lower center", ncols=2
    )
    letter(axes[0])
    return figure


def _draw_curve(ax: Axes, rows: pd.DataFrame, dash: str) -> None:
    # Where episodes end early, seeds reach an evaluation at slightly different steps.
    points = rows.groupby(rows.groupby("seed").cumcount())
    steps, first = points.env_steps.mean(), rows.iloc[0]
    style = look(first.variant)
    name = f"{label(first.variant)}, {first.family}"
    ax.plot(steps, points.score.mean(), ls=dash, label=name, ms=2.5, **style)
    low, high = points.score.min(), points.score.max()
    ax.fill_between(steps, low, high, color=style["color"], alpha=0.15, lw=0)


def _draw_final(ax: Axes, place: int, rows: pd.DataFrame) -> None:
    first, mean = rows.iloc[0], rows.score.mean()
    style = look(first.variant)
    text: dict[str, Any] = {"textcoords": "offset points", "size": 6, "va": "center"}
    ax.plot([place - 0.06] * len(rows), rows.score, ls="", ms=4.5, alpha=0.8, **style)
    ax.annotate(
        percent(mean), (place - 0.06, mean), (-4, 0), ha="right", color=style["color"], **text
    )
    theirs = published_score(first.task, first.module, first.training, first.variant)
    if pd.notna(theirs):
        ax.plot(place + 0.06, theirs, marker="_", ms=6, color=INK)
        ax.annotate(percent(theirs) + UNCONFIRMED, (place + 0.06, theirs), (4, 0), **text)
