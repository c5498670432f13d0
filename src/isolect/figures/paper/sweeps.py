"""Figs. 6, 8 and 9: the loss between strangers against tokens and codebook size."""

import pandas as pd
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.evaluation.losses import mean_losses, replicates, whole_messages
from isolect.figures import controls
from isolect.figures.paper.overlap import plot_magnified, tick_overlaps
from isolect.figures.style import INK, MUTED, Lines, channel_line, channel_lines, letter, panels


def draw_tokens(pairs: pd.DataFrame) -> Figure:
    figure = _draw_sweep(pairs, "channel", channel_lines(pairs["channel"]))
    _tick_tokens(*figure.axes)
    return figure


def draw_codebook_sizes(pairs: pd.DataFrame) -> Figure:
    sizes = sorted(pairs["codebook_size"].unique())
    figure = _draw_sweep(pairs, "codebook_size", dict.fromkeys(sizes, channel_line("vq1")))
    setp(figure.axes, xlabel="Codes L")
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
    _tick_tokens(*axes[:, 1])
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
    speakers, seeds = (mean_losses(pairs, [by, "seed", *more]) for more in (["speaker"], []))
    ink = {f"{part}props": {"color": MUTED, "lw": 0.7} for part in ("whisker", "cap", "median")}
    for place, (condition, line) in enumerate(lines.items()):
        values = speakers.loc[speakers[by] == condition, "stranger"].dropna()
        box = {"fc": (line["color"], 0.35), "ec": MUTED, "lw": 0.7}
        look = {"widths": 0.6, "whis": (0, 100), "patch_artist": True, "boxprops": box, **ink}
        boxes.boxplot(values, positions=[place], **look)
    paired = seeds.pivot(index=by, columns="seed", values="stranger").loc[list(lines)]
    boxes.plot(paired.to_numpy(), ".-", color=INK, markersize=4, linewidth=0.5, zorder=3)
    boxes.set_xticks(range(len(lines)), map(str, lines))
    boxes.set(title="Strangers (lines: seeds)", xlim=(-0.6, len(lines) - 0.4))
    boxes.grid(axis="y")

    losses, _ = replicates(pairs, [by])
    controls.plot_conditions(controlled, losses, by, lines)
    controls.mark_blind(controlled, losses)
    controls.name_references(controlled, losses)
    controlled.set_title("With controls")


def _tick_tokens(*axes: Axes) -> None:
    for ax in axes:
        names = [label.get_text().removeprefix("vq") for label in ax.get_xticklabels()]
        ax.set(xticklabels=names, xlabel="Tokens N")
