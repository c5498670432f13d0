"""`isolect upgrade`."""

import click


@click.command()
def upgrade() -> None:
    """Make the project or study in this folder work with the installed isolect.

    Your own rules and settings stay, and each file that changes is first copied to before-upgrade/.

    \b
    Example:
      isolect upgrade
    """
    from isolect.pipeline.upgrade import upgrade_project

    click.echo("\n".join(upgrade_project()))
