"""From settings to the keyed jobs that Snakemake runs."""
