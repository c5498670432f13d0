"""What the handshake figures share: names and looks of methods, and reference lines."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, StrMethodFormatter

from isolect.figures.style import BLUE, GREEN, MUTED, ORANGE, PURPLE, SKY, VERMILION

_METHODS = {
    "refined": ("refined", BLUE, "o"),
    "ridge3": ("ridge 3x3", GREEN, "s"),
    "ridge1": ("ridge 1x1", "#8CC63F", "D"),
    "procrustes": ("Procrustes", VERMILION, "^"),
    "conv1": ("one convolution", ORANGE, "P"),
    "conv2": ("two convolutions", SKY, "X"),
    "relative": ("relative (retrained decoder)", PURPLE, "v"),
}
FORMATS: dict[str, dict[str, Any]] = {
    name: {"color": MUTED, "marker": marker, "markerfacecolor": "white", "linestyle": style}
    for name, marker, style in [("PNG", "s", ":"), ("JPEG", "o", "-."), ("WebP", "^", "-")]
}
OWN: dict[str, Any] = {"linestyle": ":", "linewidth": 1}


def variants(table: pd.DataFrame) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows of each method and source of anchors, with the keywords of its line."""
    keys = table["method"].mask(table["method"] == "ridge", "ridge" + table["reach"].astype(str))
    found = []
    for key in sorted(set(keys), key=lambda key: ([*_METHODS, key].index(key), key)):
        name, colour, marker = _METHODS.get(key, (key, "#882255", "*"))
        for source in ("synthetic", "real"):
            rows = table[(keys == key) & (table["source"] == source)]
            look = {
                "label": f"{name}, {source.replace('synthetic', 'public')}",
                "color": colour,
                "marker": marker,
            }
            hollow = {"linestyle": "--", "markerfacecolor": "white", "linewidth": 0.9}
            if len(rows):
                found.append((rows, look | hollow if source == "real" else look))
    return found


def apart_from_formats(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of agents, and those of image formats."""
    is_format = pd.Series(table.get("sweep"), table.index) == "formats"
    return table[~is_format].infer_objects(), table[is_format]


def with_capacity(table: pd.DataFrame) -> pd.DataFrame:
    """An analogue channel sends no bits, so on an axis of bits it stands at its capacity."""
    capacity = table.get("capacity_bits", float("nan"))
    return table.fillna(dict.fromkeys(["bits_per_sample", "coded_bits"], capacity))


def by_seed(table: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Means over the pairs of each seed. Pairs share agents, so only seeds are independent."""
    return table.groupby([*by, "seed"], as_index=False).mean(numeric_only=True)


def log_loss(ax: Axes) -> None:
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    steps = (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 5, 7)
    ax.yaxis.set_major_locator(LogLocator(subs=steps))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.grid(axis="y")


def label_bits(axis: Axis) -> None:
    """Ticks such as 10k and 1M, on a log axis."""
    axis.set_major_formatter(EngFormatter(sep=""))
    axis.set_minor_formatter(NullFormatter())


def note(
    ax: Axes, text: str, place: tuple[float, float], offset: tuple[int, int], **look: Any
) -> None:
    """Small text, `offset` points from a `place` in the data."""
    ax.annotate(text, place, offset, textcoords="offset points", **{"size": 6.3, **look})
