"""The table of claims, computed from the figures' tables alone."""

import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from isolect.claims.claim import as_row
from isolect.tables import read_table, write_table

_FIXED_COLUMNS = ["claim", "dataset", "scale", "paper", "measured", "low", "high", "verdict"]


def judge_claims(
    output: Path, tables: Mapping[str, Path], judges: Sequence[Mapping[str, str]]
) -> None:
    """Apply each entry's `judge`, a "module:function", to the table under its `stem`."""
    rows = [
        {**as_row(claim), "figure": entry["figure"], "stem": entry["stem"]}
        for entry in judges
        for claim in pkgutil.resolve_name(entry["judge"])(read_table(tables[entry["stem"]]))
    ]
    claims = pd.DataFrame(rows) if rows else pd.DataFrame(columns=_FIXED_COLUMNS)
    # Fig. 8 repeats the experiments of Figs. 5 and 6.
    write_table(claims.drop_duplicates(["claim", "dataset", "scale"]), output)
