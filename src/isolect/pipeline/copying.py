"""The command that copies keyed results to their fixed names, and enters them in the manifest."""

import argparse
import json
import sys

from filelock import FileLock

from isolect.errors import IsolectError
from isolect.pipeline.project import FOLDERS, STATE
from isolect.provenance import manifest
from isolect.storage import copy_file, sha256


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--to", nargs="+")
    parser.add_argument("--config", type=json.loads)
    given = parser.parse_args()
    manifest.check_files(map(manifest.key_of, given.sources))
    history = {"config": given.config, "commit": manifest.source_commit()}
    for folder in FOLDERS:
        folder.mkdir(parents=True, exist_ok=True)
    with FileLock(STATE / "manifest.lock"):
        names = manifest.read_manifest()["names"]
        for source, name in zip(given.sources, given.to, strict=True):
            copy_file(source, name)
            job = manifest.key_of(source)
            names[name] = {"sha256": sha256(name), "source": source, "job": job, **history}
        manifest.write_manifest(names)
    print(f"Wrote {', '.join(given.to)}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (IsolectError, OSError) as error:
        sys.exit(f"Error: {error}")
