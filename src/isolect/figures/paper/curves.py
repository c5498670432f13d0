"""Losses during training: every channel's own, and Figs. 12 and 14."""

import math
import textwrap
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.channels.settings import RECIPES
from isolect.claims.trends import once_started, with_tokens
from isolect.evaluation.traces import settled
from isolect.figures.controls import BLIND, LOSS_LABEL
from isolect.figures.style import (
    INK,
    MUTED,
    Lines,
    canvas,
    channel_lines,
    legend,
    letter,
    panels,
    tick_at,
    tick_names,
)

STEP_LABEL = "Training step"
PLAIN = {"color": INK, "marker": "o"}
CONTROL = {"color": MUTED, "marker": "s", "markerfacecolor": "white", "linestyle": "--"}
_MARKERS_PER_LINE = 5


def plot_by_channel(ax: Axes, rows: pd.DataFrame, x: str, y: str) -> None:
    """One line per channel: the mean over agents and seeds, in a band from least to most seed."""
    per_seed = rows.groupby(["channel", x, "seed"])[y].mean()
    lines = channel_lines(rows["channel"])
    for index, (channel, line) in enumerate(lines.items()):
        summary = per_seed[channel].groupby(x).agg(["mean", "min", "max"])
        spacing = max(1, len(summary) // _MARKERS_PER_LINE)
        staggered = (index * spacing // len(lines), spacing)
        ax.plot(summary["mean"], markevery=staggered, markersize=4.3, **line)
        band = {"color": line["color"], "alpha": 0.16, "linewidth": 0}
        ax.fill_between(summary.index, summary["min"], summary["max"], **band)
    ax.grid(axis="y")


def finish(figure: Figure, rows: pd.DataFrame, others: Lines | None = None) -> Figure:
    """Letter the panels, and name the channels and `others` below them all."""
    letter(figure.axes)
    seeds = rows["seed"].nunique()
    note = f"mean and range over {seeds} seeds" if seeds > 1 else "one seed"
    lines = {**channel_lines(rows["channel"]), **(others or {}), f"({note})": {"linestyle": ""}}
    legend(figure, lines).get_texts()[-1].set_color(MUTED)
    return figure


def plot_by_tokens(ax: Axes, rows: pd.DataFrame, y: str, **line: Any) -> None:
    """The mean of `y` against the number of tokens, with a bar from least to most seed."""
    per_seed = with_tokens(rows).groupby(["tokens", "seed"])[y].mean()
    summary = per_seed.groupby("tokens").agg(["mean", "min", "max"])
    (drawn,) = ax.plot(summary["mean"], **line)
    ax.vlines(summary.index, summary["min"], summary["max"], drawn.get_color(), linewidth=0.8)
    ax.set(xscale="log", xlabel="Tokens N")
    tick_at(ax.xaxis, summary.index)
    ax.grid(axis="y")


def draw_quantisation(curves: pd.DataFrame) -> Figure:
    figure, (over_time, (mean, total)) = panels(
        2, 2, height=4.5, sharey="row", subplot_kw={"yscale": "log"}
    )
    for ax, recipe, look in zip(over_time, RECIPES, (PLAIN, CONTROL), strict=True):
        rows = curves[curves["recipe"] == recipe]
        plot_by_channel(ax, rows, "step", "quantisation_loss")
        ax.set(title=f"{recipe.capitalize()} recipe", xlabel=STEP_LABEL)
        late = with_tokens(rows[settled(rows["step"])])
        late["summed"] = late["quantisation_loss"] * late["tokens"]
        plot_by_tokens(mean, late, "quantisation_loss", label=recipe, **look)
        plot_by_tokens(total, late, "summed", **look)
    over_time[0].set_ylabel("Quantisation loss")
    mean.set(title="Last quarter, mean over tokens", ylabel="Quantisation loss")
    total.set_title("Last quarter, sum over tokens")
    mean.legend(loc="lower left")
    return finish(figure, curves)


def draw_cross_training(curves: pd.DataFrame) -> Figure:
    lines = channel_lines(curves["channel"])
    many = len(lines) > 6
    figure, axes = panels(2, 1, height=6.5) if many else panels(1, 2, 2.9, width_ratios=[2, 1])
    over_time, overall = axes.flat
    plot_by_channel(over_time, curves, "step", "test_loss")
    over_time.axhline(curves["blind_loss"].mean(), **BLIND)
    over_time.set(title="During cross-training", xlabel=STEP_LABEL, yscale="log")
    over_time.set_ylabel("Own-listener test loss (MSE)")

    means = once_started(curves).groupby(["channel", "seed"])["test_loss"].mean()
    for place, (channel, line) in enumerate(lines.items()):
        overall.bar(place, means[channel].mean(), 0.65, color=line["color"])
        overall.plot([place] * len(means[channel]), means[channel], "o", color=INK, mfc="white")
    tick_names(overall, lines)
    overall.set(title="Mean over training", xlabel="Channel (circles: seeds)")
    return finish(figure, curves, {"blind guess": BLIND})


def draw_training(curves: pd.DataFrame) -> Figure:
    """One panel for each channel: the mean over agents and seeds, and the range of the agents."""
    lines = channel_lines(curves["channel"])
    columns = min(len(lines), 3 if len(lines) in (5, 6, 9) else 4)
    rows = math.ceil(len(lines) / columns)
    figure = canvas(0.8 + 1.7 * rows)
    for index, (channel, line) in enumerate(lines.items()):
        ax = figure.add_subplot(rows, columns, 1 + index, sharey=next(iter(figure.axes), None))
        by_step = curves[curves["channel"] == channel].groupby("step")
        ax.plot(by_step["loss"].mean(), ":", color=line["color"])
        ax.plot(by_step["validation_loss"].mean(), color=line["color"])
        low, high = by_step["validation_loss"].min(), by_step["validation_loss"].max()
        ax.fill_between(low.index, low, high, color=line["color"], alpha=0.16, linewidth=0)
        ax.axhline(curves["blind_loss"].mean(), **BLIND)
        last = by_step["validation_loss"].mean().iloc[-1]
        title = f"{textwrap.fill(channel, 18)}\nends at {last:#.2g}"
        first = index % columns == 0
        ax.set(title=title, xlabel=STEP_LABEL, ylabel=LOSS_LABEL * first, yscale="log")
        ax.tick_params(which="both", labelleft=first)
        ax.grid(axis="y")
    letter(figure.axes)
    entries = {
        "training": {"color": INK, "linestyle": ":"},
        "validation, with the range over agents": {"color": INK},
    }
    legend(figure, {**entries, "blind guess": BLIND})
    return figure
