"""Marks shared by every figure that sets a stranger's loss beside its controls."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from isolect.evaluation.losses import LOSSES, understood
from isolect.figures.style import INK, MUTED, Lines, legend, tick_names

LOSS_LABEL = "Loss (MSE)"
OVERLAP_LABEL = "Overlap p of the training data"

_SHUFFLED: dict[str, Any] = {
    "color": INK,
    "marker": "x",
    "markersize": 4.2,
    "markeredgewidth": 0.8,
    "linestyle": "",
    "path_effects": [withStroke(linewidth=1.7, foreground="white")],  # legible on a dark line
}
OWN: dict[str, Any] = {
    "marker": "o",
    "markerfacecolor": "white",
    "markeredgewidth": 0.8,
    "linestyle": ":",
    "linewidth": 1,
}
BLIND: dict[str, Any] = {"color": MUTED, "linestyle": (0, (5, 2)), "linewidth": 0.9}


def plot_spread(ax: Axes, rows: pd.DataFrame, x: str, y: str, **line: Any) -> None:
    """The mean of `y` at each `x`, and one standard deviation either side."""
    lone_point = rows[x].nunique() == 1
    sns.lineplot(
        rows,
        x=x,
        y=y,
        err_style="bars" if lone_point else "band",
        err_kws={"linewidth": 0.8} if lone_point else {"alpha": 0.16, "linewidth": 0},
        legend=False,
        ax=ax,
        **{"errorbar": "sd", **line},
    )
    ax.set(xlabel="", ylabel="")


def _own_style(losses: pd.DataFrame, line: Mapping[str, Any]) -> dict[str, Any]:
    """If the own listener does no better than a deaf one, its ring goes round the other marks."""
    hidden = losses["own"].mean() > 0.95 * losses["shuffled"].mean()
    ring = {"markersize": 8.5, "markerfacecolor": "none"} if hidden else {}
    return {**OWN, "color": line["color"], **ring}


def plot_controls(ax: Axes, losses: pd.DataFrame, x: str, **line: Any) -> None:
    """The stranger's loss against `x` in the style `line`, its shuffled control and own loss."""
    mean = losses.groupby(x)[["shuffled", "own"]].mean()
    # The crosses often fall on the stranger's line, and would hide its markers.
    bold = {"marker": "", "linewidth": 2} if len(mean) > 1 else {"markersize": 8}
    plot_spread(ax, losses, x, "stranger", **line | bold)
    ax.plot(mean["shuffled"], zorder=4, **_SHUFFLED)
    ax.plot(mean["own"], **_own_style(mean, line))


def plot_conditions(ax: Axes, losses: pd.DataFrame, by: str, lines: Lines) -> None:
    """As `plot_controls`, for conditions on no scale: one place for each key of `lines`."""
    beside = ax.transData + ScaledTranslation(0.09, 0, ax.figure.dpi_scale_trans)  # inches
    for place, (condition, line) in enumerate(lines.items()):
        rows = losses[losses[by] == condition]
        stranger = rows["stranger"]
        ax.errorbar(place, stranger.mean(), stranger.std(), linewidth=0.9, markersize=5, **line)
        ax.plot(place, rows["shuffled"].mean(), transform=beside, **_SHUFFLED)
        ax.plot(place, rows["own"].mean(), **_own_style(rows, line))
    tick_names(ax, lines)


def _by_condition(losses: pd.DataFrame) -> Any:
    """Rows from `replicates`, grouped as they are drawn."""
    conditions = losses.columns.difference([*LOSSES, "seed", "speaker", "listener"])
    return losses.groupby(list(conditions))[LOSSES]


def compress_outliers(ax: Axes, losses: pd.DataFrame) -> None:
    """If some losses dwarf the rest, turn the axis logarithmic above the ordinary ones."""
    means, (bottom, top) = _by_condition(losses).mean(), ax.get_ylim()
    knee = float(f"{2 * max(means['stranger'].min(), means['blind'].mean()):.1g}")
    if not 0 < 4 * knee < top:
        return
    ax.set_yscale("symlog", linthresh=knee, linscale=1.2 * math.log10(top / knee))
    below = [tick for tick in MaxNLocator(3, steps=[1, 2, 5]).tick_values(0, knee) if tick < knee]
    above = LogLocator(subs=[1] if top > 30 * knee else [1, 3]).tick_values(knee, top)
    ticks = [*below, knee, *(tick for tick in above if 2 * knee < tick < top)]
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_ylim(bottom and max(0.9 * ax.dataLim.y0, 0), top * (top / knee) ** 0.25)
    ax.axhline(knee, color=MUTED, linewidth=0.4)
    look: dict[str, Any] = {"ha": "right", "va": "bottom", "size": 5.8, "color": MUTED}
    ax.text(1, knee, "log scale ↑", transform=ax.get_yaxis_transform(), **look)


def mark_blind(ax: Axes, losses: pd.DataFrame) -> None:
    """Run the loss axis from zero, and shade what is worse than using no message at all."""
    blind, groups = losses["blind"].mean(), _by_condition(losses)
    ax.set_ylim(0, 1.16 * (groups.mean() + groups.std().fillna(0)).max(axis=None))
    ax.locator_params(axis="y", steps=[1, 2, 5, 10])
    ax.axhline(blind, **BLIND)
    compress_outliers(ax, losses)
    ax.axhspan(blind, ax.get_ylim()[1], color="#f3f3f3", zorder=0, linewidth=0)
    look: dict[str, Any] = {"ha": "center", "va": "top", "size": 6.3, "style": "italic"}
    ax.text(0.5, 0.98, "worse than no message", transform=ax.transAxes, color=MUTED, **look)


def name_references(ax: Axes, losses: pd.DataFrame) -> None:
    """Label the blind guess and the own listener in place, if the gap between them has room."""
    means = _by_condition(losses).mean()
    own, blind = means["own"].max(), means["blind"].mean()
    strangers_clear = means[["stranger", "shuffled"]].min(axis=None) > blind
    if strangers_clear and blind - own > 0.17 * ax.get_ylim()[1]:
        look: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": 6.3}
        place = ax.get_yaxis_transform()
        ax.annotate("blind guess", (0.5, blind), (0, -2.5), place, va="top", color=MUTED, **look)
        ax.annotate("own listener", (0.5, own), (0, 3), place, va="bottom", color=MUTED, **look)


def understood_share(losses: pd.DataFrame) -> str:
    share = understood(losses)
    return "n/a" if pd.isna(share) else f"{share:z.0%}".replace("-", "\N{MINUS SIGN}")


def controls_legend(figure: Figure, spread: str, markers_only: bool = False) -> None:
    """Name the four losses below the panels."""
    stranger = {"marker": "s", "markeredgewidth": 0} if markers_only else {"linewidth": 2}
    entries: dict[str, dict[str, Any]] = {
        f"stranger, ± s.d. over {spread}": {"color": MUTED, **stranger},
        "stranger, wrong message": _SHUFFLED,
        "own listener": {"color": MUTED, **OWN},
    }
    plain: dict[str, Any] = {"linestyle": ""} if markers_only else {}
    legend(figure, {**{name: look | plain for name, look in entries.items()}, "blind guess": BLIND})
