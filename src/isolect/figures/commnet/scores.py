"""CommNet's scores: during training, against a message's bits, and among strangers."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from isolect.claims.commnet import families, method, variant_names
from isolect.commnet.published import BUDGETS, NOTE, UNCONFIRMED, published_score
from isolect.commnet.tasks.registry import OWN_TASK, TASKS
from isolect.figures.style import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    channel_lines,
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
    "tarmac": ("TarMAC", BLUE, "P"),
    "ic3net": ("IC3Net", GREEN, "h"),
}
TEAMS = {
    "familiar": ("all from one run", BLUE, "o"),
    "strangers": ("from two runs", VERMILION, "s"),
    "strangers_muted": ("hearing only their own kind", SKY, "^"),
    "strangers_handshake": ("after the handshake", GREEN, "D"),
    "strangers_ideal": ("with ideal translation", ORANGE, "*"),
}
THROUGH = "cars: how many get through in an episode"
DASHES = ("-", "--", ":")


def draw(table: pd.DataFrame) -> Figure:
    task = table.task.iloc[0]
    table = table.assign(variant=variant_names(table), family=families(table))
    groups = table.groupby(["family", "variant"], sort=False)
    figure, axes = panels(
        1, 2, height=3.0, sharey=True, width_ratios=[4, np.clip(len(groups), 3, 6)]
    )
    curves, finals = axes[0]
    dashes = dict(zip(table.family.unique(), cycle(DASHES)))
    styles = looks(table)
    names = []
    for place, ((kind, variant), rows) in enumerate(groups):
        name, last = f"{label(variant)}, {kind}", rows[rows.final]
        _draw_curve(curves, rows, name, ls=dashes[kind], **styles[variant])
        _draw_final(finals, place, last, styles[variant])
        names.append((name + _through(last)).replace(", ", "\n").replace(" symbols", ""))

    score_axis(curves, table)
    curves.set_title(method(table))
    curves.legend(ncols=1 + len(groups) // 7)
    finals.set_xticks(range(len(groups)), names, rotation=90 if len(groups) > 5 else 0, size=6.5)
    finals.set_xlim(-0.6, len(groups) - 0.3)
    finals.grid(axis="y")
    finals.set_title(f"Final, on {table[table.final].episodes.iloc[0]:,} episodes")
    if "cars_through" in table:
        finals.set_xlabel(THROUGH)
    budget = f" ({BUDGETS[task] / 1e6:g}M steps)" if task in BUDGETS else ""
    keys = [Line2D([], [], color=INK, ls="", marker=marker, ms=5) for marker in "o_"]
    figure.legend(
        keys, ["ours, one mark per seed", NOTE + budget], loc="outside lower center", ncols=2
    )
    letter(axes[0])
    return figure


def draw_own(table: pd.DataFrame) -> Figure:
    """A panel for each of the user's tasks."""
    table = table.assign(variant=variant_names(table))
    tasks, styles = table.groupby("task", sort=False), looks(table)
    columns = min(len(tasks), 2)
    lines = -(-len(tasks) // columns)
    figure, axes = panels(lines, columns, height=2.7 * lines, width=2.4 + 2.4 * columns)
    for ax, (task, runs) in zip(axes.flat, tasks, strict=False):
        for variant, rows in runs.groupby("variant", sort=False):
            name = f"{label(variant)}: {rows[rows.final].score.mean():.3g}"
            _draw_curve(ax, rows, name, **styles[variant])
        ax.set(title=f"{task} ({method(runs)})", ylabel=OWN_TASK["metric"])
        ax.grid(axis="y")
        ax.legend(title="final mean")
    for ax in axes.flat[len(tasks) :]:
        ax.remove()
    return figure


def _through(rows: pd.DataFrame) -> str:
    return f", {rows.cars_through.mean():.1f} cars" if "cars_through" in rows else ""


def _draw_curve(ax: Axes, rows: pd.DataFrame, name: str, **style: Any) -> None:
    # Where episodes end early, seeds reach an evaluation at slightly different steps.
    points = rows.groupby(rows.groupby("seed").cumcount())
    steps = points.env_steps.mean()
    ax.plot(steps, points.score.mean(), label=name, ms=2.5, **style)
    low, high = points.score.min(), points.score.max()
    ax.fill_between(steps, low, high, color=style["color"], alpha=0.15, lw=0)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set_xlabel("environment steps")


def _draw_final(ax: Axes, place: int, rows: pd.DataFrame, style: dict[str, Any]) -> None:
    first, mean = rows.iloc[0], rows.score.mean()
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
        name = f"{label(variant)}: {percent(rows.score.mean())}{_through(rows)}"
        ax.plot(
            rows.bits, rows.score, ls="", ms=4.5, alpha=0.85, label=name, **looks(table)[variant]
        )
    score_axis(ax, table)
    ax.set_xscale("symlog", linthresh=2, linscale=0.3)
    ax.set_xlim(-1, 2 * table.bits.max())
    tick_at(ax.xaxis, table.bits)
    ax.set_xlabel("bits per message (a continuous value counts as 32)")
    ax.set_title(method(table))
    figure.legend(loc="outside right upper", title="means; one mark per seed")
    return figure


def draw_strangers(table: pd.DataFrame) -> Figure:
    table = table.assign(variant=variant_names(table))
    variants = list(table.variant.unique())
    figure, axes = panels(height=2.9)
    ax = axes[0, 0]
    shifts = np.linspace(-0.34, 0.34, len(TEAMS))
    for shift, (team, (name, colour, marker)) in zip(shifts, TEAMS.items(), strict=True):
        rows = table[table.team == team]
        places = rows.variant.map(variants.index).astype(float) + shift
        ax.plot(places, rows.score, marker, color=colour, mew=0, ms=4.5, alpha=0.85, label=name)
        text = {"textcoords": "offset points", "ha": "center", "size": 5.5, "color": colour}
        for place, seeds in rows.groupby(places):
            mean = 100 * seeds.score.mean()
            short = f"{mean:.{int(mean < 9.95)}f}"  # a third digit would touch its neighbour
            ax.annotate(short, (place, seeds.score.max()), (0, 5), **text)
            if "cars_through" in seeds:
                ax.annotate(f"{seeds.cars_through.mean():.1f}", (place, 0), (0, 3), **text)
    score_axis(ax, table)
    bits = table.groupby("variant").bits.first()
    ax.set_xticks(
        range(len(variants)), [f"{label(v)}\n{round(bits[v], 1):g} bits" for v in variants]
    )
    ax.set_title(f"Mixed teams ({method(table)}): mean percentages, and at the foot cars through")
    figure.legend(loc="outside lower center", ncols=len(TEAMS))
    return figure


def label(variant: Any) -> str:
    return _CONTROLLERS[variant][0] if variant in _CONTROLLERS else variant


def looks(table: pd.DataFrame) -> dict[Any, dict[str, Any]]:
    """Keywords for `plot`, for each variant in the table."""
    return channel_lines(set(table.variant) - set(_CONTROLLERS)) | {
        name: {"color": colour, "marker": marker, "markeredgewidth": 0}
        for name, (_, colour, marker) in _CONTROLLERS.items()
    }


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
