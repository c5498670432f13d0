"""Codebooks: how they differ between agents (Figs. 2, 13), and how they are used (Figs. 10, 11)."""

from itertools import cycle
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.artist import setp
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from isolect.channels.settings import RECIPES
from isolect.claims.trends import since_transient
from isolect.figures.paper.curves import (
    CONTROL,
    PLAIN,
    STEP_LABEL,
    finish,
    plot_by_channel,
    plot_by_tokens,
)
from isolect.figures.style import MUTED, letter, panels

_COUNTINGS = {"all": "all look-ups", "equal": "equally many look-ups"}
_EVEN: dict[str, Any] = {"color": MUTED, "linestyle": ":", "linewidth": 0.9}
_MOST_LABELLED_AGENTS = 12
# Paul Tol's muted scheme and a grey: ten agents need more colours than the channels do.
_AGENT_COLOURS = (
    *("#332288", "#88CCEE", "#CC6677", "#DDCC77", "#117733"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#777777"),
)


def draw_embedding(table: pd.DataFrame) -> Figure:
    seed = table["seed"].iloc[0]
    table = table[table["seed"] == seed]
    figure, ((plane, matrix),) = panels(1, 2, height=3.3, width_ratios=[1, 1.05])
    codes = table.dropna(subset="x")
    looks = zip(cycle(_AGENT_COLOURS), cycle("o^s"))
    for (agent, own), (colour, marker) in zip(codes.groupby("agent"), looks, strict=False):
        points = {"s": 3, "alpha": 0.6, "linewidths": 0, "rasterized": True}
        plane.scatter(own["x"], own["y"], color=colour, marker=marker, **points)
        box = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": colour, "lw": 1.2}
        plane.text(
            *own[["x", "y"]].mean(), str(agent), ha="center", va="center", size=6.5, bbox=box
        )
    label = "{} principal axis ({:.0%} of the variance)".format
    plane.set_xlabel(label("First", codes["x_share"].iloc[0]))
    plane.set_ylabel(label("Second", codes["y_share"].iloc[0]))
    plane.set_title(f"Codes, by agent (seed {seed})")

    pairs = table.dropna(subset="other").astype({"other": int})
    cosines = pairs.pivot(index="agent", columns="other", values="cosine")
    sns.heatmap(
        cosines,
        vmin=0,
        vmax=1,
        cmap="cividis",
        square=True,
        annot=len(cosines) <= _MOST_LABELLED_AGENTS,
        fmt=".2f",
        annot_kws={"size": 5.5},
        cbar_kws={"label": "Cosine with the closest code", "shrink": 0.85},
        ax=matrix,
    )
    matrix.set(title=f"Similarity of codebooks (seed {seed})", xlabel="Other agent", ylabel="Agent")
    matrix.tick_params(length=0, labelrotation=0)
    letter([plane, matrix])
    return figure


def draw_distances(distances: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 4, height=4.2, sharex=True)
    measures = {
        "eq5_distance": "Eq. 5 distance",
        "eq5_change": "Its change after\nthe transient",
        "code_length": "Length of the codes",
        "shape_distance": "Order- and\nscale-free",
    }
    measured = since_transient(distances)
    for row, recipe in zip(axes, RECIPES, strict=True):
        rows, later = (table[table["recipe"] == recipe] for table in (distances, measured))
        for ax, (measure, title) in zip(row, measures.items(), strict=True):
            plot_by_channel(ax, later if measure == "eq5_change" else rows, "step", measure)
            ax.set_title(title)
        distance, change, length, shape = row
        distance.set_yscale("log")
        length.set_yscale("log")
        shape.set_ylim(0, 1.08 * distances["shape_distance"].max())
        change.axhline(0, **_EVEN)
        change.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if unfinished := set(distances["channel"]) - set(later["channel"]):
            text = f"{', '.join(sorted(unfinished))}: the transient\noutlasts training"
            change.text(
                0.04, 0.98, text, transform=change.transAxes, va="top", size=6.3, color=MUTED
            )
        row[0].set_ylabel(f"{recipe.capitalize()} recipe", weight="bold")
    setp(axes[-1], xlabel=STEP_LABEL)
    return finish(figure, distances)


def draw_evenness(usage: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2, height=4.7, sharey="col", subplot_kw={"yscale": "log"})
    codes = usage["rank"].max()
    for (ranked, variance), recipe in zip(axes, RECIPES, strict=True):
        rows = usage[usage["recipe"] == recipe]
        plot_by_channel(ranked, rows[rows["counting"] == "all"], "rank", "share")
        ranked.axhline(1 / codes, **_EVEN)
        ranked.set(title=f"{recipe.capitalize()} recipe: shares", ylabel="Share of look-ups")
        ranked.set(xlabel="Codes, most used first", ylim=(0.01 / codes, 1))
        for (counting, label), look in zip(_COUNTINGS.items(), (PLAIN, CONTROL), strict=True):
            counted = rows[rows["counting"] == counting]
            plot_by_tokens(variance, counted, "share_variance", label=label, **look)
        variance.set(title=f"{recipe.capitalize()} recipe: unevenness", ylabel="Variance of shares")
    axes[0, 1].legend()
    return finish(figure, usage, {"even use": _EVEN})


def draw_codes_used(curves: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2, height=4.5, sharex=True, sharey=True)
    for row, recipe in zip(axes, RECIPES, strict=True):
        for ax, (counting, label) in zip(row, _COUNTINGS.items(), strict=True):
            plot_by_channel(ax, curves[curves["recipe"] == recipe], "step", f"used_{counting}")
            ax.set(title=f"{recipe.capitalize()} recipe, {label}", ylim=(-0.02, 1.03))
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        row[0].set_ylabel("Codes used in a step")
    setp(axes[-1], xlabel=STEP_LABEL)
    return finish(figure, curves)
