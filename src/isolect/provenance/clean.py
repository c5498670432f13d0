"""Results that no target of the present settings uses."""

import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from isolect.pipeline.folder import FOLDERS
from isolect.pipeline.targets import Targets
from isolect.pipeline.tasks import closure

_KEYED = re.compile(r"results/(?:records|(?!figures|tables)\w+/[^/]+)/([0-9a-f]{12})\b")


def unused_files(targets: Targets, names: MutableMapping[str, Any]) -> list[Path]:
    """Files that the workflow did not make are never among them."""
    # What cannot be planned, as when its data is out of reach, is an error and not unused.
    for target in targets.default():
        targets.copies(target)
    for folder in Path("results/datasets").glob("*/"):
        if folder.name in targets.datasets:
            targets.plan.dataset(folder.name)
    copies = {copy.name: copy for copy in targets.everything()}
    used = closure(copy.task for copy in copies.values())
    keyed = [
        file
        for folder in FOLDERS
        for file in folder.rglob("*")
        if file.is_file() and (match := _KEYED.match(file.as_posix())) and match[1] not in used
    ]
    outdated = [
        Path(name)
        for name, entry in names.items()
        if name not in copies or copies[name].source != entry["source"]
    ]
    return sorted([*keyed, *outdated])


def report_unused(targets: Targets, names: MutableMapping[str, Any], delete: bool) -> None:
    """`names` is the manifest's, and loses those that are deleted."""
    files = unused_files(targets, names)
    size = tqdm.format_sizeof(sum(file.stat().st_size for file in files if file.exists()), "B")
    for file in files:
        print(file)
        if delete:
            names.pop(file.as_posix(), None)
            file.unlink(missing_ok=True)
    if not files:
        print("The present settings use every result.")
    elif delete:
        for path in sorted((p for folder in FOLDERS for p in folder.rglob("*")), reverse=True):
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        print(f"Deleted {len(files)} files, {size}.")
    else:
        print(f"{len(files)} unused files, {size}. Add --delete to remove them.")
