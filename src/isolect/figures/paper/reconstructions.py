"""Figs. 4 and 7: samples, and what listeners make of their messages."""

import textwrap
from collections.abc import Iterable, Sequence
from unicodedata import east_asian_width

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.figures.style import INK, MUTED, WIDTH, channel_lines

_LABEL_INCHES = 1.15
Row = tuple[str, float | None, np.ndarray, str]  # label, loss, samples (n, ...) and colour


def draw(table: pd.DataFrame) -> Figure:
    channels = channel_lines(table["channel"])
    first = next(iter(channels))
    views = dict(list(table.sort_values("sample").groupby(["channel", "view"])))

    def row(channel: str, view: str) -> Row:
        shown = views[channel, view]
        samples = np.reshape(shown["values"].tolist(), (-1, *shown["shape"].iloc[0]))
        label = f"{textwrap.fill(channel, 16)}\n{view}"
        return label, shown["loss"].mean(), samples, channels[channel]["color"]

    rows: list[Row] = [("original", None, row(first, "original")[2], INK)]
    rows += [row(channel, view) for view in ("own listener", "stranger") for channel in channels]
    return picture_grid(rows, views[first, "original"]["class_name"])


def picture_grid(rows: Sequence[Row], titles: Iterable[str] = ()) -> Figure:
    """Rows of samples, of which the first holds the originals."""
    count, *shape = (originals := rows[0][2]).shape
    aspect = 0.7 if len(shape) == 1 else float(np.clip(shape[0] / shape[1], 0.6, 1.5))
    cell = min((WIDTH - _LABEL_INCHES) / count, 0.8)
    names = list(map(_wrapped, titles))
    header = max((0.21 + 0.11 * name.count("\n") for name in names), default=0.02)
    width, height = max(_LABEL_INCHES + cell * count, 4), header + cell * aspect * len(rows)
    figure = Figure(figsize=(width, height))  # a hundred equal cells need no layout engine
    left, right = _LABEL_INCHES / width, (_LABEL_INCHES + cell * count - 0.03) / width
    figure.subplots_adjust(left, 0.02 / height, right, 1 - header / height, 0.05, 0.05)
    grid = figure.subplots(len(rows), count, squeeze=False)
    for axes, (label, loss, samples, colour) in zip(grid, rows, strict=True):
        for ax, sample, original in zip(axes, samples, originals, strict=True):
            show_sample(ax, sample, original, colour)
        look = {"transform": axes[0].transAxes, "ha": "right", "size": 7}
        axes[0].text(-0.1, 0.42, label, weight="bold", va="bottom", **look)
        if loss is not None:
            axes[0].text(-0.1, 0.38, f"loss {loss:#.2g}", color=MUTED, va="top", **look)
    for ax, name in zip(grid[0], names, strict=False):
        ax.set_title(name, size=6.5, weight="normal", loc="center", pad=3)
    return figure


def _wrapped(name: str) -> str:
    wide = any(east_asian_width(character) in "WF" for character in name)
    return textwrap.fill(name, 6 if wide else 11, max_lines=3, placeholder="…")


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
