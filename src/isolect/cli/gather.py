"""`isolect gather`."""

import shlex
from pathlib import Path

import click


@click.command()
@click.argument("tables", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--publish", is_flag=True, help="Also keep the claims, with their history, in TABLES."
)
def gather(tables: Path, out: Path, publish: bool) -> None:
    """Write figures, claims and report.html to OUT from the figures' tables in TABLES.

    The tables may come from different runs. No agents or data are needed.

    \b
    Example:
      isolect gather results/published redrawn
    """
    from isolect.pipeline.gather import gather
    from isolect.provenance.manifest import environment, source_commit
    from isolect.provenance.publish import keep

    gather(tables, out)
    if publish:
        keep(
            [out / "claims.parquet", out / "claims.md"],
            tables,
            command=shlex.join(["isolect", "gather", str(tables), out.name, "--publish"]),
            commit=source_commit(),
            environments=[environment()],
            settings={},
        )
