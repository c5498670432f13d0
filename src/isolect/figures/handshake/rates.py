"""Loss after the handshake against the bits in one message."""

import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.controls import LOSS_LABEL
from isolect.figures.handshake.marks import (
    FORMATS,
    apart_from_formats,
    label_bits,
    log_loss,
    note,
    with_capacity,
)
from isolect.figures.style import INK, channel_lines, legend, letter, panels

# sweep: (the column that varies, its points' text, their offset, whose colour, legend entry)
_SWEEPS = {
    "rounding": ("value_bits", "{} bit", (1, 4), "ae", "ae, rounded to 1 to 8 bits a value"),
    "narrowing": ("latent_dim", "M={}", (-16, -8), "vae", "ae with M latent values, at 4 bits"),
    "tokens": ("channel", "{}", (1, 3), "vq32", "vqN, by tokens"),
    "codebook": ("codebook_size", "{}", (-8, -9), "vq1", "vq1, by codebook size"),
}
_PANELS = [
    ("bits_per_sample", "raw_bits", "As sent"),
    ("coded_bits", "raw_coded_bits", "Entropy-coded"),
]


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 2, 3.8, sharex=True, sharey=True)
    (table, formats), lines = apart_from_formats(table), {}
    table = with_capacity(table)
    looks = channel_lines([*table["channel"], *(sweep[3] for sweep in _SWEEPS.values())])
    for ax, (bits, raw, title) in zip(axes[0], _PANELS, strict=True):
        table[bits] = table[bits].clip(lower=1)  # a collapsed channel carries no bits
        for sweep, rows in table[table["sweep"] != "channels"].groupby("sweep"):
            column, text, offset, channel, label = _SWEEPS[str(sweep)]
            points = rows.groupby(column)[[bits, "loss"]].mean().sort_values(bits)
            lines[label] = line = looks[channel]
            ax.plot(points[bits], points["loss"], **line)
            for value, point in points.iloc[[0] if sweep == "codebook" else [0, -1]].iterrows():
                note(
                    ax,
                    text.format(str(value).removesuffix(".0")),
                    tuple(point),
                    offset,
                    color=line["color"],
                )
        for name, rows in table[table["sweep"] == "channels"].groupby("channel"):
            label = f"{name}, at its capacity" if rows["channel_uses"].any() else str(name)
            ringed = {"linestyle": "", "markersize": 6, "markeredgewidth": 0.7, "mec": INK}
            lines[label] = looks[str(name)] | ringed
            ax.plot(rows[bits].mean(), rows["loss"].mean(), **lines[label])
        for name, rows in formats.dropna(subset=bits).groupby("channel"):
            points = rows.groupby("quality")[[bits, "loss"]].mean()
            if points["loss"].any():
                lines[name] = FORMATS[str(name)]
                ax.plot(points[bits], points["loss"], **lines[name])
            else:
                lines[f"{name}, without loss"] = line = FORMATS[str(name)] | {"marker": ""}
                ax.axvline(points[bits].mean(), **line)
        ax.axvline(table[raw].mean(), color=INK, linewidth=0.8)
        ax.set(xscale="log", title=title, xlabel="Bits per sample")
        ax.margins(0.09)
        label_bits(ax.xaxis)
    # The formats go on to losses a thousand times as small, which would flatten all else.
    axes[0, 0].set_yscale("log")
    bottom, top = axes[0, 0].get_ylim()
    highest = 1.25 * max(ax.dataLim.y1 for ax in axes[0])
    coarsest = formats[formats["loss"] > 0].groupby("channel")["loss"].max()
    lowest = min([table["loss"].min(), *coarsest]) / 2
    axes[0, 0].set_ylim(max(bottom, lowest), min(top, highest))
    for ax in axes[0]:
        log_loss(ax)
    axes[0, 0].set_ylabel(
        f"{LOSS_LABEL} after the handshake\n(blind guess: {table['blind_loss'].mean():#.2g})"
    )
    letter(axes[0])
    legend(figure, lines | {"the sample itself": {"color": INK, "linewidth": 0.8}})
    return figure
