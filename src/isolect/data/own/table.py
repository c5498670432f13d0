"""A table's rows as samples: one label column, and numbers in all the others."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from isolect.data.dataset import Dataset
from isolect.data.own.labels import Labels, Request, label_column, listed, number_labels, words_of
from isolect.data.own.limits import MOST_COLUMNS, MOST_VALUES, check_limit
from isolect.data.scaling import find_strays
from isolect.errors import IsolectError

_INDEX = re.compile(r"index|unnamed: 0|__index_level_\d+__", re.IGNORECASE)  # as pandas saves it
_FEWEST_TO_TELL = 20  # rows
_LARGEST = float(np.finfo(np.float32).max)
_OTHER = {".": ",", ",": "."}
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def check_table_size(where: object, rows: int, columns: int) -> None:
    check_limit(where, columns - 1, MOST_COLUMNS, "columns of features", "Use fewer.")
    check_limit(where, rows * columns, MOST_VALUES, "cells", "Use fewer rows.")


def read_rows(
    cells: pd.DataFrame,
    header: Sequence[str],
    where: str,
    request: Request,
    *,
    point_is_usual: bool = True,
    notes: Sequence[str] = (),
) -> Dataset:
    """`cells` is indexed by the row numbers that a user would look for."""

    def cell(row: int, column: int) -> str:
        return f"Row {cells.index[row]}, column {header[column] or column + 1!r} of {where}"

    notes, at = list(notes), label_column(header, where, request)
    columns = {k: cells.iloc[:, k] for k in range(len(header)) if k != at}
    if request.labelled and at is not None:
        values = cells.iloc[:, at].astype(object)
        labels = number_labels(
            values.where(values.notna(), None).tolist(), where, lambda row: cell(row, at)
        )
    else:
        labels = Labels.absent(len(cells), where)
        if at is not None:
            notes.append(f"The column of labels was left out: {header[at]!r}.")
    # Row numbers are no features, and they would hide duplicate rows.
    if names := [k for k, column in columns.items() if _names_rows(header[k], k, column)]:
        unnamed = [header[k] or "(no name)" for k in names]
        notes.append(f"Columns left out because they only name the rows: {listed(unnamed)}.")
        columns = {k: column for k, column in columns.items() if k not in names}
    texts = {k: c.astype("string") for k, c in columns.items() if not is_numeric_dtype(c)}
    parsed = parse_numbers(texts, point_is_usual, cell)
    # Text with digits, such as $12 or a date, is a number in disguise, and is refused below.
    wordy = [
        k for k in texts if np.isnan(parsed[k]).all() and not texts[k].str.contains(r"\d").any()
    ]
    if wordy:
        notes.append(
            f"Columns left out because they hold no numbers: {listed([header[k] for k in wordy])}."
        )
        columns = {k: column for k, column in columns.items() if k not in wordy}
    if not columns:
        raise IsolectError(f"{where} has no columns of numbers besides its labels. Add some.")
    # Double precision until scaling: float32 cannot tell Unix times a minute apart.
    samples, strays = np.empty((len(cells), len(columns))), []
    for feature, (k, column) in zip(samples.T, columns.items(), strict=True):
        # Adding zero turns -0 into 0, so that equal rows have equal bytes.
        feature[:] = numbers = (
            parsed[k] if k in parsed else column.to_numpy(float, na_value=np.nan)
        ) + 0
        if len(bad := np.flatnonzero(~(np.abs(numbers) <= _LARGEST))):
            raise _not_a_number(cell(bad[0], k), column.iloc[bad[0]], len(bad) == len(cells))
        strays += [
            (row, k, numbers[row]) for row in np.flatnonzero(find_strays(numbers, numbers)).tolist()
        ]
    if strays:
        named = "; ".join(f"{cell(row, k)} holds {value:g}" for row, k, value in strays[:3])
        notes.append(
            "Cells far from the rest of their column, which scaling moves to the end of its "
            f"range: {len(strays):,}. {named}."
        )
    return labels.attach(samples, notes)


def _names_rows(name: str, position: int, column: pd.Series) -> bool:
    """Whether a column counts the rows, or is called an identifier and holds no measurements."""
    words = words_of(name)
    if "id" in words[:1] + words[-1:]:
        texts = column.astype("string")
        return texts.is_unique or not texts.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any()
    if _INDEX.fullmatch(name) or (position == 0 and not name):
        return column.astype("string").is_unique

    def are_serial(cells: pd.Series) -> bool:
        texts = cells.astype("string").fillna("")
        return texts.is_unique and bool(texts.str.fullmatch(r"[0-9]+").all())

    # In short tables, anything counts up. The first cells rule most columns out cheaply.
    if len(column) < _FEWEST_TO_TELL or not all(
        map(are_serial, (column.head(_FEWEST_TO_TELL), column))
    ):
        return False
    numbers = column.astype(float)
    counts_rows = numbers.min() <= 1 and numbers.max() - numbers.min() == len(column) - 1
    return bool(counts_rows) or name.lower().endswith("id")


def _not_a_number(place: str, value: object, whole_column: bool) -> IsolectError:
    text = "" if pd.isna(value) is True else str(value).strip()
    fault = f"holds {text[:60]!r}, not a finite number" if text else "is empty"
    if whole_column:
        return IsolectError(f"{place} {fault}. Remove the column, or turn it into numbers.")
    return IsolectError(f"{place} {fault}. Put a number there, or remove the row.")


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
        if texts.str.fullmatch(r"-?[0-9]+").all():  # no marks to decide on
            parsed[key] = texts.astype(float).to_numpy()[codes]
            continue
        readings = {mark: _values(pd.Series(texts), mark)[codes] for mark in _OTHER}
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


def _values(texts: pd.Series, mark: str) -> np.ndarray:
    """The texts' values if `mark` is the decimal mark."""
    grouping = f"[{_OTHER[mark]} '\N{RIGHT SINGLE QUOTATION MARK}]"
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+)"
    texts = texts.str.normalize("NFKC").str.strip().str.lower().replace(_TRUTH)
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    valid = texts.str.fullmatch(rf"[+-]?{whole}(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?")
    plain = texts.str.replace(grouping, "", regex=True).str.replace(mark, ".")
    return pd.to_numeric(plain.where(valid), errors="coerce").to_numpy(np.float64, na_value=np.nan)
