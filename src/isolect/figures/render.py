"""Draw a table, and save it as a PDF and a PNG whose bytes repeat."""

import pkgutil
import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogFormatterMathtext, StrMethodFormatter
from matplotlib.transforms import Bbox

from isolect.evaluation.provenance import provenance
from isolect.figures.style import MUTED, theme
from isolect.storage import atomic_path
from isolect.tables import read_table

_FOOTER_POINTS = 5.8
_FOOTER_CHARACTERS_PER_INCH = 21


def render(output: Path, table: Path, draw: str) -> None:
    """Save `draw(table)`, named as "module:function", at `output` and as a PNG beside it."""
    rows = read_table(table)
    with theme():
        figure = pkgutil.resolve_name(draw)(rows)
        _label_log_axes_plainly(figure)
        page = _add_footer(figure, provenance(rows))
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # solved once, the layout is the same in both files
        with atomic_path(output.with_suffix(".png")) as temporary:
            figure.savefig(temporary, format="png", bbox_inches=page, metadata={"Software": None})
        # The PDF comes last: the workflow takes it as the sign that both files are there.
        with atomic_path(output) as temporary:
            unstamped = {"CreationDate": None, "Creator": None, "Producer": None}
            figure.savefig(temporary, format="pdf", bbox_inches=page, metadata=unstamped)


class _PlainLogFormatter(LogFormatter):
    """Labels the ticks that matplotlib would, as 0.02 and 100."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def _label_log_axes_plainly(figure: Figure) -> None:
    """Matplotlib's own labels are mathtext, which the theme turns off."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(_PlainLogFormatter(minor_thresholds=(1, 0.4)))


def _add_footer(figure: Figure, text: str) -> Bbox:
    """Write `text` under the figure, clear of any layout, and return the page that holds both."""
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(text, int(width * _FOOTER_CHARACTERS_PER_INCH))
    look = {"size": _FOOTER_POINTS, "color": MUTED, "va": "top"}
    figure.text(0.05 / width, -0.03 / height, "\n".join(lines), look)
    return Bbox([[0, -0.06 - len(lines) * 1.3 * _FOOTER_POINTS / 72], [width, height]])
