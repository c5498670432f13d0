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
from isolect.pipeline.figure import Figure
from isolect.tables import read_table, write_table

_RUN = ["dataset", "scale", "channel", "overlap", "seed"]


def join_tables(files: Sequence[Path]) -> pd.DataFrame:
    """The rows of one figure's tables from several runs."""
    parts = [read_table(file) for file in files]
    runs = pd.concat(part.filter(_RUN).drop_duplicates() for part in parts)
    if runs.duplicated().any() or runs["scale"].nunique() > 1:
        raise IsolectError(
            f"The tables named {files[0].name} repeat a setting with the same seed, or mix scales. "
            "Join only runs of one scale that differ in their seeds, channels or overlaps."
        )
    return pd.concat(parts, ignore_index=True)


def join_runs(folders: Sequence[Path], out: Path) -> None:
    """Write to `out` the tables of all these folders, with the rows of those of one name joined."""
    files = [file for folder in folders for file in sorted(folder.glob("*.parquet"))]
    names = dict.fromkeys(file.name for file in files if file.stem not in ("claims", "pairs"))
    joined = {name: join_tables([file for file in files if file.name == name]) for name in names}
    for name, table in joined.items():
        write_table(table, out / name)


def figures_of(table: Path) -> list[tuple[Figure, str]]:
    """The figure whose name the table bears, if there is one, and its dataset."""
    dataset = distinct(read_table(table), "dataset")
    return [(figure, dataset) for figure in catalog.FIGURES if figure.stem(dataset) == table.stem]


def gather(folder: Path, out: Path) -> None:
    """Draw each table in `folder` that bears a figure's name, and judge its claims, into `out`."""
    tables = {path.stem: path for path in sorted(folder.glob("*.parquet"))}
    shown = [found for path in tables.values() for found in figures_of(path)]
    shown.sort(key=lambda found: catalog.FIGURES.index(found[0]))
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
