"""`isolect clean`."""

import click

from isolect.errors import IsolectError


@click.command()
@click.option("--delete", is_flag=True, help="Delete them, too.")
def clean(delete: bool) -> None:
    """List the results that nothing uses.

    Kept are all that the standing figures came from, that the settings in config.yaml use, or that
    a rule of yours has asked for, and every file that isolect did not make.

    \b
    Example:
      isolect clean && isolect clean --delete
    """
    from tqdm import tqdm

    from isolect.pipeline.config import read_config
    from isolect.pipeline.plan import Plan
    from isolect.pipeline.project import lock_folder
    from isolect.pipeline.targets import Targets
    from isolect.provenance import clean, manifest

    if not manifest.RECORDS.is_dir():
        raise IsolectError("There are no results here. Run this in a project's folder.")
    targets = Targets(Plan(read_config()))
    with lock_folder():
        files = clean.unused_files(targets)
        size = tqdm.format_sizeof(sum(file.stat().st_size for file in files), "B")
        for file in files:
            click.echo(file)
        if delete:
            clean.delete(files)
    for name in targets.outdated(manifest.read_manifest()["names"]):
        click.echo(f"Kept, though it is not of the present settings: {name}")
    if not files:
        click.echo("Every result is in use.")
    elif delete:
        click.echo(f"Deleted {len(files)} files, {size}.")
    else:
        click.echo(f"{len(files)} unused files, {size}. Add --delete to remove them.")
