"""Keep DVC's stage aware of the user's own data and code."""

import sys
from pathlib import Path

from ruamel.yaml import YAML

from isolect.pipeline.code import PACKAGE, source_files
from isolect.pipeline.plan import Plan
from isolect.storage import atomic_path

DVC_FILE = Path("dvc.yaml")


def watch_own_files(plan: Plan, stage: str) -> None:
    """Add them to the stage's deps, or `dvc repro` would skip it after they change."""
    modules = [builder.partition(":")[0] for builder in plan.own_channels.values()]
    code = [file for file in source_files(*modules).values() if not file.is_relative_to(PACKAGE)]
    data = [Path(source["path"]).expanduser().absolute() for source in plan.own_sources.values()]
    if not (code or data) or not DVC_FILE.exists():
        return
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    document = yaml.load(DVC_FILE)
    if stage not in document["stages"]:
        return
    deps = document["stages"][stage].setdefault("deps", [])
    added = [
        (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()
        for path in dict.fromkeys([*data, *code])
        if path.exists() and not any(path.is_relative_to(Path(dep).absolute()) for dep in deps)
    ]
    if added:
        deps += added
        with atomic_path(DVC_FILE) as temporary:
            yaml.dump(document, temporary)
        print(f"Added {', '.join(added)} to the deps in {DVC_FILE}.", file=sys.stderr)
