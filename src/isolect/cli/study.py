"""`isolect study`."""

from pathlib import Path
from typing import Any

import click


def _comma_separated(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    return None if text is None else [item.strip() for item in text.split(",")]


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The study's folder: new, or to go on in.",
)
@click.option(
    "--label",
    metavar="NAME",
    help="A table's column of class labels; with --no-labels, one to leave out. "
    "For nested folders, the name of any one class.",
)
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
@click.option("--no-labels", is_flag=True, help="Split the data among --agents parties at random.")
@click.option("--network", metavar="MODULE:FUNCTION", help="Your own encoder and decoder.")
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
      isolect study photos/ --out study --network my_networks:build
    """
    from isolect.pipeline.study import run_study

    run_study(data, out, cores, **choices)
