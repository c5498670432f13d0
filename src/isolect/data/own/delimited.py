"""CSV files as spreadsheets and scripts save them."""

import csv
import io
from itertools import islice
from typing import IO

import pandas as pd

from isolect.data.dataset import Dataset
from isolect.data.own.labels import Request, find_column, is_number, no_such_column
from isolect.data.own.limits import MOST_TEXT_BYTES, check_limit
from isolect.data.own.table import check_table_size, read_rows
from isolect.errors import IsolectError

DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # rows from the top


def read_delimited(file: IO[bytes], where: str, request: Request) -> Dataset:
    check_limit(where, file.seek(0, io.SEEK_END), MOST_TEXT_BYTES, "bytes", "Save it as Parquet.")
    file.seek(0)
    try:
        with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
            delimiter, above, width = _find_header(
                list(islice(text, HEADER_WITHIN)), where, request
            )
            text.seek(0)
            cells = pd.read_csv(
                text,
                sep=delimiter,
                names=range(width),
                index_col=False,
                dtype="string",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
    except UnicodeDecodeError as error:
        raise IsolectError(f'{where} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise IsolectError(
            f"Cannot read {where} ({str(error).strip()}). Give every row as many cells as the "
            "header, and close all quotes."
        ) from error

    cells.index += 1
    cells = cells.iloc[above:].fillna("").apply(lambda column: column.str.strip())
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    header, rows = cells.iloc[0].tolist(), cells.iloc[1:]
    notes = [f"The table starts at row {above + 1}; the rows above it were passed over."] * bool(
        above
    )
    counting = [str(k) for k in range(len(header))]  # pandas' names for an array's columns
    if (
        not request.needs_column
        and header != counting
        and all(is_number(c.replace(",", "")) for c in header)
    ):
        header, rows = [str(k + 1) for k in cells.columns], cells
        notes.append("The first row holds only numbers, and was read as a sample.")
    for k, name in enumerate(header):
        if k and not name:
            raise IsolectError(
                f"Row {(rows.iloc[:, k] != '').idxmax()} of {where} has a value in column "
                f"{cells.columns[k] + 1}, which has no name. Name the column, or remove the value."
            )
    return read_rows(rows, header, where, request, point_is_usual=delimiter != ";", notes=notes)


def _find_header(lines: list[str], where: str, request: Request) -> tuple[str, int, int]:
    """The delimiter, the number of rows above the header, and the widest row's cells.

    The header is the fullest row that names the label column; a title has fewer cells.
    """
    tables = {d: list(csv.reader(lines, delimiter=d, skipinitialspace=True)) for d in DELIMITERS}
    places = [(d, k) for d, rows in tables.items() for k, row in enumerate(rows) if _fullness(row)]
    if not places:
        raise IsolectError(f"{where} is empty, or starts with {HEADER_WITHIN} blank rows. Fill it.")
    places.sort(key=lambda place: (-_fullness(tables[place[0]][place[1]]), place[1]))
    for delimiter, above in places:
        rows = tables[delimiter]
        is_named = find_column(rows[above], request.label) is not None
        if not request.needs_column or (is_named and not _is_data(rows, above)):
            width = max(map(len, rows))
            check_table_size(where, 1, _fullness(rows[above]))
            return delimiter, above, width
    delimiter, above = places[0]
    raise no_such_column(where, [cell.strip() for cell in tables[delimiter][above]], request.label)


def _fullness(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_data(rows: list[list[str]], k: int) -> bool:
    """Whether a row that holds the label's name is a sample: a class was named, not a column."""
    return any(map(is_number, rows[k])) and any(
        _fullness(r) >= _fullness(rows[k]) for r in rows[:k]
    )
