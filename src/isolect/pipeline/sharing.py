"""Keep Snakemake, DVC and git right about each other's files and the user's."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML

from isolect.agents.networks import is_import_path
from isolect.pipeline.plan import Plan
from isolect.storage import atomic_path


def leave_changes_to_snakemake(plan: Plan) -> None:
    """DVC cannot see own code and local data change, so it must not skip the stage that it runs."""
    config, file = plan.config, Path("dvc.yaml")
    sections = [config, *config.get("per_dataset", {}).values()]
    own = ("sources", "own_channels", "own_networks", "own_tasks", "data_folder", "path")
    has_own = any(section.get(name) for section in sections for name in own) or any(
        is_import_path(section.get("training", {}).get("network", "")) for section in sections
    )
    has_own |= any("build_model" in task for task in plan.commnet.values())
    if not (has_own or os.environ.get("ISOLECT_DATA")) or not file.exists():
        return
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    document = yaml.load(file)
    stage = document["stages"].get(os.environ["DVC_STAGE"].rpartition(":")[2])
    if stage is not None and "always_changed" not in stage:
        stage["always_changed"] = True
        with atomic_path(file) as temporary:
            yaml.dump(document, temporary)
        print(f"Set always_changed in {file}: Snakemake watches your own files.", file=sys.stderr)


def keep_data_out_of_git(plan: Plan) -> None:
    """Or `git add .` would stage data that lies in the project."""
    config, file = plan.config, Path(".gitignore")
    sections = [*plan.own_sources.values(), *config.get("per_dataset", {}).values()]
    given = [*(section.get("path") for section in sections), config.get("data_folder")]
    paths = [Path(p).expanduser().resolve() for p in [*given, os.environ.get("ISOLECT_DATA")] if p]
    for path in paths:
        if file.exists() and Path.cwd() in path.parents:
            name = path.relative_to(Path.cwd()).as_posix()
            line = "/" + "".join(f"\\{c}" if c in "\\[]*?" else c for c in name)
            if line not in (text := file.read_text(encoding="utf-8")).splitlines():
                file.write_text(f"{text.rstrip()}\n{line}\n", encoding="utf-8")
                print(f"Added {name} to {file}. To share it, use `dvc add`.", file=sys.stderr)


def unprotect(file: Path) -> None:
    """DVC's hardlinks are read-only, and Snakemake would refuse to replace one."""
    if file.exists() and not os.access(file, os.W_OK):
        with suppress(OSError), atomic_path(file) as copy:
            shutil.copy2(file, copy)
            copy.chmod(0o644)
