"""Loss after the handshake against its anchors and its bits, by method and channel."""

import math

import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.controls import BLIND, LOSS_LABEL
from isolect.figures.handshake.marks import OWN, label_bits, log_loss, variants
from isolect.figures.style import INK, in_order, letter, panels, tick_at


def draw(table: pd.DataFrame) -> Figure:
    channels = in_order(table["channel"])
    # Loss against anchors above loss against bits, for up to four channels side by side.
    columns = math.ceil(len(channels) / (bands := math.ceil(len(channels) / 4)))
    figure, axes = panels(2 * bands, columns, 0.9 + 4.3 * bands, sharey=True)
    pairs = [pair for band in range(bands) for pair in axes[2 * band : 2 * band + 2].T]
    for pair in pairs[len(channels) :]:
        for ax in pair:
            ax.remove()
    for channel, (above, below) in zip(channels, pairs, strict=False):
        rows = table[table["channel"] == channel]
        for own_rows, look in variants(rows):
            means = own_rows.groupby("share")[["anchors", "handshake_bits", "loss"]].mean()
            above.plot(means["anchors"], means["loss"], **look)
            below.plot(means["handshake_bits"], means["loss"], **look)
        for ax in (above, below):
            ax.axhline(rows["own_loss"].mean(), color=INK, label="own listener", **OWN)
            ax.axhline(rows["blind_loss"].mean(), label="blind guess", **BLIND)
            ax.axhline(rows["stranger_loss"].mean(), color=INK, lw=0.7, label="no handshake")
            ax.set(xscale="log", title=channel)
            log_loss(ax)
        decoder = rows["decoder_bits"].mean()
        label = "sending the decoder (8 to 32 bits a weight)"
        below.axvspan(decoder / 4, decoder, color="#e4e4e4", linewidth=0, zorder=0, label=label)
        above.set_xlabel("Anchors")
        below.set_xlabel("Bits in the packet")
        tick_at(above.xaxis, rows.loc[rows["source"] == "synthetic", "anchors"])
        label_bits(below.xaxis)
    for ax in axes[:, 0]:
        ax.set_ylabel(LOSS_LABEL)
    letter(figure.axes)
    figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
