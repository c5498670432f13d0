"""`isolect listen`."""

from pathlib import Path

import click


@click.command()
@click.argument("listener", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("message", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--translator",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="From `isolect accept`. Needed for a stranger's message.",
)
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder for the pictures.",
)
@click.option("--network", metavar="MODULE:FUNCTION", help="The builder of your own network.")
def listen(
    listener: Path, message: Path, translator: Path | None, out: Path, network: str | None
) -> None:
    """Write what LISTENER makes of MESSAGE: samples.npy, and a PNG of each image.

    \b
    Example:
      isolect listen agent.safetensors message --translator translator -o heard
    """
    from isolect.agents.checkpoints import load_agent
    from isolect.errors import IsolectError
    from isolect.translation.files import write_samples
    from isolect.translation.translator import load_translator

    if out.exists() and any(out.iterdir()):
        raise IsolectError(f"{out} is not empty. Give -o a new folder.")
    agent, data = load_agent(listener, network), message.read_bytes()
    samples = agent.listen(load_translator(translator)(data) if translator else data)
    write_samples(out, samples)
    click.echo(f"Wrote {len(samples):,} samples to {out}.")
