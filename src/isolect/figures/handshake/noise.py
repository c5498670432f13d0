"""Loss after the handshake as bits flip in transit."""

import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.controls import BLIND, LOSS_LABEL, plot_spread
from isolect.figures.handshake.marks import FORMATS, apart_from_formats, by_seed, log_loss
from isolect.figures.style import MUTED, channel_lines, letter, panels, tick_at


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 2, 3.5, sharex=True)
    (absolute, relative), (table, formats) = axes[0], apart_from_formats(table)
    for channel, look in channel_lines(table["channel"]).items():
        precisions = table[table["channel"] == channel].groupby("value_bits")
        for number, (bits, rows) in enumerate(reversed(list(precisions))):
            name = channel if rows["discrete"].all() else f"{channel} at {bits:g} bits"
            label = f"{name} ({rows['bits_per_sample'].mean():,.0f} bits a sample)"
            if rows["bits_per_sample"].isna().all():
                label = f"{channel} (analogue: no bits to flip)"
            line = look | {"linestyle": "--" if number else "-"}
            seeds = by_seed(rows, ["flip_rate"]).sort_values("flip_rate")
            seeds["growth"] = seeds["loss"] / seeds.groupby("seed")["loss"].transform("first")
            plot_spread(absolute, seeds, "flip_rate", "loss", label=label, **line)
            plot_spread(relative, seeds, "flip_rate", "growth", **line)
    floor = table["loss"].min() / 2  # without flips, the formats' losses are near or at zero
    for name, rows in formats.groupby("channel"):
        label = f"{name} ({rows['bits_per_sample'].mean():,.0f} bits a sample)"
        seeds = by_seed(rows, ["flip_rate"]).assign(loss=lambda t: t["loss"].clip(lower=floor / 9))
        plot_spread(
            absolute, seeds, "flip_rate", "loss", label=label, **FORMATS[str(name)], mec=MUTED
        )
    absolute.axhline(table["blind_loss"].mean(), label="blind guess", **BLIND)
    absolute.set(yscale="log", ylim=(floor, 1.25 * absolute.dataLim.y1))
    log_loss(absolute)
    absolute.set(title="Loss", ylabel=f"{LOSS_LABEL}, ± s.d. over seeds")
    relative.set(title="Harm done", ylabel="Loss / loss without flips")
    relative.grid(axis="y")
    smallest = table["flip_rate"][table["flip_rate"] > 0].min()
    for ax in axes[0]:
        ax.set_xscale("symlog", linthresh=smallest, linscale=0.5)
        ax.set(
            xlabel="Chance that a bit flips", xlim=(-smallest / 5, 1.3 * table["flip_rate"].max())
        )
        tick_at(ax.xaxis, table["flip_rate"])
    letter(axes[0])
    figure.legend(*absolute.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
