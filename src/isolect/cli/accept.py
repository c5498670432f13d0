"""`isolect accept`."""

from pathlib import Path
from typing import Any

import click


@click.command()
@click.argument("packet", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("listener", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The translator's file.",
)
@click.option(
    "--real",
    type=click.Path(exists=True, path_type=Path),
    help="The samples that the speaker gave to --real.",
)
@click.option("--method", default="refined", help="refined (the default), ridge or a baseline.")
@click.option("--noise-std", default=0.0, help="Of the noise that later messages will suffer.")
@click.option("--effort", default=1.0, help="Multiplies the length of the fit. Default: 1.")
@click.option("--network", metavar="MODULE:FUNCTION", help="The builder of your own network.")
def accept(
    packet: Path, listener: Path, out: Path, real: Path | None, network: str | None, **options: Any
) -> None:
    """Fit a translator from the speaker of PACKET to LISTENER.

    \b
    Example:
      isolect accept hello agent.safetensors -o translator
    """
    from isolect.agents.checkpoints import load_agent
    from isolect.translation.api import handshake
    from isolect.translation.files import check_output, read_samples

    check_output(out, packet, listener, real)
    agent = load_agent(listener, network)
    shared = read_samples(real, agent.sample_shape) if real else None
    translate = handshake(packet.read_bytes(), agent, shared, **options)
    translate.save(out)
    click.echo(f"Wrote {out}: from speaker {translate.speaker!r} to listener {agent.fingerprint}.")
