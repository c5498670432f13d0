"""The step that turns a source into one stored dataset."""

from importlib import import_module
from pathlib import Path
from typing import Any

from isolect.data.dataset import Dataset, save_dataset
from isolect.data.registry import provide


def read_source(
    reader: str, options: dict[str, Any], fingerprint: str, origin: dict[str, Any]
) -> Dataset:
    """Call `reader.read(path, **options)`. `registry.source` works out the arguments."""
    with provide(origin, fingerprint) as path:
        return import_module(reader).read(path, **options)


def fetch_dataset(output: Path, **source: Any) -> None:
    save_dataset(read_source(**source), output)
