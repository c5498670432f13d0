"""A population's index: the list of its files, with their hashes. Imports no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isolect.errors import IsolectError
from isolect.storage import PathLike, damaged, read_json, sha256, write_json

INDEX_NAME = "population.json"


def member_file(folder: Path, kind: str, number: int) -> Path:
    """Where a population keeps the "agent" or the "trace" of one member."""
    return folder / f"{kind}{number}.safetensors"


def write_index(index: Path, size: int, description: Mapping[str, Any]) -> None:
    """`description` says how the population was trained."""
    files = [member_file(index.parent, kind, n) for kind in ("agent", "trace") for n in range(size)]
    hashes = {file.name: sha256(file) for file in files}
    write_json(index, "population", {**description, "size": size, "files": hashes})


def member_files(path: PathLike, kind: str) -> list[Path]:
    """Each member's file of that kind, checked against the index (a file, or its folder)."""
    index = Path(path) / INDEX_NAME if Path(path).is_dir() else Path(path)
    if not index.is_file():
        raise IsolectError(f"There is no population at {path}. Give a folder with a {INDEX_NAME}.")
    content = read_json(index, "population")
    files = [member_file(index.parent, kind, number) for number in range(content["size"])]
    for file in files:
        if not file.is_file():
            raise damaged(file, "it is missing")
        if sha256(file) != content["files"][file.name]:
            raise damaged(file, f"its hash is not the one in {index.name}")
    return files
