# A result's path ends in a key: a hash of its settings, its inputs' keys and the code that makes it.
# `build` plans these, and tells each rule which files and settings belong to a key.

from isolect.pipeline.build import Build

build = Build(config)
agents = build.agents

# STEP FUNCTION OUTPUT --NAME INPUT... calls a function of the package, with its settings on standard
# input, and records the result's hashes.
STEP = build.step
COPY = build.copy

KEYED = dict(key="[0-9a-f]{12}", dataset="[^/]+", channel="[^/]+", name="[^/]+", seed=r"\d+")
KEYED |= dict(overlap=r"(p[\d.e-]+|all)(_together)?")
POPULATION = "{dataset}/{channel}/{overlap}/seed{seed}/{key}"


include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"
include: "rules/paper.smk"
include: "rules/handshake.smk"
include: "rules/commnet.smk"
