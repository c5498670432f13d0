"""`isolect clean`."""

from pathlib import Path

import click

from isolect.errors import IsolectError


@click.command()
@click.option("--delete", is_flag=True, help="Delete them, too.")
def clean(delete: bool) -> None:
    """List the results that no target of the settings in config.yaml uses.

    \b
    Example:
      isolect clean && isolect clean --delete
    """
    from isolect.pipeline.project import run_snakemake

    if not Path("results/records").is_dir():
        raise IsolectError("There are no results here. Run this in a project's folder.")
    run_snakemake(["delete_unused" if delete else "list_unused"])
