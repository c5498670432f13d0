"""Samples, and a stranger's pictures of them before and after the handshake."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.paper.reconstructions import show_sample
from isolect.figures.style import INK, MUTED, WIDTH, canvas, channel_colour

_LABEL_INCHES = 1.05


def draw(table: pd.DataFrame) -> Figure:
    shape = table["shape"].iloc[0]
    views = [np.reshape(values, shape) for values in table["values"]]
    cell = min(0.8, (WIDTH - _LABEL_INCHES) / shape[0])
    width = max(4, _LABEL_INCHES + cell * shape[0])
    figure = canvas(cell * len(views), width)
    figure.set_layout_engine("none")
    left, right = _LABEL_INCHES / width, (_LABEL_INCHES + cell * shape[0] - 0.03) / width
    margins = {"left": left, "right": right, "bottom": 0.01, "top": 0.99}
    grid = figure.add_gridspec(len(views), shape[0], wspace=0.05, hspace=0.05, **margins)
    axes = grid.subplots(squeeze=False)
    channel = table["channel"].iloc[0]
    for row, (name, loss) in enumerate(zip(table["view"], table["loss"], strict=True)):
        for ax, picture, original in zip(axes[row], views[row], views[0], strict=True):
            show_sample(ax, picture, original, channel_colour(channel) if row else INK)
        first = axes[row, 0]
        place = {"transform": first.transAxes, "ha": "right"}
        first.text(-0.1, 0.45, textwrap.fill(name, 15), weight="bold", va="bottom", **place)
        if row:
            first.text(-0.1, 0.38, f"{channel}, loss {loss:#.2g}", color=MUTED, va="top", **place)
    return figure
