"""Draw a table, and save it as a PDF and a PNG whose bytes repeat."""

import pkgutil
import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogFormatterMathtext
from matplotlib.transforms import Bbox

from isolect.claims.labels import provenance
from isolect.figures.style import MUTED, theme
from isolect.storage import atomic_path
from isolect.tables import read_table

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_FOOTER_POINTS = 5.8
_FOOTER_CHARACTERS_PER_INCH = 23


def render(output: Path, table: Path, draw: str, footer: bool = True) -> None:
    """Save `draw(table)`, named as "module:function", at `output` and as a PNG beside it.

    The footer says where the table came from.
    """
    rows = read_table(table)
    with theme():
        figure = pkgutil.resolve_name(draw)(rows)
        for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
            for ticker in (axis.major, axis.minor):
                if isinstance(ticker.formatter, LogFormatterMathtext):  # the theme has no mathtext
                    ticker.formatter = _PlainLogFormatter()
                    ticker.formatter.set_axis(axis)
        page = _add_footer(figure, provenance(rows)) if footer else None
        _freeze_layout(figure)
        with atomic_path(output.with_suffix(".png")) as temporary:
            figure.savefig(temporary, format="png", bbox_inches=page, metadata={"Software": None})
        # The PDF comes last: the workflow takes it as the sign that both files are there.
        with atomic_path(output) as temporary:
            unstamped = {"CreationDate": None, "Creator": None, "Producer": None}
            figure.savefig(temporary, format="pdf", bbox_inches=page, metadata=unstamped)


class _PlainLogFormatter(LogFormatter):
    """Labels the ticks that matplotlib would: as 0.02 or, on a far-reaching axis, as 10⁻⁵."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if not super().__call__(x, pos):
            return ""
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        if low > 1e-4 and high < 1e5:
            return f"{x:g}"
        digit, power = f"{x:.0e}".split("e")
        factor = "" if digit == "1" else f"{digit}\N{MULTIPLICATION SIGN}"
        return f"{factor}10{str(int(power)).translate(_SUPERSCRIPTS)}"


def _freeze_layout(figure: Figure) -> None:
    """Solve it once for both files, and keep legends from following the page's lower edge."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for legend in figure.legends:
        if legend.get_bbox_to_anchor() is figure.bbox:
            legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)


def _add_footer(figure: Figure, text: str) -> Bbox:
    """Write `text` under the figure, clear of any layout, and return the page that holds both."""
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(text, int(width * _FOOTER_CHARACTERS_PER_INCH))
    look = {"size": _FOOTER_POINTS, "color": MUTED, "va": "top"}
    figure.text(0.05 / width, -0.03 / height, "\n".join(lines), look)
    return Bbox([[0, -0.06 - len(lines) * 1.3 * _FOOTER_POINTS / 72], [width, height]])
