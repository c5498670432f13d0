"""The look that all figures share: type, colours, panels and axes."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from itertools import product
from string import ascii_lowercase
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.style import context
from matplotlib.ticker import NullLocator

Lines = Mapping[Any, Mapping[str, Any]]  # what is compared -> the keywords of its line

WIDTH = 7.2  # inches: both columns of a journal page
INK, MUTED, FAINT = "#1a1a1a", "#666666", "#ececec"
# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE = "#56B4E9", "#CC79A7"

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

# For all other channels.
_SPARE_COLOURS = (
    *("#882255", "#117733", "#7B52D3", "#8C564B", "#17BECF"),
    *("#E7298A", "#6B6B00", "#4D4D4D", "#F4978E", "#9AA5B1"),
)
_SPARE_MARKERS = "Xph*dHsDo"

# Matplotlib takes each character from the first font that has it. DejaVu Sans ships with it, so
# that every machine draws the same; the others, from Linux, macOS and Windows, add East Asian text.
_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC"),
    *("WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Droid Sans Fallback", "PingFang SC"),
    *("Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
)

_THEME: dict[Any, Any] = {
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
    "axes.prop_cycle": cycler(color=[BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK]),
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
    installed = set(get_font_names())
    fonts: dict[Any, Any] = {"font.family": [name for name in _FONTS if name in installed]}
    return context(["default", _THEME, fonts])


def in_order(channels: Iterable[str]) -> list[str]:
    """Distinct names: ae, then vq1, vq2 ... vq32, then vae, then all others."""

    def rank(name: str) -> tuple[int, str]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(6), name)
        return {"ae": 0, "vq": 1, "vae": 2}.get(name.rstrip("0123456789"), 3), padded

    return sorted(set(channels), key=rank)


def channel_lines(channels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For each distinct name, in order, the keywords that give its line a look of its own."""
    lines, uses = {}, Counter[str]()
    for name in in_order(channels):
        if name in _CHANNELS:
            colour, marker = _CHANNELS[name]
        else:
            # The least used colour, sought from a place that the name gives, so that a channel
            # tends to keep its look from figure to figure.
            start = zlib.crc32(name.encode()) % len(_SPARE_COLOURS)
            colour = min(_SPARE_COLOURS[start:] + _SPARE_COLOURS[:start], key=uses.__getitem__)
            turn = _SPARE_COLOURS.index(colour) + uses[colour]
            marker = _SPARE_MARKERS[turn % len(_SPARE_MARKERS)]
            uses[colour] += 1
        lines[name] = {"color": colour, "marker": marker, "markeredgewidth": 0}
    return lines


def channel_line(channel: str) -> dict[str, Any]:
    """The look of a channel that is drawn alone. For several, use `channel_lines`."""
    return channel_lines([channel])[channel]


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
    marks = map("".join, product(["", *ascii_lowercase], ascii_lowercase))
    for mark, ax in zip(marks, axes, strict=False):
        ax.set_title(f"{mark}  {ax.get_title(mpl.rcParams['axes.titlelocation'])}")


def legend(figure: Any, lines: Lines, side: str = "lower") -> Legend:
    """Name the lines above or below all panels, in as many rows as their names need."""
    handles = [Line2D([], [], **line) for line in lines.values()]
    labels = list(map(str, lines))
    inches = [0.36 + 0.058 * len(label) for label in labels]
    room = figure.get_figwidth()
    columns = len(labels) if sum(inches) < room else max(1, int(room / max(inches)))
    look = {"columnspacing": 1.1, "handlelength": 1.6, "handletextpad": 0.5}
    return figure.legend(handles, labels, loc=f"outside {side} center", ncols=columns, **look)


def tick_names(ax: Axes, names: Iterable[Any]) -> None:
    """Put the names at 0, 1, 2 ... along the x axis, aslant if they would touch."""
    labels, figure = list(map(str, names)), cast(Figure, ax.figure)
    inches = 0.06 * max(len(line) for label in labels for line in label.splitlines())
    share = ax.get_position().width
    slant: dict[str, Any] = {}
    if inches * len(labels) > share * figure.get_figwidth():
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        # The page grows, or the names would squeeze the panel. Panels side by side each add a part.
        figure.set_figheight(figure.get_figheight() + inches * max(share, 0.5))
    ax.set_xticks(range(len(labels)), labels, **slant)
    ax.set_xlim(-0.6, len(labels) - 0.4)


def tick_at(axis: Axis, values: Iterable[float]) -> None:
    """Tick exactly the values that were measured."""
    ticks = sorted(set(values))
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_minor_locator(NullLocator())
