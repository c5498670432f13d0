"""The `isolect` command. Each sub-command imports what it needs, so that --help is instant."""

from pathlib import Path
from typing import Any

import click

from isolect.errors import IsolectError

FOLDER = click.Path(file_okay=False, path_type=Path)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except IsolectError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"Cannot use {error.filename}: {error.strerror}.") from error


def _comma_separated(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    return None if text is None else [item.strip() for item in text.split(",")]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="isolect", message="isolect %(version)s")
def main() -> None:
    """Can agents that learned apart understand each other?

    \b
    Ask it of your own data:
      isolect study birds.zip --out birds
      isolect study wine.csv --label quality --out wine
    \b
    Rebuild the paper's figures, and check them:
      isolect init paper && cd paper
      snakemake --cores 4 results/figures/fig5_mnist.pdf
      isolect verify --published
    """


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=FOLDER, help="The study's folder: new, or to go on in.")
@click.option("--label", metavar="COLUMN", help="A table's column of class labels.")
@click.option("--channels", metavar="LIST", callback=_comma_separated, help="Default: ae,vq1,vq32.")
@click.option(
    "--overlaps",
    metavar="LIST",
    callback=_comma_separated,
    help="Shares of common training data. Default: 0.1,0.5,0.9, or fewer if that would be slow.",
)
@click.option("--scale", metavar="S", help="smoke, laptop (the default) or paper.")
@click.option(
    "--seed", "seeds", metavar="N", callback=_comma_separated, help="One, or a list. Default: 0."
)
@click.option("--agents", type=int, help="Train only the first so many classes' agents.")
@click.option("--size", type=int, help="The longest side of the working images. Default: 32.")
@click.option("--cores", type=click.IntRange(min=1), help="Default: all.")
def study(data: Path, out: Path, cores: int | None, **choices: Any) -> None:
    """Find which channel lets parties who trained apart on DATA understand each other.

    DATA is a folder or zip with a sub-folder per class (PNG, JPEG or WAV), an .npz with `images`
    and `labels`, a CSV or Parquet table, or a Hugging Face image Parquet file. The answer is in
    OUT/results/report.html. Run the same command again to resume.

    \b
    Examples:
      isolect study photos/ --out study
      isolect study digits.csv --label digit --out study --channels ae,vq8 --overlaps 0.1,0.5
    """
    from isolect.pipeline.study import run_study

    run_study(data, out, cores, **choices)


@main.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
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


@main.command()
@click.option("--rebuild", is_flag=True, help="Delete the faulty files and make them again.")
@click.option("--published", is_flag=True, help="Also compare the tables with the published ones.")
def verify(rebuild: bool, published: bool) -> None:
    """Check the results in this folder against their recorded SHA-256.

    Exits with 1, naming each file at fault, if any is changed or missing.

    \b
    Examples:
      isolect verify
      isolect verify --published
    """
    from isolect.pipeline import verify as checks

    count, faults = checks.find_faults()
    if faults and rebuild:
        for fault in faults:
            click.echo(f"Replacing {fault.file} ({fault.state})")
        checks.rebuild(faults)
        count, faults = checks.find_faults()
    for fault in faults:
        click.echo(f"{fault.state}: {fault.file}")
    if faults:
        raise click.ClickException(
            f"{len(faults)} of {count} files are not as they were made. Make them again with "
            "`isolect verify --rebuild`, or restore them from DVC or a copy."
        )
    click.echo(f"All {count} files have their recorded hashes.")
    if published:
        _compare_with_published()


def _compare_with_published() -> None:
    from isolect.pipeline.agreement import compare_with_published

    outcomes = []
    for name, agreement in compare_with_published():
        click.echo(f"{name}: {agreement.text}")
        outcomes.append(agreement.agrees)
    if False in outcomes:
        raise click.ClickException(
            f"{outcomes.count(False)} of the tables differ from the published ones. Compare your "
            "library versions with those in results/published/NAME.json."
        )
    if True not in outcomes:
        raise click.ClickException(
            "No table here has the settings of a published one. Build one with the default "
            "settings: snakemake --cores 4 results/figures/fig5_mnist.pdf"
        )


@main.command()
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


@main.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, required=True)
@click.option("--to", type=FOLDER, help="[default: results/published, or its paper/ by scale]")
def publish(run: Path, names: tuple[str, ...], to: Path | None) -> None:
    """Keep tables and PNGs of the project RUN for git, with their history.

    \b
    Example:
      isolect publish . fig5_mnist fig6_mnist claims
    """
    from isolect.pipeline import published

    for file in published.publish(run, [Path(name).stem for name in names], to):
        click.echo(f"Wrote {file}")
