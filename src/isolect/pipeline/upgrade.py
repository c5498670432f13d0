"""Bring a project of release 0.1, which held a copy of the rules, up to the installed ones."""

import re
from pathlib import Path

from ruamel.yaml import YAML

from isolect.errors import IsolectError
from isolect.pipeline.project import PROFILES, TEMPLATE, lock_folder
from isolect.storage import atomic_path, copy_file, write_text

BACKUP = Path("before-upgrade")
_RELEASED = TEMPLATE / "workflow/upgrades/0.1.txt"  # its Snakefile
_RULE_FILES = [f"rules/{name}.smk" for name in ("data", "train", "evaluate", "present", "upkeep")]
_HARMFUL = ("rerun-triggers", "ignore-incomplete", "keep-incomplete", "force-use-threads")


def needs_upgrade() -> bool:
    return Path("Snakefile").exists() and "Build(workflow" in Path("Snakefile").read_text("utf-8")


def upgrade_project() -> list[str]:
    """Keep what the user has added, and a copy of each file that changes. Returns what to say."""
    if not Path("Snakefile").exists():
        raise IsolectError("There is no Snakefile here. Run this in a project's folder.")
    if not needs_upgrade():
        return ["This project is up to date."]
    theirs = _statements(Path("Snakefile"))
    added = [text for text in theirs if text not in _statements(_RELEASED)]
    ours = _statements(TEMPLATE / "Snakefile")
    for head in (
        "rule all:",
        "onstart:",
        "onsuccess:",
        "onerror:",
    ):  # an edited one takes the place of ours
        if edited := next((text for text in added if text.startswith(head)), None):
            ours = [edited if text.startswith(head) else text for text in ours]
            added.remove(edited)
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    documents = {
        name: yaml.load(Path(name)) for name in [*PROFILES, "dvc.yaml"] if Path(name).exists()
    }
    rule_files = [Path("workflow", name) for name in [*_RULE_FILES, "schemas/config.schema.yaml"]]

    with lock_folder():
        for file in filter(Path.exists, [Path("Snakefile"), *map(Path, documents), *rule_files]):
            if not (BACKUP / file).exists():
                copy_file(file, BACKUP / file)
        for file in rule_files:
            file.unlink(missing_ok=True)
        for folder in map(Path, ["workflow/rules", "workflow/schemas", "workflow"]):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()
        for name, document in documents.items():
            if name in PROFILES:
                kept = {key: value for key, value in document.items() if key not in _HARMFUL}
                (document := yaml.load(TEMPLATE / name)).update(kept)
            elif not Path("workflow").exists():
                for stage in document["stages"].values():
                    if "workflow" in stage.get("deps", []):
                        stage["deps"].remove("workflow")
            with atomic_path(name) as temporary:
                yaml.dump(document, temporary)
        write_text("Snakefile", "\n\n".join([*ours, *added]) + "\n")
    return [
        f"The Snakefile now includes the installed rules. Statements of yours kept: {len(added)}.",
        f"The old files are in {BACKUP}/. Carry over by hand any edits to workflow/rules/.",
    ]


def _statements(snakefile: Path) -> list[str]:
    """Each starts at a line that is not indented and does not go on from the one before."""
    parts = re.split(r"\n(?=[^\s)\]}])(?!else\b|elif\b|except\b)", snakefile.read_text("utf-8"))
    return [part.rstrip() for part in parts]
