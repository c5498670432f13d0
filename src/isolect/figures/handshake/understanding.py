"""Every channel and overlap before and after the handshake, and what a message costs."""

import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.controls import BLIND, LOSS_LABEL
from isolect.figures.handshake.marks import OWN, label_bits, log_loss, with_capacity
from isolect.figures.style import MUTED, channel_lines, letter, panels


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 3, 2.8, sharey=True)
    before, after, cost = axes[0]
    table = with_capacity(table)
    for channel, line in channel_lines(table["channel"]).items():
        means = table[table["channel"] == channel].groupby("overlap").mean(numeric_only=True)
        before.plot(means["stranger_loss"], label=channel, **line)
        after.plot(means["loss"], **line)
        after.plot(means["own_loss"], color=line["color"], marker="_", **OWN)
        cost.plot(means["bits_per_sample"], means["loss"], **line)
    before.plot([], color=MUTED, marker="_", label="own listener", **OWN)
    for ax in axes[0]:
        ax.axhline(table["blind_loss"].mean(), label="blind guess", **BLIND)
        log_loss(ax)
    before.set(title="Strangers", xlabel="Overlap p", xlim=(0, 1), ylabel=LOSS_LABEL)
    after.set(title="After the handshake", xlabel="Overlap p", xlim=(0, 1))
    cost.axvline(table["raw_bits"].mean(), color=MUTED, linewidth=0.8)
    before.plot([], color=MUTED, linewidth=0.8, label="bits of the sample itself")
    cost.set(title="At what cost", xlabel="Bits per sample", xscale="log")
    label_bits(cost.xaxis)
    letter(axes[0])
    figure.legend(*before.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure
