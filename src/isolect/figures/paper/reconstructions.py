"""Figs. 4 and 7: samples, and what listeners make of their messages."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.figures.style import INK, MUTED, WIDTH, canvas, channel_colour, in_order

_LABEL_INCHES, _GAP = 1.15, 0.06


def draw(table: pd.DataFrame) -> Figure:
    channels = in_order(table["channel"])
    views = dict(list(table.sort_values("sample").groupby(["channel", "view"])))
    originals = views[channels[0], "original"]
    rows = [(channels[0], "original")]
    rows += [(channel, view) for view in ("own listener", "stranger") for channel in channels]

    shape = originals["shape"].iloc[0]
    aspect = 0.7 if len(shape) == 1 else float(np.clip(shape[0] / shape[1], 0.6, 1.5))
    cell = min((WIDTH - _LABEL_INCHES) / len(originals), 0.8)
    width = max(_LABEL_INCHES + cell * len(originals), 4)
    names = [
        textwrap.fill(name, 11, max_lines=3, placeholder="…") for name in originals["class_name"]
    ]
    header = 0.1 + 0.11 * max(name.count("\n") + 1 for name in names)
    height = header + cell * aspect * len(rows) + 3 * _GAP
    figure = canvas(height, width)
    figure.set_layout_engine("none")  # a hundred equal cells need no solver

    for row, (channel, view) in enumerate(rows):
        gaps = (row > 0) + (row > len(channels))
        bottom = (height - header - (row + 1) * cell * aspect - gaps * _GAP) / height
        size = (0.95 * cell / width, 0.95 * cell * aspect / height)
        shown = views[channel, view]
        for column, values in enumerate(shown["values"]):
            ax = figure.add_axes(((_LABEL_INCHES + column * cell) / width, bottom, *size))
            original = originals["values"].iloc[column]
            show_sample(
                ax, np.reshape(values, shape), original, channel_colour(channel) if row else INK
            )
            if row == 0:
                ax.set_title(names[column], size=6.5, weight="normal", loc="center", pad=3)
        place = ((_LABEL_INCHES - 0.07) / width, bottom + size[1] / 2)
        if row == 0:
            figure.text(*place, "original", ha="right", va="center", weight="bold")
        else:
            figure.text(
                *place, f"{channel}\n{view}", ha="right", va="bottom", weight="bold", size=7
            )
            loss = f"loss {shown['loss'].mean():#.2g}"
            figure.text(
                place[0], place[1] - 0.02 / height, loss, ha="right", va="top", color=MUTED, size=7
            )
    return figure


def show_sample(ax: Axes, sample: np.ndarray, original: np.ndarray, colour: str) -> None:
    """An image as it is; a table's row as a profile of its columns, over the original's."""
    ax.set_axis_off()
    if sample.ndim == 1:
        ax.fill_between(range(len(original)), 0, original, step="mid", color="#d9d9d9", lw=0)
        ax.plot(sample, drawstyle="steps-mid", color=colour, linewidth=0.7)
        ax.set_ylim(-0.15, 1.15)
    else:
        pixels = sample if sample.shape[2:] == (3,) else np.atleast_3d(sample).mean(axis=2)
        ax.imshow(pixels.clip(0, 1), cmap="gray", vmin=0, vmax=1, interpolation="none")
