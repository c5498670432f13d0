"""Names, colours and scales that the CommNet figures share."""

import pandas as pd
from matplotlib.axes import Axes

from isolect.commnet.tasks.registry import TASKS
from isolect.figures.style import INK, MUTED, PURPLE, SKY, VERMILION, channel_line

_CONTROLLERS = {
    "independent": ("independent", MUTED, "X"),
    "fully_connected": ("fully connected", SKY, "p"),
    "discrete": ("discrete symbols", PURPLE, "D"),
    "commnet": ("CommNet", VERMILION, "o"),  # continuous, so it takes the autoencoder's colour
    "commnet_local": ("CommNet, local", INK, "*"),
}


def label(variant: str) -> str:
    return _CONTROLLERS[variant][0] if variant in _CONTROLLERS else variant


def look(variant: str) -> dict:
    """Keywords for `plot`, given a controller or a channel."""
    if variant not in _CONTROLLERS:
        return channel_line(variant)
    _, colour, marker = _CONTROLLERS[variant]
    return {"color": colour, "marker": marker, "markeredgewidth": 0}


def percent(value: float) -> str:
    return f"{100 * value:.3g}%"


def score_axis(ax: Axes, table: pd.DataFrame) -> None:
    """Make y the task's metric. Failure rates span decades, and may be zero."""
    ax.set_ylabel(metric := TASKS[table.task.iloc[0]]["metric"])
    if metric == "failure rate":
        ax.set_yscale("symlog", linthresh=0.001, linscale=0.3)
        ax.set_ylim(0, 1.5)
    ax.yaxis.set_major_formatter(lambda value, _: percent(value))
    ax.grid(axis="y")
