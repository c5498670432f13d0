"""Figs. 6, 8 and 9: the loss between strangers against tokens and codebook size."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.channels.lookup import token_count
from isolect.claims.labels import as_reached
from isolect.evaluation.losses import mean_losses, replicates, whole_messages
from isolect.figures import controls
from isolect.figures.paper.overlap import plot_magnified, plot_with_controls, tick_overlaps
from isolect.figures.style import (
    INK,
    MUTED,
    Lines,
    channel_line,
    channel_lines,
    letter,
    panels,
    tick_names,
)


def draw_tokens(pairs: pd.DataFrame) -> Figure:
    return _draw_sweep(*by_tokens(pairs))


def draw_codebook_sizes(pairs: pd.DataFrame) -> Figure:
    sizes = sorted(pairs["codebook_size"].unique())
    lines = dict.fromkeys(sizes, channel_line("vq1"))
    return _draw_sweep(pairs.assign(condition=pairs["codebook_size"]), lines, "Codes L")


def draw_overlap_and_tokens(pairs: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2, height=4.8 + 0.1 * pairs["channel"].nunique())
    by_overlap = whole_messages(pairs[pairs["sweep"] == "overlap"])
    losses, spread = replicates(as_reached(by_overlap), ["channel", "overlap"])
    lines = channel_lines(losses["channel"])
    plot_magnified(axes[0, 0], losses, "overlap", "channel", lines)
    plot_with_controls(axes[1, 0], losses)
    for ax, title in zip(axes[:, 0], ["Strangers, magnified", "With controls"], strict=True):
        ax.set(title=title, xlabel=controls.OVERLAP_LABEL, ylabel=controls.LOSS_LABEL)
        tick_overlaps(ax)

    _plot_sweep(axes[0, 1], axes[1, 1], *by_tokens(pairs[pairs["sweep"] == "tokens"]))
    letter(axes.flat)
    controls.controls_legend(figure, spread)
    return figure


def by_tokens(pairs: pd.DataFrame) -> tuple[pd.DataFrame, Lines, str]:
    """vqN stands as N, and any other channel under its name."""
    pairs, lines = whole_messages(pairs), channel_lines(pairs["channel"])
    names = {channel: str(token_count(channel) or channel) for channel in lines}
    if len(set(names.values())) < len(names):  # a user's channel is named by a number
        names = {channel: channel for channel in lines}
    pairs = pairs.assign(condition=pairs["channel"].map(names))
    return pairs, {names[channel]: line for channel, line in lines.items()}, "Tokens N, or channel"


def _draw_sweep(pairs: pd.DataFrame, lines: Lines, xlabel: str) -> Figure:
    """One place for each value of the column `condition`."""
    figure, axes = panels(1, 3, height=2.8) if len(lines) <= 8 else panels(3, 1, height=7)
    boxes, controlled, own = axes.flat
    _plot_sweep(boxes, controlled, pairs, lines, xlabel)
    losses, spread = replicates(pairs, ["condition"])
    summary = losses.groupby("condition", sort=False)["own"].agg(["mean", "std"])
    for place, (condition, line) in enumerate(lines.items()):
        own.errorbar(place, *summary.loc[condition], **controls.OWN, color=line["color"])
    far_apart = summary["mean"].max() > 5 * summary["mean"].min()
    own.set(title="Own listener, magnified", xlabel=xlabel, yscale="log" if far_apart else "linear")
    tick_names(own, lines)
    own.grid(axis="y")
    for ax in axes[:, 0]:
        ax.set_ylabel(controls.LOSS_LABEL)
    letter(figure.axes)
    controls.controls_legend(figure, spread, markers_only=True)
    return figure


def _plot_sweep(
    boxes: Axes, controlled: Axes, pairs: pd.DataFrame, lines: Lines, xlabel: str
) -> None:
    losses, _ = replicates(pairs, ["condition"])
    strangers = pairs[pairs["speaker"] != pairs["listener"]]
    ink = {f"{part}props": {"color": MUTED, "lw": 0.7} for part in ("whisker", "cap", "median")}
    for place, (condition, line) in enumerate(lines.items()):
        values = strangers.loc[strangers["condition"] == condition, "loss"]
        box = {"fc": (line["color"], 0.35), "ec": MUTED, "lw": 0.7}
        look: dict[str, Any] = {"widths": 0.6, "whis": (0, 100), "boxprops": box, **ink}
        boxes.boxplot(values, positions=[place], patch_artist=True, **look)
    seeds = mean_losses(pairs, ["condition", "seed"]).set_index(["condition", "seed"])
    paired = seeds["stranger"].unstack().loc[list(lines)]
    boxes.plot(paired.to_numpy(), ".-", color=INK, markersize=4, linewidth=0.5, zorder=3)
    tick_names(boxes, lines)
    boxes.set(title="Strangers (lines: seeds)", xlabel=xlabel)
    boxes.grid(axis="y")
    controls.compress_outliers(boxes, losses)

    controls.plot_conditions(controlled, losses, "condition", lines)
    controls.mark_blind(controlled, losses)
    controls.name_references(controlled, losses)
    controlled.set(title="With controls", xlabel=xlabel)
