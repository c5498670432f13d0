"""The look that all figures share: type, colours, panels and axes."""

import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.style import context
from matplotlib.ticker import NullLocator

Lines = Mapping[Any, Mapping[str, Any]]  # what is compared -> the keywords of its line

WIDTH = 7.2  # inches: both columns of a journal page
INK, MUTED, FAINT = "#1a1a1a", "#666666", "#ececec"
# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, YELLOW = "#56B4E9", "#CC79A7", "#F0E442"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)

# Colour is never the only cue: each channel has a marker too. More tokens are darker.
_CHANNELS = {
    "ae": (VERMILION, "o"),
    "vae": (PURPLE, "D"),
    "vq1": (ORANGE, "^"),
    "vq2": ("#A3B336", "v"),
    "vq4": (GREEN, "<"),
    "vq8": (SKY, ">"),
    "vq16": ("#2B86C8", "P"),
    "vq32": ("#0B3C7A", "s"),
}

_THEME: dict[Any, Any] = {
    "font.family": "DejaVu Sans",  # ships with matplotlib, so every machine draws the same
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.labelsize": 7.5,
    "axes.linewidth": 0.6,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "figure.titlesize": 9.5,
    "figure.titleweight": "bold",
    "figure.labelsize": 7.5,
    "grid.color": FAINT,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "text.color": INK,
    "text.parse_math": False,  # a class or file may be named "$5 to $10"
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 220,
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
}


def theme() -> AbstractContextManager[Any]:
    """The project's look, whatever the user's matplotlibrc says. `render` applies it."""
    return context(["default", _THEME])


def _look(channel: str) -> tuple[str, str]:
    fallback = PALETTE[zlib.crc32(channel.encode()) % len(PALETTE)], "X"
    return _CHANNELS.get(channel.removeprefix("masked_"), fallback)


def channel_colour(channel: str) -> str:
    return _look(channel)[0]


def channel_line(channel: str) -> dict[str, Any]:
    """Keywords that make `plot` or `errorbar` draw in this channel's colour and marker."""
    colour, marker = _look(channel)
    return {"color": colour, "marker": marker, "markeredgewidth": 0}


def in_order(channels: Iterable[str]) -> list[str]:
    """Distinct names: ae, then vq1, vq2 ... vq32, then vae, then all others."""

    def rank(name: str) -> tuple[int, str]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(6), name)
        return {"ae": 0, "vq": 1, "vae": 2}.get(name.rstrip("0123456789"), 3), padded

    return sorted(set(channels), key=rank)


def channel_lines(channels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """`channel_line` for each distinct name, in order."""
    return {channel: channel_line(channel) for channel in in_order(channels)}


def canvas(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def panels(
    rows: int = 1, columns: int = 1, height: float = 2.6, width: float = WIDTH, **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure `height` inches tall and its (rows, columns) axes; `options` go to `subplots`."""
    figure = canvas(height, width)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def letter(axes: Iterable[Axes]) -> None:
    """Put a, b, c ... before the panels' titles."""
    for index, ax in enumerate(axes):
        title = ax.get_title(mpl.rcParams["axes.titlelocation"])
        ax.set_title(f"{chr(ord('a') + index)}  {title}")


def tick_at(axis: Axis, values: Iterable[float]) -> None:
    """Tick exactly the values that were measured."""
    ticks = sorted(set(values))
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_minor_locator(NullLocator())
