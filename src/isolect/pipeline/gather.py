"""Figures, claims and a report from tables that already exist, perhaps from several runs."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from isolect.claims.labels import distinct
from isolect.claims.verdicts import judge_claims
from isolect.errors import IsolectError
from isolect.figures.render import render
from isolect.figures.report import write_claims, write_report
from isolect.pipeline import catalog
from isolect.tables import read_table, write_table

_RUN = ["dataset", "scale", "channel", "overlap", "seed"]


def join_runs(folders: Sequence[Path], out: Path) -> None:
    """Write to `out` the tables of all these folders, with the rows of those of one name joined."""
    files = [file for folder in folders for file in sorted(folder.glob("*.parquet"))]
    joined = {}
    for name in dict.fromkeys(file.name for file in files if file.stem not in ("claims", "pairs")):
        parts = [read_table(file) for file in files if file.name == name]
        runs = pd.concat(part.filter(_RUN).drop_duplicates() for part in parts)
        if runs.duplicated().any() or runs["scale"].nunique() > 1:
            raise IsolectError(
                f"The tables named {name} repeat a setting with the same seed, or mix scales. "
                "Join only runs of one scale that differ in their seeds, channels or overlaps."
            )
        joined[name] = pd.concat(parts, ignore_index=True)
    for name, table in joined.items():
        write_table(table, out / name)


def gather(folder: Path, out: Path) -> None:
    """Draw each table in `folder` that bears a figure's name, and judge its claims, into `out`."""
    tables = {path.stem: path for path in sorted(folder.glob("*.parquet"))}
    datasets = {stem: distinct(read_table(path), "dataset") for stem, path in tables.items()}
    shown = [
        (figure, dataset)
        for figure in catalog.FIGURES
        for stem, dataset in datasets.items()
        if figure.stem(dataset) == stem
    ]
    if not shown:
        raise IsolectError(
            f"{folder} holds no figure's table, such as fig5_mnist.parquet. "
            "Name a folder like results/tables."
        )
    drawings = {}
    for figure, dataset in tqdm(shown, "Drawing", disable=None):
        stem = figure.stem(dataset)
        drawings[stem] = out / f"{stem}.pdf"
        render(drawings[stem], tables[stem], figure.draw)

    claims = out / "claims.parquet"
    judge_claims(claims, tables, catalog.judges(shown))
    write_claims(out / "claims.md", claims, catalog.template("claims.md"))
    page = catalog.template("report.html")
    write_report(out / "report.html", tables, drawings, catalog.captions(shown), page, claims)
