"""The handshake's headline: its loss over the own listener's, and the Lewis game."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.figures.controls import BLIND
from isolect.figures.handshake.marks import OWN, by_seed, note, variants
from isolect.figures.style import BLUE, INK, MUTED, in_order, letter, panels

_BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17)}
_COLUMNS = {
    "bits_per_sample": ("Bits a sample", ",.0f"),
    "stranger_loss": ("Stranger", ".4f"),
    "loss": ("After the handshake", ".4f"),
    "own_loss": ("Own listener", ".4f"),
    "blind_loss": ("Blind guess", ".4f"),
    "psnr": ("PSNR after (dB)", ".1f"),
    "lewis_accuracy": ("Lewis game after", ".1%"),
    "lewis_chance": ("Chance", ".1%"),
    "topographic_similarity": ("Topographic similarity", ".2f"),
    "handshake_bits": ("Handshake bits", ",.0f"),
}


def draw(table: pd.DataFrame) -> Figure:
    channels = in_order(table["channel"])
    # Each channel takes a dozen bars, so up to three share a row.
    parts = np.array_split(channels, math.ceil(len(channels) / 3))
    figure, axes = panels(len(parts), 2, 0.8 + 2.4 * len(parts), width_ratios=[2.4, 1])
    for (ratios, game), part in zip(axes, parts, strict=True):
        rows = table[table["channel"].isin(part)]
        _ratios(ratios, rows, list(part))
        _game(game, _usual(rows), list(part))
    axes[-1, 0].legend(ncols=2, **_BELOW)
    axes[-1, 1].legend(ncols=2, **_BELOW)
    letter(axes.flat)
    return figure


def by_channel(table: pd.DataFrame) -> pd.DataFrame:
    """The short table under a figure: the default handshake's means over all else."""
    means = _usual(table).groupby("channel").mean(numeric_only=True)
    rows = []
    for channel in in_order(means.index):
        row = {name: format(means.at[channel, c], spec) for c, (name, spec) in _COLUMNS.items()}
        if "channel_uses" in means and (uses := means.at[channel, "channel_uses"]):
            row["Bits a sample"] = f"{uses:,.0f} analogue symbols"
        rows.append({"Channel": channel, **row})
    return pd.DataFrame(rows)


def _usual(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["method"] == "refined") & (table["share"] == table["share"].max())]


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
            note(
                ax,
                f"{ratio:.2f}",
                (x, max(each.max(), 1)),
                (0, 3),
                ha="center",
                rotation=90,
                size=5.8,
            )
    counts = table.groupby("share")["anchors"].max()
    ax.set_xticks(range(len(groups)), [f"{c}\n{counts[share]:,} anchors" for c, share in groups])
    ax.axhline(1, color=INK, label="own listener", **OWN)
    ax.set(title="After the handshake", ylabel="Loss / own listener's loss")
    ax.margins(x=0.01, y=0.18)


def _game(ax: Axes, table: pd.DataFrame, channels: list[str]) -> None:
    means = table.groupby("channel").mean(numeric_only=True).loc[channels]
    listeners = [("stranger_", "stranger", "#bbbbbb"), ("", "after", BLUE), ("own_", "own", MUTED)]
    for number, (prefix, name, colour) in enumerate(listeners):
        places = np.arange(len(channels)) + 0.28 * (number - 1)
        shares = 100 * means[f"{prefix}lewis_accuracy"]
        bars = ax.bar(places, shares, 0.25, color=colour, label=name)
        ax.bar_label(bars, fmt="%.1f", size=5.8, padding=1.5, rotation=90)
    chance = means["lewis_chance"].mean()
    ax.axhline(100 * chance, label="chance", **BLIND)
    ax.set_xticks(range(len(channels)), channels)
    ax.set_yticks(range(0, 101, 25))
    ax.set(title=f"Lewis game, 1 of {1 / chance:.0f}", ylabel="Picked right (%)", ylim=(0, 122))
