"""Fig. 5: the loss between strangers against the overlap of their data."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.evaluation.losses import replicates, whole_messages
from isolect.figures import controls
from isolect.figures.paper.comparisons import draw_groups
from isolect.figures.style import canvas, channel_lines, letter

_PANELS_PER_ROW = 3


def draw(pairs: pd.DataFrame) -> Figure:
    pairs, lines = whole_messages(pairs), channel_lines(pairs["channel"])
    if pairs["overlap"].nunique() > 1:
        return draw_series(pairs, "channel", lines)
    title = f"Overlap p = {pairs['overlap'].iloc[0]:g}"
    return draw_groups(pairs.assign(group=title, condition=pairs["channel"]), {title: lines})


def draw_series(
    pairs: pd.DataFrame, by: str, lines: Mapping[str, Mapping[str, Any]], evenly: bool = False
) -> Figure:
    """Left, the paper's view. Right, each value of `by` from zero, beside its controls."""
    losses, spread = replicates(pairs, [by, "overlap"])
    overlaps = sorted(losses["overlap"].unique())
    losses["x"] = losses["overlap"].map(overlaps.index) if evenly else losses["overlap"]
    columns = 2 if len(lines) == 4 else min(len(lines), _PANELS_PER_ROW)
    rows = math.ceil(len(lines) / columns)

    figure = canvas(1.1 + 1.9 * rows)
    grid = figure.add_gridspec(rows, 1 + columns, width_ratios=[1.6] + [3 / columns] * columns)
    axes = [figure.add_subplot(grid[:, 0], title="Strangers' loss,\nmagnified")]
    plot_magnified(axes[0], losses, "x", by, lines)
    for index, (name, line) in enumerate(lines.items()):
        series = losses[losses[by] == name]
        row, column = divmod(index, columns)
        ax = figure.add_subplot(grid[row, 1 + column])
        controls.plot_controls(ax, series, "x", **line)
        controls.mark_blind(ax, losses)
        controls.name_references(ax, series)
        ax.set(title=f"{name}\n{controls.understood_text(series)}", xlabel="Overlap p")
        ax.tick_params(labelleft=column == 0)
        axes.append(ax)

    for ax in axes:
        if evenly:
            crowded = len(overlaps) > 5
            ax.set_xticks(range(len(overlaps)), [f"{p:g}" for p in overlaps], rotation=90 * crowded)
            ax.set_xlim(-0.4, len(overlaps) - 0.6)
        else:
            tick_overlaps(ax)
    letter(axes)
    controls.controls_legend(figure, spread)
    return figure


def plot_magnified(
    ax: Axes, losses: pd.DataFrame, x: str, by: str, lines: Mapping[str, Mapping[str, Any]]
) -> None:
    for name, line in lines.items():
        controls.plot_spread(ax, losses[losses[by] == name], x, "stranger", label=name, **line)
    ax.set(xlabel=controls.OVERLAP_LABEL, ylabel=controls.LOSS_LABEL)
    ax.grid(axis="y")
    low, high = ax.get_ylim()
    short = max(map(len, lines)) <= 5
    columns = 3 if short else 2
    ax.set_ylim(low, high + 0.1 * math.ceil(len(lines) / columns) * (high - low))
    look = {"columnspacing": 0.9, "handlelength": 1.3, "handletextpad": 0.4, "borderaxespad": 0}
    over_grid = {"frameon": True, "edgecolor": "none", "framealpha": 1}
    ax.legend(loc="upper center", ncols=columns, **look, **over_grid)


def tick_overlaps(ax: Axes) -> None:
    ax.set(xlim=(-0.01, 1.01), xticks=[0.1, 0.3, 0.5, 0.7, 0.9])
