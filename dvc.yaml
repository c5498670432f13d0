# Snakemake owns the graph of jobs; DVC records and shares what it made.
stages:
  paper:
    cmd: snakemake --cores 4
    deps:
      - Snakefile
      - profiles
      - workflow
      - src
    params:
      - config.yaml:
    # Without persist, DVC would delete these before each run.
    outs:
      - results/datasets: {persist: true}
      - results/partitions: {persist: true}
      - results/models: {persist: true}
      - results/pairs: {persist: true}
      - results/evaluations: {persist: true}
      - results/commnet: {persist: true}
      - results/collected: {persist: true}
      - results/drawings: {persist: true}
      - results/extras: {persist: true}
      - results/reports: {persist: true}
      - results/records: {persist: true}
      - results/figures: {persist: true}
      - results/tables: {persist: true}
      - results/report.html: {persist: true}
      - results/manifest.json: {persist: true}
      - results/SHA256SUMS: {persist: true}
    metrics:
      - results/metrics.json: {persist: true}
