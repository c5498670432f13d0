"""Samples, and a stranger's pictures of them before and after the handshake."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.paper.reconstructions import Row, picture_grid
from isolect.figures.style import INK, channel_lines


def draw(table: pd.DataFrame) -> Figure:
    shape = table["shape"].iloc[0]
    rows: list[Row] = [("original", None, np.reshape(table["values"].iloc[0], shape), INK)]
    for channel, line in channel_lines(table["channel"]).items():
        views = table[(table["channel"] == channel) & (table["view"] != "original")]
        for view, loss, values in views[["view", "loss", "values"]].to_numpy():
            label = textwrap.fill(f"{channel}, {view}", 16)
            rows.append((label, loss, np.reshape(values, shape), line["color"]))
    return picture_grid(rows)
