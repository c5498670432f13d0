"""Figs. 2 and 13: different agents' codebooks."""

from itertools import cycle

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from isolect.channels.settings import RECIPES
from isolect.figures.paper.curves import STEP_LABEL, plot_by_channel, spread_note
from isolect.figures.style import legend_below, letter, panels

_MOST_LABELLED_AGENTS = 12
# Paul Tol's muted scheme and a grey: ten agents need more colours than the channels do.
_AGENT_COLOURS = (
    *("#332288", "#88CCEE", "#CC6677", "#DDCC77", "#117733"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#777777"),
)


def draw_embedding(table: pd.DataFrame) -> Figure:
    seed = table["seed"].iloc[0]
    table = table[table["seed"] == seed]
    figure, ((plane, matrix),) = panels(1, 2, height=3.3, width_ratios=[1, 1.05])
    codes = table.dropna(subset="x")
    looks = zip(cycle(_AGENT_COLOURS), cycle("o^s"))
    for (agent, own), (colour, marker) in zip(codes.groupby("agent"), looks, strict=False):
        points = {"s": 3, "alpha": 0.6, "linewidths": 0, "rasterized": True}
        plane.scatter(own["x"], own["y"], color=colour, marker=marker, **points)
        box = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": colour, "lw": 1.2}
        plane.text(
            *own[["x", "y"]].mean(), str(agent), ha="center", va="center", size=6.5, bbox=box
        )
    for axis, name, share in zip(
        (plane.xaxis, plane.yaxis), ("First", "Second"), ("x_share", "y_share"), strict=True
    ):
        axis.set_label_text(f"{name} principal axis ({codes[share].iloc[0]:.0%} of the variance)")
    plane.set_title(f"Codes, by agent (seed {seed})")

    pairs = table.dropna(subset="other").astype({"other": int})
    cosines = pairs.pivot(index="agent", columns="other", values="cosine")
    sns.heatmap(
        cosines,
        vmin=0,
        vmax=1,
        cmap="cividis",
        square=True,
        annot=len(cosines) <= _MOST_LABELLED_AGENTS,
        fmt=".2f",
        annot_kws={"size": 5.5},
        cbar_kws={"label": "Cosine with the closest code", "shrink": 0.85},
        ax=matrix,
    )
    matrix.set(title=f"Similarity of codebooks (seed {seed})", xlabel="Other agent", ylabel="Agent")
    matrix.tick_params(length=0, labelrotation=0)
    letter([plane, matrix])
    return figure


def draw_distances(distances: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 3, height=4.4, sharex=True)
    measures = {
        "eq5_distance": "Eq. 5 distance",
        "code_length": "Length of the codes",
        "shape_distance": "Order- and scale-free",
    }
    for row, recipe in zip(axes, RECIPES, strict=True):
        rows = distances[distances["recipe"] == recipe]
        for ax, (measure, title) in zip(row, measures.items(), strict=True):
            plot_by_channel(ax, rows, "step", measure)
            ax.set_title(title)
            if measure == "shape_distance":
                ax.set_ylim(0, 1.08 * distances[measure].max())
            else:
                ax.set_yscale("log")
        row[0].set_ylabel(f"{recipe.capitalize()} recipe", weight="bold")
    for ax in axes[-1]:
        ax.set_xlabel(STEP_LABEL)
    letter(axes.flat)
    legend_below(figure, axes[0, 0], spread_note(distances))
    return figure
