"""`isolect publish`."""

from pathlib import Path

import click


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, required=True)
@click.option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    help="[default: results/published, or its paper/ by scale]",
)
@click.option(
    "--join", is_flag=True, help="Add seeds, channels or overlaps to the published table."
)
def publish(run: Path, names: tuple[str, ...], to: Path | None, join: bool) -> None:
    """Keep tables and PNGs of the project RUN for git, with their history.

    \b
    Example:
      isolect publish . fig5_mnist fig6_mnist claims
    """
    from isolect.provenance import publish as published

    for file in published.publish(run, [Path(name).stem for name in names], to, join):
        click.echo(f"Wrote {file}")
