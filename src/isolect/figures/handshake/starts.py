"""Strangers from independent and from common initial weights, beside the controls."""

import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.controls import BLIND, LOSS_LABEL
from isolect.figures.handshake.marks import by_seed, note
from isolect.figures.style import BLUE, INK, MUTED, VERMILION, in_order, letter, panels, tick_names

_BARS = {
    "stranger_shuffled_loss": ("stranger, wrong message", "#cfcfcf"),
    "stranger_loss": ("stranger", VERMILION),
    "loss": ("stranger after the handshake", BLUE),
    "own_loss": ("own listener", MUTED),
}
_TITLES = {False: "Independent initial weights", True: "Common initial weights"}


def draw(table: pd.DataFrame) -> Figure:
    channels = in_order(table["channel"])
    figure, axes = panels(1, 2, 2.8, sharey=True)
    for ax, (common, title) in zip(axes[0], _TITLES.items(), strict=True):
        seeds = by_seed(table[table["common_init"] == common], ["channel"])
        for place, channel in enumerate(channels):
            for number, (column, (name, colour)) in enumerate(_BARS.items()):
                x, each = place + 0.21 * (number - 1.5), seeds[column][seeds["channel"] == channel]
                ax.bar(x, each.mean(), 0.19, color=colour, label=None if place else name)
                ax.plot([x] * len(each), each, ".", color=INK, markersize=2)
                text = f"{each.mean():#.2g}"
                note(ax, text, (x, each.max()), (0, 4), ha="center", rotation=90, size=5.8)
        ax.axhline(table["blind_loss"].mean(), label="blind guess", **BLIND)
        tick_names(ax, channels)
        ax.set_title(title)
        ax.margins(y=0.16)
    axes[0, 0].set_ylabel(f"{LOSS_LABEL}; dots are seeds")
    letter(axes[0])
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
