"""The step that turns a source into one stored dataset."""

from importlib import import_module
from pathlib import Path
from typing import Any

from isolect.data.dataset import save_dataset
from isolect.data.registry import provide


def fetch_dataset(
    output: Path, reader: str, options: dict[str, Any], fingerprint: str, origin: dict[str, Any]
) -> None:
    """Call `reader.read(path, **options)`. `registry.source` works out the arguments."""
    with provide(origin, fingerprint) as path:
        dataset = import_module(reader).read(path, **options)
    save_dataset(dataset, output)
