# From raw data to the figures. The rules are thin: the work is in the isolect package.

import sys
from pathlib import Path

HERE = Path(workflow.basedir)
# A checkout runs its own code, whichever copy of the package is installed.
if (HERE / "src/isolect").is_dir():
    sys.path.insert(0, str(HERE / "src"))

from isolect.pipeline.build import Build


configfile: "config.yaml" if Path("config.yaml").exists() else str(HERE / "config.yaml")


build = Build(workflow, config, schema=HERE / "workflow/schemas/config.schema.yaml")


wildcard_constraints:
    key="[0-9a-f]{12}",
    name="[^/]+",
    dataset="[^/]+",
    suffix="[./][^/]+",


rule all:
    """The default figures on the config's datasets, the claims and the report."""
    input:
        build.default_targets,
    localrule: True


include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/present.smk"
include: "workflow/rules/upkeep.smk"


onstart:
    build.start()


onsuccess:
    build.finish()


onerror:
    build.finish()
