"""`isolect speak`."""

from pathlib import Path

import click


@click.command()
@click.argument("agent", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("samples", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The message's file.",
)
@click.option("--value-bits", default=32, help="Of continuous values: 1 to 16. Default: exact.")
@click.option("--network", metavar="MODULE:FUNCTION", help="The builder of your own network.")
def speak(agent: Path, samples: Path, out: Path, value_bits: int, network: str | None) -> None:
    """Write AGENT's message about SAMPLES.

    SAMPLES is an image or a recording, a folder of them (taken in order of name, and brought to the
    agent's size), or a .npy file. Table rows come in a .npy file, scaled as in training.

    \b
    Example:
      isolect speak agent.safetensors photos/ -o message
    """
    from isolect.agents.checkpoints import load_agent
    from isolect.translation.files import check_output, read_samples, write_bytes

    check_output(out, agent, samples)
    speaker = load_agent(agent, network)
    message = speaker.speak(read_samples(samples, speaker.sample_shape)).rounded(value_bits)
    write_bytes(out, data := message.to_bytes(entropy_coded=True))
    click.echo(f"Wrote {out}: {len(message):,} samples in {8 * len(data):,} bits.")
