"""The step that stacks many jobs' tables into one."""

from pathlib import Path
from typing import Any

import pandas as pd

from isolect.tables import read_table, write_table


def collect_tables(output: Path, tables: list[Path], labels: list[dict[str, Any]]) -> None:
    parts = [_labelled(read_table(path), own) for path, own in zip(tables, labels, strict=True)]
    write_table(pd.concat(parts, ignore_index=True), output)


def _labelled(table: pd.DataFrame, labels: dict[str, Any]) -> pd.DataFrame:
    # NaN, unlike None, leaves a column such as overlap numeric.
    columns = {k: float("nan") if v is None else v for k, v in labels.items() if k not in table}
    return pd.concat([pd.DataFrame(columns, index=table.index), table], axis="columns")
