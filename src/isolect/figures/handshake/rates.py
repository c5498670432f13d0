"""Loss after the handshake against the bits in one message."""

import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.controls import LOSS_LABEL
from isolect.figures.handshake.marks import label_bits, log_loss, note
from isolect.figures.style import INK, channel_line, letter, panels

# sweep: (the column that varies, its points' text, their offset, whose colour, legend entry)
_SWEEPS = {
    "rounding": ("value_bits", "{} bit", (-15, -9), "ae", "ae, rounded to 1 to 8 bits a value"),
    "narrowing": ("latent_dim", "M={}", (2, 4), "vae", "ae with M latent values, at 4 bits"),
    "tokens": ("channel", "{}", (1, 3), "vq32", "vqN, by tokens"),
    "codebook": ("codebook_size", "{}", (-8, -9), "vq1", "vq1, by codebook size"),
}
_PANELS = [
    ("bits_per_sample", "raw_bits", "As sent"),
    ("coded_bits", "raw_coded_bits", "Entropy-coded"),
]


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 2, 3.6, sharex=True, sharey=True)
    for ax, (bits, raw, title) in zip(axes[0], _PANELS, strict=True):
        for sweep, rows in table.groupby("sweep"):
            column, text, offset, channel, label = _SWEEPS[str(sweep)]
            points = rows.groupby(column)[[bits, "loss"]].mean().sort_values(bits)
            points[bits] = points[bits].clip(lower=1)  # a collapsed channel carries no bits
            line = channel_line(channel)
            ax.plot(points[bits], points["loss"], label=label, **line)
            named = points.iloc[[0, -1]] if sweep == "codebook" else points
            for value, point in named.iterrows():
                note(ax, text.format(value), tuple(point), offset, color=line["color"])
        ax.axvline(table[raw].mean(), color=INK, linewidth=0.8, label="the sample itself")
        ax.set(xscale="log", title=title, xlabel="Bits per sample")
        ax.margins(0.09)
        log_loss(ax)
        label_bits(ax.xaxis)
    axes[0, 0].set_ylabel(
        f"{LOSS_LABEL} after the handshake\n(blind guess: {table['blind_loss'].mean():#.2g})"
    )
    letter(axes[0])
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
