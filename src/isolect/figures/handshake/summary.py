"""The handshake's headline: its loss over the own listener's, and the Lewis game."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.figures.handshake.marks import BLIND, OWN, by_seed, note, variants
from isolect.figures.style import BLUE, INK, MUTED, in_order, letter, panels

_BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17)}


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 2, 3.2, width_ratios=[1.7, 1])
    channels = in_order(table["channel"])
    _ratios(axes[0, 0], table, channels)
    usual = table[(table["method"] == "refined") & (table["share"] == table["share"].max())]
    _game(axes[0, 1], usual, channels)
    letter(axes[0])
    return figure


def _ratios(ax: Axes, table: pd.DataFrame, channels: list[str]) -> None:
    groups = [(channel, share) for channel in channels for share in sorted(set(table["share"]))]
    methods = variants(table)
    width = 0.84 / len(methods)
    for number, (rows, look) in enumerate(methods):
        seeds = by_seed(rows, ["channel", "share"]).groupby(["channel", "share"])
        for count, (group, own) in enumerate(seeds):
            x = groups.index(group) + (number - (len(methods) - 1) / 2) * width
            ratio, each = own["loss"].mean() / own["own_loss"].mean(), own["loss"] / own["own_loss"]
            fill = look.get("markerfacecolor", look["color"])
            label = None if count else look["label"]
            ax.bar(x, ratio, 0.88 * width, color=fill, edgecolor=look["color"], lw=0.7, label=label)
            ax.plot([x] * len(each), each, ".", color=INK, markersize=2)
            note(ax, f"{ratio:.2f}", (x, max(each.max(), 1)), (0, 3), ha="center")
    counts = table.groupby("share")["anchors"].max()
    ax.set_xticks(range(len(groups)), [f"{c}\n{counts[share]:,} anchors" for c, share in groups])
    ax.axhline(1, color=INK, label="own listener", **OWN)
    ax.set(title="After the handshake", ylabel="Loss / own listener's loss")
    ax.margins(y=0.1)
    ax.legend(ncols=2, **_BELOW)


def _game(ax: Axes, table: pd.DataFrame, channels: list[str]) -> None:
    means = table.groupby("channel").mean(numeric_only=True).loc[channels]
    listeners = [("stranger_", "stranger", "#bbbbbb"), ("", "after", BLUE), ("own_", "own", MUTED)]
    for number, (prefix, name, colour) in enumerate(listeners):
        places = np.arange(len(channels)) + 0.28 * (number - 1)
        shares = 100 * means[f"{prefix}lewis_accuracy"]
        bars = ax.bar(places, shares, 0.25, color=colour, label=name)
        ax.bar_label(bars, fmt="%.1f", size=6.3, padding=1.5)
    chance = means["lewis_chance"].mean()
    ax.axhline(100 * chance, label="chance", **BLIND)
    ax.set_xticks(range(len(channels)), channels)
    ax.set_yticks(range(0, 101, 25))
    ax.set(title=f"Lewis game, 1 of {1 / chance:.0f}", ylabel="Picked right (%)", ylim=(0, 110))
    ax.legend(ncols=2, **_BELOW)
