# pip install ".[slurm]", then: snakemake --profile profiles/slurm --config scale=paper
# The rules ask for their own memory, time and GPU. Change them here with set-resources.
executor: slurm
jobs: 50
local-cores: 2
latency-wait: 60
# slurm-status-command: squeue # on a cluster without accounting
default-resources:
  mem_mb: 2000
  runtime: 30
  # slurm_account: my_account
  # slurm_partition: my_partition
# The cluster shares out its GPUs, whatever the login node has.
set-resources:
  train: {gpu_share: 0}
  cross_validate: {gpu_share: 0}
  evaluate: {gpu_share: 0}
