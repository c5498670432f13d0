"""Channels side by side at one overlap: Fig. A2, and the paper's network against the small one."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from isolect.claims.labels import distinct
from isolect.evaluation.losses import replicates
from isolect.figures import controls
from isolect.figures.style import GREEN, channel_line, channel_lines, letter, panels

# A panel's title -> its conditions, each with its line's style.
Groups = Mapping[str, Mapping[str, Mapping[str, Any]]]


def draw_halves(pairs: pd.DataFrame) -> Figure:
    tables, groups = [], {}
    masked = pairs[pairs["channel"].str.startswith("masked_") & (pairs["part"] == "both")]
    kept = masked["channel"].str.removeprefix("masked_")
    tables.append(masked.assign(group="One half masked", condition=kept))
    groups["One half masked"] = channel_lines(kept)
    for channel, rows in pairs[pairs["channel"].str.startswith("hybrid_")].groupby("channel"):
        _, continuous, discrete = channel.split("_")
        title = f"Hybrid of {continuous} and {discrete}"
        names = {"continuous": f"{continuous} half", "discrete": f"{discrete} half", "both": "both"}
        tables.append(rows.assign(group=title, condition=rows["part"].map(names)))
        groups[title] = {
            names["continuous"]: channel_line(continuous),
            names["discrete"]: channel_line(discrete),
            "both": {**channel_line("ae"), "color": GREEN},
        }
    return draw_groups(pd.concat(tables, ignore_index=True), groups)


def draw_networks(pairs: pd.DataFrame) -> Figure:
    titles = {
        network: f"The {network}'s network\n"
        + "width {}, batch {}, {} steps, {} recipe".format(
            *(distinct(rows, name) for name in ("width", "batch_size", "steps", "recipe"))
        )
        for network, rows in pairs.groupby("network")
    }
    rows = pairs.assign(group=pairs["network"].map(titles), condition=pairs["channel"])
    return draw_groups(rows, dict.fromkeys(titles.values(), channel_lines(pairs["channel"])))


def draw_groups(pairs: pd.DataFrame, groups: Groups) -> Figure:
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
            ax.annotate(f"{mean:#.3g}", (place, mean), (-4, 0), **look)
            labels.append(f"{condition}\n{controls.understood_share(own_rows)}")
        ax.set_xticks(range(len(lines)), labels)
        ax.set(title=title, xlabel="Message, and share understood", xlim=(-0.75, len(lines) - 0.5))
    axes[0].set_ylabel(controls.LOSS_LABEL)
    if len(axes) > 1:
        letter(axes)
    controls.controls_legend(figure, spread, markers_only=True)
    return figure
