"""CommNet's scores: during training, against a message's bits, and among strangers."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from isolect.claims.commnet import families, method, variant_names
from isolect.commnet.published import BUDGETS, NOTE, UNCONFIRMED, published_score
from isolect.commnet.tasks.registry import TASKS
from isolect.figures.style import (
    BLUE,
    INK,
    MUTED,
    PURPLE,
    SKY,
    VERMILION,
    channel_line,
    letter,
    panels,
    tick_at,
)

_CONTROLLERS = {
    "independent": ("independent", MUTED, "X"),
    "fully_connected": ("fully connected", SKY, "p"),
    "discrete": ("discrete symbols", PURPLE, "D"),
    "commnet": ("CommNet", VERMILION, "o"),  # continuous, so it takes the autoencoder's colour
    "commnet_local": ("CommNet, local", INK, "*"),
}
TEAMS = {
    "familiar": ("all from one run", BLUE, "o"),
    "strangers": ("from two runs", VERMILION, "s"),
    "strangers_muted": ("from two runs, hearing only their own kind", SKY, "^"),
}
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


def draw_bits(table: pd.DataFrame) -> Figure:
    table = table.assign(variant=variant_names(table))[table.final]
    figure, axes = panels(height=2.8, width=5.2)
    ax = axes[0, 0]
    quantised = table[table.channel != ""].groupby("bits").score.mean()
    ax.plot(quantised.index, quantised, color=MUTED, lw=0.8)
    for variant, rows in table.groupby("variant", sort=False):
        name = f"{label(str(variant))}: {percent(rows.score.mean())}"
        ax.plot(rows.bits, rows.score, ls="", ms=4.5, alpha=0.85, label=name, **look(str(variant)))
    score_axis(ax, table)
    ax.set_xscale("symlog", linthresh=2, linscale=0.3)
    ax.set_xlim(-1, 2 * table.bits.max())
    tick_at(ax.xaxis, table.bits[table.controller != "discrete"])
    ax.set_xlabel("bits per message (a continuous value counts as 32)")
    ax.set_title(method(table))
    figure.legend(loc="outside right upper", title="mean; one mark per seed")
    return figure


def draw_strangers(table: pd.DataFrame) -> Figure:
    table = table.assign(variant=variant_names(table))
    variants = list(table.variant.unique())
    figure, axes = panels(height=2.9)
    ax = axes[0, 0]
    shifts = np.linspace(-0.27, 0.27, len(TEAMS))
    for shift, (team, (name, colour, marker)) in zip(shifts, TEAMS.items(), strict=True):
        rows = table[table.team == team]
        places = rows.variant.map(variants.index).astype(float) + shift
        ax.plot(places, rows.score, marker, color=colour, mew=0, ms=4.5, alpha=0.85, label=name)
        for place, scores in rows.score.groupby(places):
            above = {"textcoords": "offset points", "ha": "center", "size": 6, "color": colour}
            ax.annotate(f"{100 * scores.mean():.1f}", (place, scores.max()), (0, 5), **above)
    score_axis(ax, table)
    bits = table.groupby("variant").bits.first()
    ax.set_xticks(
        range(len(variants)), [f"{label(v)}\n{round(bits[v], 1):g} bits" for v in variants]
    )
    ax.set_title(f"Mixed teams ({method(table)}); numbers are mean percentages")
    figure.legend(loc="outside lower center", ncols=len(TEAMS))
    return figure


def label(variant: str) -> str:
    return _CONTROLLERS[variant][0] if variant in _CONTROLLERS else variant


def look(variant: str) -> dict:
    """Keywords for `plot`, given a controller or a channel."""
    if variant not in _CONTROLLERS:
        return channel_line(variant)
    _, colour, marker = _CONTROLLERS[variant]
    return {"color": colour, "marker": marker, "markeredgewidth": 0}


def percent(value: float) -> str:
    return f"{100 * value:.3g}%"


def score_axis(ax: Axes, table: pd.DataFrame) -> None:
    """Make y the task's metric. Failure rates span decades, and may be zero."""
    ax.set_ylabel(metric := TASKS[table.task.iloc[0]]["metric"])
    if metric == "failure rate":
        ax.set_yscale("symlog", linthresh=0.001, linscale=0.3)
        ax.set_ylim(0, 1.5)
    ax.yaxis.set_major_formatter(lambda value, _: percent(value))
    ax.grid(axis="y")
