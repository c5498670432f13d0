"""CommNet through the project's channels: score against bits, and score among strangers."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from isolect.claims.commnet import method, variant_names
from isolect.figures.commnet.style import label, look, percent, score_axis
from isolect.figures.style import BLUE, MUTED, SKY, VERMILION, panels, tick_at

TEAMS = {
    "familiar": ("all from one run", BLUE, "o"),
    "strangers": ("from two runs", VERMILION, "s"),
    "strangers_muted": ("from two runs, hearing only their own kind", SKY, "^"),
}


def draw_bits(table: pd.DataFrame) -> Figure:
    table = table.assign(variant=variant_names(table))[table.final]
    figure, axes = panels(height=2.8, width=5.2)
    ax = axes[0, 0]
    quantised = table[table.channel != ""].groupby("bits").score.mean()
    ax.plot(quantised.index, quantised, color=MUTED, lw=0.8)
    for variant, rows in table.groupby("variant", sort=False):
        name = f"{label(str(variant))}: {percent(rows.score.mean())}"
        ax.plot(rows.bits, rows.score, ls="", ms=4.5, alpha=0.85, label=name, **look(str(variant)))
    score_axis(ax, table)
    ax.set_xscale("symlog", linthresh=2, linscale=0.3)
    ax.set_xlim(-1, 2 * table.bits.max())
    tick_at(ax.xaxis, table.bits[table.controller != "discrete"])
    ax.set_xlabel("bits per message (a continuous value counts as 32)")
    ax.set_title(method(table))
    figure.legend(loc="outside right upper", title="mean; one mark per seed")
    return figure


def draw_strangers(table: pd.DataFrame) -> Figure:
    table = table.assign(variant=variant_names(table))
    variants = list(table.variant.unique())
    figure, axes = panels(height=2.9)
    ax = axes[0, 0]
    shifts = np.linspace(-0.27, 0.27, len(TEAMS))
    for shift, (team, (name, colour, marker)) in zip(shifts, TEAMS.items(), strict=True):
        rows = table[table.team == team]
        places = rows.variant.map(variants.index).astype(float) + shift
        ax.plot(places, rows.score, marker, color=colour, mew=0, ms=4.5, alpha=0.85, label=name)
        for place, scores in rows.score.groupby(places):
            above = {"textcoords": "offset points", "ha": "center", "size": 6, "color": colour}
            ax.annotate(f"{100 * scores.mean():.1f}", (place, scores.max()), (0, 5), **above)
    score_axis(ax, table)
    bits = table.groupby("variant").bits.first()
    ax.set_xticks(
        range(len(variants)), [f"{label(v)}\n{round(bits[v], 1):g} bits" for v in variants]
    )
    ax.set_title(f"Mixed teams ({method(table)}); numbers are mean percentages")
    figure.legend(loc="outside lower center", ncols=len(TEAMS))
    return figure
