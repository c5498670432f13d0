# isolect's rules, from raw data to the figures. Add your own at the end; docs/workflow.md shows how.

import sys
from pathlib import Path

# A checkout runs its own code, whichever copy of the package is installed.
if Path(workflow.basedir, "src/isolect").is_dir():
    sys.path.insert(0, str(Path(workflow.basedir, "src")))

from isolect.pipeline.build import RULES


configfile: "config.yaml" if Path("config.yaml").exists() else f"{workflow.basedir}/config.yaml"


include: RULES


rule all:
    """The default figures on the config's datasets, the claims and the report."""
    input:
        build.default_targets,
    localrule: True


onstart:
    build.start()


onsuccess:
    build.finish()


onerror:
    build.explain()
