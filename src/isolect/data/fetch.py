"""The step that turns a source into one stored dataset. `lookup.source` gives its arguments."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from isolect.data import files
from isolect.data.dataset import Dataset, save_dataset
from isolect.errors import IsolectError


def fetch_dataset(output: Path, **source: Any) -> None:
    save_dataset(read_source(**source), output)


def read_source(
    reader: str, options: dict[str, Any], fingerprint: object, origin: dict[str, Any]
) -> Dataset:
    if "download" in origin:
        # Found by name, so that keys leave it out: `options` or `fingerprint` pin the content.
        keywords, path = dict(origin["download"]), files.cache_folder() / origin["name"]
        resolve_name(keywords.pop("with"))(path, options, **keywords)
        return resolve_name(reader)(path, **options)
    path = Path(origin["path"])
    if "absent" in origin and not path.exists():
        raise IsolectError(origin["absent"])
    dataset = resolve_name(reader)(path, **options)
    if fingerprint and files.fingerprint(path) != fingerprint:
        raise IsolectError(f"{path} changed after this run was planned. Run the command again.")
    return dataset
