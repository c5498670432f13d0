# Snakemake applies this profile by itself, also beside another one.
cores: all
scheduler: greedy
# Keys in the paths say what is out of date, so Snakemake's own history is not needed.
rerun-triggers: [mtime]
# Files appear whole or not at all, and the workflow's own lock dies with its process.
ignore-incomplete: true
keep-incomplete: true
nolock: true
# A rule's body only hands its job to a forked process: no second Snakemake need start for that.
force-use-threads: true
