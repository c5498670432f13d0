"""What cars say at a junction, and an episode as a GIF."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from isolect.claims.labels import provenance
from isolect.commnet.roads import LAYOUTS, lanes
from isolect.figures.style import BLUE, INK, MUTED, ORANGE, VERMILION, letter, panels, theme
from isolect.storage import atomic_path
from isolect.tables import read_table

FRAME_MILLISECONDS = 350
DOINGS = {"gas": (BLUE, "o"), "brake": (ORANGE, "s"), "about to collide": (VERMILION, "X")}


def draw(table: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 3, height=2.7)
    components, norms, brakes = axes[0]
    for name, rows in [("gas", table[~table.braked]), ("brake", table[table.braked])]:
        look = {"s": 2, "lw": 0, "alpha": 0.5, "rasterized": True}
        components.scatter(rows.pc1, rows.pc2, color=DOINGS[name][0], label=name, **look)
    components.legend(title="the sender", markerscale=3, handletextpad=0)
    components.set_title(f"Messages ({table.explained.iloc[0]:.0%} of variance)")
    components.set(xlabel="first component", ylabel="second component")

    size = LAYOUTS[table.task.iloc[0]].size
    maps = [(norms, "norm", "Message norm"), (brakes, "braked", "Share of steps braking")]
    for ax, column, title in maps:
        means = table.groupby(["row", "column"])[column].mean().unstack().astype(float)
        image = ax.imshow(means.reindex(index=range(size), columns=range(size)), cmap="viridis")
        _mark_entries(ax, table)
        figure.colorbar(image, ax=ax, location="bottom", shrink=0.8)
        ax.set_title(title)
    letter(axes[0])
    return figure


def _mark_entries(ax: Axes, table: pd.DataFrame) -> None:
    layout = LAYOUTS[table.task.iloc[0]]
    for lane in lanes(layout):
        first, second = np.array(lane[:2])[:, ::-1]
        tip, tail = (tuple(first - cells * (second - first)) for cells in (0.5, 1.5))
        arrow = {"arrowstyle": "->", "color": MUTED, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tip, tail, arrowprops=arrow)
    ax.set(xlim=(-1.6, layout.size + 0.6), ylim=(layout.size + 0.6, -1.6), aspect="equal")
    ax.set_axis_off()


def animate(output: Path, table: Path) -> None:
    """The step that draws the log's first episode, however it went."""
    log = read_table(table)
    cars, layout = log[log.episode == log.episode.min()], LAYOUTS[log.task.iloc[0]]
    with theme():
        figure, axes = panels(height=4.2, width=4)
        ax, canvas = axes[0, 0], FigureCanvasAgg(figure)
        road = np.full((layout.size, layout.size), np.nan)
        road[*np.concatenate(lanes(layout)).T] = 0.15
        ax.imshow(road, cmap="Greys", vmin=0, vmax=1)
        _mark_entries(ax, log)
        keys = [Line2D([], [], color=c, marker=m, ls="", ms=6) for c, m in DOINGS.values()]
        keys.append(Line2D([], [], color=INK, marker="o", ls="", ms=9, mfc="none", mew=0.6))
        ax.legend(keys, [*DOINGS, "message norm"], loc="upper left")
        figure.supxlabel(provenance(log), size=6, color=MUTED)
        title = ax.set_title("step")
        figure.draw_without_rendering()
        figure.set_layout_engine("none")

        frames = []
        for time in range(layout.horizon):
            now = cars[cars.time == time]
            doing = np.where(now.crashed, 2, now.braked)
            rings = 70 + 900 * (now.norm / log.norm.max()) ** 2
            marks = [ax.scatter(now.column, now.row, rings, "none", edgecolors=INK, lw=0.5)]
            for index, (colour, marker) in enumerate(DOINGS.values()):
                rows = now[doing == index]
                marks.append(ax.scatter(rows.column, rows.row, 60, colour, marker=marker, lw=0))
            title.set_text(f"Step {time + 1} of {layout.horizon}")
            canvas.draw()
            frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
            for mark in marks:
                mark.remove()
    with atomic_path(output) as temporary:
        timing = {"duration": FRAME_MILLISECONDS, "loop": 0}
        frames[0].save(temporary, "GIF", save_all=True, append_images=frames[1:], **timing)
