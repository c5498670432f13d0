"""`isolect schema`."""

import json

import click


@click.command()
def schema() -> None:
    """Print the JSON schema of config.yaml, for an editor to check it by.

    \b
    Example:
      isolect schema > config.schema.json
    """
    from isolect.pipeline.config import Config

    click.echo(json.dumps(Config.model_json_schema(), indent=1))
