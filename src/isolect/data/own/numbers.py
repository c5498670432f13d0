"""Columns of text as numbers, with either decimal mark."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from isolect.errors import IsolectError

_OTHER = {".": ",", ",": "."}
_TRUTH = {"true": "1", "false": "0"}


def parse_numbers(
    columns: Mapping[int, pd.Series], point_is_usual: bool, cell: Callable[[int, int], str]
) -> dict[int, np.ndarray]:
    """Floats, with NaN for whatever is not a number. `cell(row, column)` names a place.

    1.234 and 1,234 can each mean two things. Other cells decide; failing that, a point is a
    decimal mark if `point_is_usual`, and otherwise the table is refused.
    """
    parsed, doubtful, marks_seen = {}, {}, set()
    for key, column in columns.items():
        # Each distinct text is parsed once: pixel tables have few.
        codes, texts = pd.factorize(column.fillna(""))
        readings = {mark: _read(pd.Series(texts), mark)[codes] for mark in _OTHER}
        point, comma = (np.isnan(reading).sum() for reading in readings.values())
        if point != comma:
            mark = "." if point < comma else ","
            marks_seen.add(mark)
            parsed[key] = readings[mark]
        elif point or np.array_equal(*readings.values()):
            parsed[key] = readings["."]
        else:
            doubtful[key] = readings
    decided = marks_seen.pop() if len(marks_seen) == 1 else None
    for key, readings in doubtful.items():
        differ = readings["."] != readings[","]
        if decided or (point_is_usual and not columns[key].str.contains(",").any()):
            parsed[key] = readings[decided or "."]
        elif differ.all() and columns[key].str.contains(",").nunique() == 1:
            # The readings differ by one factor throughout, which scaling removes.
            parsed[key] = min(readings.values(), key=lambda reading: abs(reading[0]))
        else:
            row = int(differ.argmax())
            raise IsolectError(
                f"{cell(row, key)} holds {columns[key].iloc[row]!r}, which may have a decimal mark "
                "or a thousands separator. Save it with decimal points, commas between columns "
                "and no thousands separators."
            )
    return parsed


def _read(texts: pd.Series, mark: str) -> np.ndarray:
    """The texts' values if `mark` is the decimal mark."""
    grouping = f"[{_OTHER[mark]} '\N{RIGHT SINGLE QUOTATION MARK}]"
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+)"
    texts = texts.str.normalize("NFKC").str.strip().str.lower().replace(_TRUTH)
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    valid = texts.str.fullmatch(rf"[+-]?{whole}(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?")
    plain = texts.str.replace(grouping, "", regex=True).str.replace(mark, ".")
    return pd.to_numeric(plain.where(valid), errors="coerce").to_numpy(np.float64, na_value=np.nan)
