"""The `isolect` command. Each file here is a sub-command, named after it.

They import what they need when they run, so that --help is instant.
"""

import pkgutil
from importlib import import_module
from typing import Any

import click

from isolect.errors import IsolectError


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


for _module in pkgutil.iter_modules(__path__):
    main.add_command(getattr(import_module(f"{__name__}.{_module.name}"), _module.name))
