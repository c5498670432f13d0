"""Figs. 16 and A1: discrete against variational, up to nearly identical data."""

import pandas as pd
from matplotlib.figure import Figure

from isolect.figures.paper.overlap import draw_series
from isolect.figures.style import GREEN, channel_line, channel_lines


def draw_hybrid(pairs: pd.DataFrame) -> Figure:
    names = {"continuous": "vae half", "discrete": "discrete half", "both": "both halves"}
    lines = {
        "vae half": channel_line("vae"),
        # Bolder, since the next line lies on top of it if the vae half has collapsed.
        "discrete half": {**channel_line("vq32"), "linewidth": 3, "markersize": 6},
        "both halves": {**channel_line("ae"), "color": GREEN},
    }
    return draw_series(pairs.assign(part=pairs["part"].map(names)), "part", lines, evenly=True)


def draw_with_vae(pairs: pd.DataFrame) -> Figure:
    return draw_series(pairs, "channel", channel_lines(pairs["channel"]), evenly=True)
