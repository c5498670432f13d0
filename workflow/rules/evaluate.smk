rule cross_validate:
    """Pair every speaker with every listener on the validation data."""
    input:
        build.inputs,
    output:
        "results/pairs/{dataset}/{key}.parquet",
    log:
        "logs/cross_validate/{dataset}/{key}.log",
    priority: 1
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=30, paper=120),
        gpu=build.by_scale(small=0, paper=1),
    run:
        build.run(wildcards, log)


rule evaluate:
    """Measure a population in another way: its codebooks, reconstructions or handshakes."""
    input:
        build.inputs,
    output:
        "results/evaluations/{name}/{key}.parquet",
    log:
        "logs/evaluate/{name}/{key}.log",
    priority: 1
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=30, paper=120),
        gpu=build.by_scale(small=0, paper=1),
    run:
        build.run(wildcards, log)


rule collect:
    """Make one table of many."""
    input:
        build.inputs,
    output:
        "results/collected/{name}/{key}{suffix}",
    log:
        "logs/collect/{name}/{key}{suffix}.log",
    priority: 1
    localrule: True
    run:
        build.run(wildcards, log)
