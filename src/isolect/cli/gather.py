"""`isolect gather`."""

import shlex
from pathlib import Path

import click


@click.command()
@click.argument(
    "tables", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--publish", is_flag=True, help="Also keep the claims beside the tables.")
def gather(tables: tuple[Path, ...], out: Path, publish: bool) -> None:
    """Write figures, claims and report.html from the figures' tables in the folders TABLES.

    No agents or data are needed. Tables of one name from several runs are joined, in OUT/tables.

    \b
    Examples:
      isolect gather results/published --out redrawn
      isolect gather first/results/tables second/results/tables --out both
    """
    from isolect.pipeline.gather import gather, join_runs
    from isolect.provenance.manifest import environment, source_commit
    from isolect.provenance.publish import keep

    folder = tables[0]
    if len(tables) > 1:
        join_runs(tables, folder := out / "tables")
    gather(folder, out)
    if publish:
        command = ["isolect", "gather", *map(str, tables), "--out", out.name, "--publish"]
        keep(
            [out / "claims.parquet", out / "claims.md"],
            folder,
            command=shlex.join(command),
            commit=source_commit(),
            environments=[environment()],
            settings={},
        )
