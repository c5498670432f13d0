"""Fig. 5: the loss between strangers against the overlap of their data."""

import math

import pandas as pd
from matplotlib.figure import Figure

from isolect.evaluation.losses import replicates
from isolect.figures import controls
from isolect.figures.style import canvas, channel_line, in_order, letter

_PANELS_PER_ROW = 3


def draw(pairs: pd.DataFrame) -> Figure:
    """Left, the paper's view. Right, each channel from zero, beside its controls."""
    if "part" in pairs:
        pairs = pairs[pairs["part"] == "both"]
    losses, spread = replicates(pairs, ["channel", "overlap"])
    channels = in_order(losses["channel"])
    columns = 2 if len(channels) == 4 else min(len(channels), _PANELS_PER_ROW)
    rows = math.ceil(len(channels) / columns)

    figure = canvas(1.3 + 1.9 * rows)
    grid = figure.add_gridspec(rows, 1 + columns, width_ratios=[1.6] + [3 / columns] * columns)
    magnified = figure.add_subplot(grid[:, 0], title="Strangers, magnified")
    axes = [magnified]
    for index, channel in enumerate(channels):
        own_rows = losses[losses["channel"] == channel]
        line = channel_line(channel)
        controls.plot_spread(magnified, own_rows, "overlap", "stranger", label=channel, **line)

        row, column = divmod(index, columns)
        ax = figure.add_subplot(grid[row, 1 + column], title=channel, sharex=magnified)
        controls.plot_controls(ax, own_rows, "overlap", **line)
        controls.mark_blind(ax, losses)
        ax.set_title(f"{channel}\n{controls.understood_text(own_rows)}")
        ax.set_xlabel("Overlap p")
        ax.tick_params(labelleft=column == 0)
        axes.append(ax)

    magnified.set(xlabel=controls.OVERLAP_LABEL, ylabel=controls.LOSS_LABEL, xlim=(0, 1))
    magnified.set_xticks([0.1, 0.3, 0.5, 0.7, 0.9])
    magnified.set_title("Strangers' loss,\nmagnified")
    magnified.grid(axis="y")
    magnified.margins(y=0.12)
    magnified.legend(ncols=min(len(channels), 3), columnspacing=0.8, handlelength=1.3)
    letter(axes)
    controls.controls_legend(figure, spread)
    return figure
