"""Channels side by side, against the overlap of the data or at one: Figs. 5, 16, A1 and A2."""

import math
import textwrap
from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isolect.claims.labels import as_reached, distinct, network_size
from isolect.evaluation.losses import mean_losses, replicates, whole_messages
from isolect.figures import controls
from isolect.figures.style import (
    GREEN,
    Lines,
    canvas,
    channel_line,
    channel_lines,
    in_order,
    legend,
    letter,
    panels,
    tick_names,
)

_FEW_LINES = 4  # more get a wide panel, and their bands only in their own panels


def draw(pairs: pd.DataFrame) -> Figure:
    pairs, lines = whole_messages(pairs), channel_lines(pairs["channel"])
    if pairs["overlap"].nunique() > 1:
        return draw_series(pairs, "channel", lines)
    title = f"Overlap p = {as_reached(pairs)['overlap'].iloc[0]:g}"
    return draw_groups(pairs.assign(group=title, condition=pairs["channel"]), {title: lines})


def summary(pairs: pd.DataFrame) -> pd.DataFrame:
    """For the report: each channel's four losses, averaged over overlaps and seeds."""
    losses = mean_losses(whole_messages(pairs), ["channel"]).set_index("channel")
    text = losses.map("{:.4f}".format)
    text["understood"] = [controls.understood_share(losses.loc[[name]]) for name in losses.index]
    headings = ["Channel", "Stranger", "Wrong message", "Own listener", "Blind guess", "Understood"]
    return text.loc[in_order(text.index)].reset_index().set_axis(headings, axis="columns")


def _part_lines(names: Mapping[str, str], continuous: str, discrete: str) -> Lines:
    """A hybrid's halves look like these two channels. `names` labels each `part`."""
    return {
        names["continuous"]: channel_line(continuous),
        names["discrete"]: channel_line(discrete),
        names["both"]: {**channel_line("ae"), "color": GREEN},
    }


def draw_hybrid(pairs: pd.DataFrame) -> Figure:
    names = {"continuous": "vae half", "discrete": "discrete half", "both": "both halves"}
    lines = _part_lines(names, "vae", "vq32")
    return draw_series(pairs.assign(part=pairs["part"].map(names)), "part", lines, evenly=True)


def draw_with_vae(pairs: pd.DataFrame) -> Figure:
    return draw_series(pairs, "channel", channel_lines(pairs["channel"]), evenly=True)


def draw_halves(pairs: pd.DataFrame) -> Figure:
    masked = pairs[pairs["channel"].str.startswith("masked_") & (pairs["part"] == "both")]
    kept = masked["channel"].str.removeprefix("masked_")
    tables = [masked.assign(group="One half masked", condition=kept)]
    groups: dict[str, Lines] = {"One half masked": channel_lines(kept)}
    for channel, rows in pairs[pairs["channel"].str.startswith("hybrid_")].groupby("channel"):
        _, continuous, discrete = channel.split("_")
        title = f"Hybrid of {continuous} and {discrete}"
        names = {"continuous": f"{continuous} half", "discrete": f"{discrete} half", "both": "both"}
        tables.append(rows.assign(group=title, condition=rows["part"].map(names)))
        groups[title] = _part_lines(names, continuous, discrete)
    return draw_groups(pd.concat(tables, ignore_index=True), groups)


def draw_networks(pairs: pd.DataFrame) -> Figure:
    titles = {
        size: f"The {size}'s network\n"
        + "width {}, batch {}, {} steps, {} recipe".format(
            *(distinct(rows, name) for name in ("width", "batch_size", "steps", "recipe"))
        )
        for size, rows in pairs.groupby(network_size(pairs))
    }
    rows = pairs.assign(group=network_size(pairs).map(titles), condition=pairs["channel"])
    return draw_groups(rows, dict.fromkeys(titles.values(), channel_lines(pairs["channel"])))


def draw_groups(pairs: pd.DataFrame, groups: Mapping[str, Lines]) -> Figure:
    """One panel for each value of the column `group`, one place for each `condition`."""
    losses, spread = replicates(pairs, ["group", "condition"])
    figure, (axes,) = panels(1, len(groups), height=3.1, sharey=True)
    for ax, (title, lines) in zip(axes, groups.items(), strict=True):
        rows = losses[losses["group"] == title]
        controls.plot_conditions(ax, rows, "condition", lines)
        controls.mark_blind(ax, losses)
        labels = []
        for place, condition in enumerate(lines):
            own_rows = rows[rows["condition"] == condition]
            mean = own_rows["stranger"].mean()
            look = {"textcoords": "offset points", "ha": "right", "va": "center", "size": 6}
            turn = 90 if sum(map(len, groups.values())) > 9 else 0
            ax.annotate(f"{mean:#.3g}", (place, mean), (-4, 0), rotation=turn, **look)
            labels.append(f"{condition}\n{controls.understood_share(own_rows)}")
        tick_names(ax, labels)
        ax.set(title=title, xlabel="Message, and share understood", xlim=(-0.75, len(lines) - 0.5))
    axes[0].set_ylabel(controls.LOSS_LABEL)
    if len(axes) > 1:
        letter(axes)
    controls.controls_legend(figure, spread, markers_only=True)
    return figure


def draw_series(pairs: pd.DataFrame, by: str, lines: Lines, evenly: bool = False) -> Figure:
    """First the paper's view; then each value of `by` from zero, beside its controls."""
    losses, spread = replicates(as_reached(pairs), [by, "overlap"])
    overlaps = sorted(losses["overlap"].unique())
    losses["x"] = losses["overlap"].map(overlaps.index) if evenly else losses["overlap"]
    few = len(lines) <= _FEW_LINES
    columns = {4: 2, 5: 3, 6: 3, 9: 3}.get(len(lines), min(len(lines), 4))
    rows = math.ceil(len(lines) / columns)

    figure = canvas((1.2 if few else 3.4) + 1.9 * rows)
    if few:
        grid = figure.add_gridspec(rows, 1 + columns, width_ratios=[1.6] + [3 / columns] * columns)
        first, cells = grid[:, 0], [grid[r, 1 + c] for r in range(rows) for c in range(columns)]
    else:
        grid = figure.add_gridspec(1 + rows, columns, height_ratios=[1.6] + [1] * rows)
        first, cells = grid[0, :], [grid[1 + r, c] for r in range(rows) for c in range(columns)]
    axes = [figure.add_subplot(first, title="Strangers' loss, magnified")]
    plot_magnified(axes[0], losses, "x", by, lines)
    for index, (name, line) in enumerate(lines.items()):
        series, ax = losses[losses[by] == name], figure.add_subplot(cells[index])
        controls.plot_controls(ax, series, "x", **line)
        controls.mark_blind(ax, losses)
        controls.name_references(ax, series)
        share = controls.understood_share(series)
        finding = "own listener fails" if share == "n/a" else f"{share} understood"
        ax.set(title=f"{textwrap.fill(name, 18)}\n{finding}", xlabel="Overlap p")
        ax.tick_params(labelleft=index % columns == 0)
        axes.append(ax)

    for ax in axes:
        if evenly:
            crowded = len(overlaps) > 5
            ax.set_xticks(range(len(overlaps)), [f"{p:g}" for p in overlaps], rotation=90 * crowded)
            ax.set_xlim(-0.4, len(overlaps) - 0.6)
        else:
            tick_overlaps(ax)
    letter(axes)
    controls.controls_legend(figure, spread)
    return figure


def plot_magnified(ax: Axes, losses: pd.DataFrame, x: str, by: str, lines: Lines) -> None:
    bands = {} if len(lines) <= _FEW_LINES else {"errorbar": None}
    plot_strangers(ax, losses, x, by, lines, **bands)
    ax.set(xlabel=controls.OVERLAP_LABEL, ylabel=controls.LOSS_LABEL)
    legend(ax.figure, lines, "upper")


def plot_strangers(
    ax: Axes, losses: pd.DataFrame, x: str, by: str, lines: Lines, **bands: None
) -> None:
    for name, line in lines.items():
        controls.plot_spread(ax, losses[losses[by] == name], x, "stranger", **line, **bands)
    ax.grid(axis="y")
    controls.compress_outliers(ax, losses)


def plot_with_controls(ax: Axes, losses: pd.DataFrame) -> None:
    """Every channel against the overlap, in one panel that starts from zero."""
    for channel, line in channel_lines(losses["channel"]).items():
        controls.plot_controls(ax, losses[losses["channel"] == channel], "overlap", **line)
    controls.mark_blind(ax, losses)


def tick_overlaps(ax: Axes) -> None:
    ax.set(xlim=(-0.01, 1.01), xticks=[0.1, 0.3, 0.5, 0.7, 0.9])
