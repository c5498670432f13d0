"""`isolect introduce`."""

from pathlib import Path
from typing import Any

import click


@click.command()
@click.argument("agent", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The packet's file.",
)
@click.option("--anchors", type=int, help="How many. Default: 128, or 2,048 for table rows.")
@click.option(
    "--real",
    type=click.Path(exists=True, path_type=Path),
    help="Samples that both parties hold, in place of public anchors.",
)
@click.option("--seed", default=0, help="The public seed. Default: 0.")
@click.option("--budget-bits", type=int, help="The most that the packet may take.")
@click.option("--style", help="scenes, chalk, ink or mixed. Default: the speaker's choice.")
@click.option("--network", metavar="MODULE:FUNCTION", help="The builder of your own network.")
def introduce(
    agent: Path,
    out: Path,
    anchors: int | None,
    real: Path | None,
    network: str | None,
    **options: Any,
) -> None:
    """Write the packet from which a stranger can learn to understand AGENT.

    \b
    Example:
      isolect introduce agent.safetensors -o hello
    """
    from isolect.agents.checkpoints import load_agent
    from isolect.translation import api
    from isolect.translation.files import check_output, read_samples, write_bytes

    if real and anchors is not None:
        raise click.UsageError("Give --anchors or --real, not both.")
    check_output(out, agent, real)
    speaker = load_agent(agent, network)
    chosen = read_samples(real, speaker.sample_shape) if real else anchors
    packet = api.introduce(speaker, chosen, **options)
    write_bytes(out, packet)
    click.echo(f"Wrote {out}: {8 * len(packet):,} bits from speaker {speaker.fingerprint}.")
