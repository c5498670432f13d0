"""Figs. 10 and 11: how much of the codebook is used, and how evenly."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from isolect.channels.settings import RECIPES
from isolect.figures.paper.curves import STEP_LABEL, plot_by_channel, plot_by_tokens, spread_note
from isolect.figures.style import INK, MUTED, legend_below, letter, panels

_COUNTINGS = {"all": "all look-ups", "equal": "equally many look-ups"}


def draw_evenness(usage: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2, height=4.7, sharey="col", subplot_kw={"yscale": "log"})
    codes = usage["rank"].max()
    looks = {
        "all": {"color": INK, "marker": "o"},
        "equal": {"color": MUTED, "marker": "s", "markerfacecolor": "white", "linestyle": "--"},
    }
    for (ranked, variance), recipe in zip(axes, RECIPES, strict=True):
        rows = usage[usage["recipe"] == recipe]
        plot_by_channel(ranked, rows[rows["counting"] == "all"], "rank", "share")
        ranked.axhline(1 / codes, color=MUTED, linestyle=":", linewidth=0.9, label="even use")
        ranked.set(title=f"{recipe.capitalize()} recipe: shares", ylabel="Share of look-ups")
        ranked.set(xlabel="Codes, most used first", ylim=(0.01 / codes, 1))
        for counting, label in _COUNTINGS.items():
            counted = rows[rows["counting"] == counting]
            plot_by_tokens(variance, counted, "share_variance", label=label, **looks[counting])
        variance.set(title=f"{recipe.capitalize()} recipe: unevenness", ylabel="Variance of shares")
    axes[0, 1].legend()
    letter(axes.flat)
    legend_below(figure, axes[0, 0], spread_note(usage))
    return figure


def draw_codes_used(curves: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2, height=4.5, sharex=True, sharey=True)
    for row, recipe in zip(axes, RECIPES, strict=True):
        for ax, (counting, label) in zip(row, _COUNTINGS.items(), strict=True):
            plot_by_channel(ax, curves[curves["recipe"] == recipe], "step", f"used_{counting}")
            ax.set(title=f"{recipe.capitalize()} recipe, {label}", ylim=(-0.02, 1.03))
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        row[0].set_ylabel("Codes used in a step")
    for ax in axes[-1]:
        ax.set_xlabel(STEP_LABEL)
    letter(axes.flat)
    legend_below(figure, axes[0, 0], spread_note(curves))
    return figure
