# Snakemake applies this profile by itself, also beside another one.
cores: all
scheduler: greedy
# Each finished job leaves a timer that wakes the scheduler once per timespan, for good. With the
# usual second, some hundreds of jobs keep a whole core busy.
max-jobs-per-timespan: 1000000/1h
# This machine's GPUs, in millionths. A job takes as many as the cards' memory allows for.
resources:
  gpu_share: 1000000
# After kill -9, the same command goes on: the workflow's own lock dies with its process.
rerun-incomplete: true
nolock: true
