"""Figures, claims and a report from tables that already exist, perhaps from several runs."""

import shlex
from pathlib import Path

import click
from tqdm import tqdm

from isolect.claims.verdicts import judge_claims
from isolect.errors import IsolectError
from isolect.evaluation.provenance import distinct
from isolect.figures.render import render
from isolect.figures.report import write_claims, write_report
from isolect.pipeline import catalog
from isolect.pipeline.environment import environment, source_commit
from isolect.provenance.publish import keep
from isolect.tables import read_table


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


@click.command()
@click.argument("tables", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--publish", is_flag=True, help="Also keep the claims, with their history, in TABLES."
)
def main(tables: Path, out: Path, publish: bool) -> None:
    """Write figures, claims and report.html to OUT from the figures' tables in TABLES."""
    try:
        gather(tables, out)
    except IsolectError as error:
        raise click.ClickException(str(error)) from error
    if publish:
        command = ["python", "-m", "isolect.pipeline.gather", str(tables), out.name, "--publish"]
        keep(
            [out / "claims.parquet", out / "claims.md"],
            tables,
            command=shlex.join(command),
            commit=source_commit(),
            environments=[environment()],
            settings={},
        )


if __name__ == "__main__":
    main()
