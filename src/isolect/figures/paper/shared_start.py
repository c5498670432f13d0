"""Figs. 5 and 6 from independent and from shared first weights, and the ground between the two."""

from collections.abc import Callable
from itertools import accumulate, pairwise

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.claims.labels import as_reached
from isolect.evaluation.losses import mean_losses, replicates, understood, whole_messages
from isolect.figures import controls
from isolect.figures.paper.overlap import plot_strangers, plot_with_controls, tick_overlaps
from isolect.figures.paper.sweeps import by_tokens
from isolect.figures.style import canvas, channel_lines, legend, letter, tick_names

_STARTS = {False: "Independent starts", True: "Shared start"}
_PARTS = {"none": "nothing", "channel": "codebook", "networks": "networks", "all": "all"}

Plot = Callable[[Axes, pd.DataFrame], None]


def draw(pairs: pd.DataFrame) -> Figure:
    sweeps = dict(list(whole_messages(pairs).groupby("sweep")))
    rows: list[list[tuple[str, Plot, pd.DataFrame]]] = []
    swept: list[tuple[str, Plot, Plot]] = [
        ("overlap", _plot_overlaps, _magnify_overlaps),
        ("tokens", _plot_tokens, _magnify_tokens),
    ]
    for sweep, plot, magnify in swept:
        if sweep in sweeps:
            starts = sweeps[sweep].groupby("common_init")
            rows.append([(_STARTS[bool(common)], plot, table) for common, table in starts])
            rows[-1].append(("The same, magnified", magnify, rows[-1][-1][2]))
    between: list[tuple[str, str, Plot]] = [
        ("share", "Part of the weights shared", _plot_shares),
        ("recipe", "Codebook or networks shared", _plot_recipes),
    ]
    if last := [(title, plot, sweeps[sweep]) for sweep, title, plot in between if sweep in sweeps]:
        rows.append(last)

    figure = canvas(0.6 + 2.2 * len(rows))
    grid = figure.add_gridspec(len(rows), 6)
    for number, row in enumerate(rows):
        widths = [2 if plot is _plot_recipes else 1 for _, plot, _ in row]
        edges = [6 * edge // sum(widths) for edge in accumulate(widths, initial=0)]
        axes = [figure.add_subplot(grid[number, left:right]) for left, right in pairwise(edges)]
        for ax, (title, plot, table) in zip(axes, row, strict=True):
            plot(ax, table)
            ax.set_title(title)
        axes[0].set_ylabel(axes[0].get_ylabel() or controls.LOSS_LABEL)
    letter(figure.axes)
    if len(curves := pairs[pairs["sweep"].isin(["overlap", "share"])]):
        legend(figure, channel_lines(curves["channel"]), "upper")
    controls.controls_legend(figure, replicates(pairs, [])[1])
    return figure


def _plot_overlaps(ax: Axes, pairs: pd.DataFrame) -> None:
    losses, _ = replicates(as_reached(pairs), ["channel", "overlap"])
    plot_with_controls(ax, losses)
    tick_overlaps(ax)
    ax.set_xlabel("Overlap p")


def _magnify_overlaps(ax: Axes, pairs: pd.DataFrame) -> None:
    losses, _ = replicates(as_reached(pairs), ["channel", "overlap"])
    plot_strangers(ax, losses, "overlap", "channel", channel_lines(losses["channel"]))
    tick_overlaps(ax)
    ax.set_xlabel("Overlap p")


def _plot_tokens(ax: Axes, pairs: pd.DataFrame) -> None:
    pairs, lines, label = by_tokens(pairs)
    losses, _ = replicates(pairs, ["condition"])
    controls.plot_conditions(ax, losses, "condition", lines)
    controls.mark_blind(ax, losses)
    ax.set_xlabel(label)


def _magnify_tokens(ax: Axes, pairs: pd.DataFrame) -> None:
    pairs, lines, label = by_tokens(pairs)
    losses, _ = replicates(pairs, ["condition"])
    summary = losses.groupby("condition")["stranger"].agg(["mean", "std"])
    for place, (condition, line) in enumerate(lines.items()):
        ax.errorbar(place, *summary.loc[condition], linewidth=0.9, markersize=5, **line)
    controls.compress_outliers(ax, losses)
    tick_names(ax, lines)
    ax.set_xlabel(label)
    ax.grid(axis="y")


def _plot_shares(ax: Axes, pairs: pd.DataFrame) -> None:
    pairs = pairs.assign(share=100 * pairs["common_share"] * pairs["common_init"])
    losses = mean_losses(pairs, ["channel", "share", "seed"])
    losses["understood"] = [100 * understood(losses.loc[[row]]) for row in losses.index]
    for channel, line in channel_lines(losses["channel"]).items():
        controls.plot_spread(
            ax, losses[losses["channel"] == channel], "share", "understood", **line
        )
    ax.set(xlabel="First weights in common (%)", ylabel="Understood (%)")
    ax.set_xticks(sorted(losses["share"].unique()))
    ax.grid(axis="y")


def _plot_recipes(ax: Axes, pairs: pd.DataFrame) -> None:
    part = pairs["common_part"].where(pairs["common_init"], "none")
    name = pairs["channel"].where(
        pairs["channel"] == "ae", pairs["channel"] + "\n" + pairs["recipe"]
    )
    pairs = pairs.assign(condition=name + "\n" + part.map(_PARTS), rank=part.map([*_PARTS].index))
    ordered = pairs.sort_values(["channel", "recipe", "rank"]).drop_duplicates("condition")
    looks = channel_lines(pairs["channel"])
    lines = dict(zip(ordered["condition"], ordered["channel"].map(looks), strict=True))
    losses, _ = replicates(pairs, ["condition"])
    controls.plot_conditions(ax, losses, "condition", lines)
    controls.mark_blind(ax, losses)
    shares = (controls.understood_share(losses[losses["condition"] == each]) for each in lines)
    names = map("\n".join, zip(lines, shares, strict=True))
    ax.set_xticks(range(len(lines)), names, size=6.3, rotation=0, ha="center", rotation_mode=None)
    ax.set(
        xlabel="Channel, recipe, what is shared, and share understood", ylabel=controls.LOSS_LABEL
    )
