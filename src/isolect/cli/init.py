"""`isolect init`."""

from pathlib import Path

import click


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Make DIR a project in which snakemake and dvc build the figures.

    \b
    Example:
      isolect init paper && cd paper && dvc repro
    """
    from isolect.pipeline.project import init_project

    init_project(folder)
    click.echo(
        f"Made a project in {folder}; its settings are in config.yaml. There, try:\n"
        "  snakemake --cores 4 results/figures/fig5_mnist.pdf"
    )
