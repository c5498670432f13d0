"""The sweep of beta, and each channel's loss split into the listener's habit and the message."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.figures.controls import BLIND, LOSS_LABEL, plot_spread
from isolect.figures.handshake.marks import OWN, by_seed
from isolect.figures.style import (
    BLUE,
    INK,
    VERMILION,
    channel_line,
    in_order,
    letter,
    panels,
    tick_at,
)


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 3, 3.3, sharey=True)
    sweep, before, after = axes[0]
    variational = by_seed(table[table["channel"] == "vae"], ["beta"])
    line = channel_line("vae")
    plot_spread(sweep, variational, "beta", "stranger_loss", label="stranger", **line)
    after_line = {"color": BLUE, "marker": "o", "label": "after the handshake"}
    plot_spread(sweep, variational, "beta", "loss", **after_line)
    own = variational.groupby("beta")["own_loss"].mean()
    sweep.plot(own, color=INK, label="own listener", **OWN)
    sweep.set(xscale="log", title="vae", xlabel="KL weight β", ylabel=LOSS_LABEL)
    tick_at(sweep.xaxis, variational["beta"])

    others = table[table["channel"] != "vae"]
    groups = {name: others[others["channel"] == name] for name in in_order(others["channel"])}
    groups |= {f"vae {b:g}": rows for b, rows in table[table["channel"] == "vae"].groupby("beta")}
    means = pd.DataFrame({name: rows.mean(numeric_only=True) for name, rows in groups.items()}).T
    _split(before, means["stranger_anyway"], means["stranger_loss"])
    _split(after, means["anyway"], means["loss"])
    before.set_title("Strangers")
    after.set_title("After the handshake")
    for ax in axes[0]:
        ax.axhline(table["blind_loss"].mean(), label="blind guess", **BLIND)
    sweep.set_ylim(0, 1.08 * table.groupby(["channel", "beta"])["stranger_loss"].mean().max())
    sweep.set_ylim(top=max(sweep.get_ylim()[1], before.dataLim.y1, after.dataLim.y1) * 1.03)
    letter(axes[0])
    entries = {
        label: handle
        for ax in axes[0]
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=4)
    return figure


def _split(ax: Axes, anyway: pd.Series, loss: pd.Series) -> None:
    places, added = pd.Series(range(len(loss)), loss.index), loss - anyway
    ax.bar(places, anyway, 0.8, color="#d4d4d4", label="drawn anyway")
    for which, colour, label in [
        (added > 0, VERMILION, "message adds to the loss"),
        (added <= 0, BLUE, "message takes from it"),
    ]:
        if which.any():
            ax.bar(places[which], added[which], 0.4, anyway[which], color=colour, label=label)
    ax.hlines(loss, places - 0.4, places + 0.4, color=INK, linewidth=1.2, label="loss")
    ax.set_xticks(places, list(loss.index), rotation=45, ha="right", rotation_mode="anchor")
