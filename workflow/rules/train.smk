rule train:
    """Train a population, each agent alone (Algorithm 1) or all together (Algorithm 2)."""
    input:
        build.inputs,
    output:
        "results/models/{dataset}/{key}/population.json",
    log:
        "logs/train/{dataset}/{key}.log",
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=30, paper=720),
        gpu=build.by_scale(small=0, paper=1),
    run:
        build.run(wildcards, log)


rule train_commnet:
    """Train one controller on one of the CommNet tasks."""
    input:
        build.inputs,
    output:
        "results/commnet/{name}/{key}{suffix}",
    log:
        "logs/train_commnet/{name}/{key}{suffix}.log",
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=120, paper=2880),
    run:
        build.run(wildcards, log)
