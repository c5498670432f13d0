"""Figs. 6, 8 and 9: the loss between strangers against tokens and codebook size."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.evaluation.losses import mean_losses, replicates, whole_messages
from isolect.figures import controls
from isolect.figures.paper.overlap import plot_magnified, tick_overlaps
from isolect.figures.style import INK, MUTED, channel_line, channel_lines, letter, panels

Lines = Mapping[Any, Mapping[str, Any]]


def draw_tokens(pairs: pd.DataFrame) -> Figure:
    figure = _draw_sweep(pairs, "channel", channel_lines(pairs["channel"]))
    for ax in figure.axes:
        _tick_tokens(ax)
    return figure


def draw_codebook_sizes(pairs: pd.DataFrame) -> Figure:
    sizes = sorted(pairs["codebook_size"].unique())
    figure = _draw_sweep(pairs, "codebook_size", dict.fromkeys(sizes, channel_line("vq1")))
    for ax in figure.axes:
        ax.set_xlabel("Codes L")
    return figure


def draw_overlap_and_tokens(pairs: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2, height=4.8)
    by_overlap = whole_messages(pairs[pairs["sweep"] == "overlap"])
    losses, spread = replicates(by_overlap, ["channel", "overlap"])
    lines = channel_lines(losses["channel"])
    plot_magnified(axes[0, 0], losses, "overlap", "channel", lines)
    for channel, line in lines.items():
        controls.plot_controls(axes[1, 0], losses[losses["channel"] == channel], "overlap", **line)
    controls.mark_blind(axes[1, 0], losses)
    for ax, title in zip(axes[:, 0], ["Strangers, magnified", "With controls"], strict=True):
        ax.set(title=title, xlabel=controls.OVERLAP_LABEL, ylabel=controls.LOSS_LABEL)
        tick_overlaps(ax)

    by_tokens = pairs[pairs["sweep"] == "tokens"]
    _plot_sweep(axes[0, 1], axes[1, 1], by_tokens, "channel", channel_lines(by_tokens["channel"]))
    for ax in axes[:, 1]:
        _tick_tokens(ax)
    letter(axes.flat)
    controls.controls_legend(figure, spread)
    return figure


def _draw_sweep(pairs: pd.DataFrame, by: str, lines: Lines) -> Figure:
    figure, ((boxes, controlled, own),) = panels(1, 3, height=2.8, width_ratios=[1.15, 1.15, 1])
    _plot_sweep(boxes, controlled, pairs, by, lines)
    losses, spread = replicates(pairs, [by])
    for place, (condition, line) in enumerate(lines.items()):
        values = losses.loc[losses[by] == condition, "own"]
        own.errorbar(place, values.mean(), values.std(), **controls.OWN, color=line["color"])
    own.set(title="Own listener, magnified", xlim=controlled.get_xlim())
    own.set_xticks(range(len(lines)), map(str, lines))
    own.grid(axis="y")
    boxes.set_ylabel(controls.LOSS_LABEL)
    letter(figure.axes)
    controls.controls_legend(figure, spread, markers_only=True)
    return figure


def _plot_sweep(boxes: Axes, controlled: Axes, pairs: pd.DataFrame, by: str, lines: Lines) -> None:
    places = {condition: place for place, condition in enumerate(lines)}
    speakers, seeds = (mean_losses(pairs, [by, "seed", *more]) for more in (["speaker"], []))
    for condition, line in lines.items():
        values = speakers.loc[speakers[by] == condition, "stranger"]
        sns.boxplot(
            x=[places[condition]] * len(values),
            y=values.to_numpy(),
            native_scale=True,
            width=0.6,
            whis=(0, 100),
            color=line["color"],
            boxprops={"facecolor": (line["color"], 0.35)},
            linecolor=MUTED,
            linewidth=0.7,
            ax=boxes,
        )
    paired = seeds.assign(place=seeds[by].map(places)).pivot(index="place", columns="seed")
    boxes.plot(paired["stranger"], ".-", color=INK, markersize=4, linewidth=0.5, zorder=3)
    boxes.set_xticks(range(len(lines)), map(str, lines))
    boxes.set(title="Strangers (lines: seeds)", xlim=(-0.6, len(lines) - 0.4))
    boxes.grid(axis="y")

    losses, _ = replicates(pairs, [by])
    controls.plot_conditions(controlled, losses, by, lines)
    controls.mark_blind(controlled, losses)
    controls.name_references(controlled, losses)
    controlled.set_title("With controls")


def _tick_tokens(ax: Axes) -> None:
    names = [label.get_text().removeprefix("vq") for label in ax.get_xticklabels()]
    ax.set_xticks(ax.get_xticks(), names)
    ax.set_xlabel("Tokens N")
