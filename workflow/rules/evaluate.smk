rule cross_validate:
    """Pair every speaker with every listener on the validation data."""
    input:
        population=build.input("population"),
        dataset=build.input("dataset"),
        partition=build.input("partition"),
    output:
        "results/pairs/" + POPULATION + ".parquet",
    log:
        "logs/cross_validate/" + POPULATION + ".log",
    wildcard_constraints:
        **KEYED,
    priority: 1
    threads: 1
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=30, paper=120),
        gpu=build.by_scale(small=0, paper=1),
        gpu_share=build.gpu_share,
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.evaluation.pairs:cross_validate_population {output:q} --log {log:q}"
        " --population {input.population:q} --dataset {input.dataset:q}"
        " --partition {input.partition:q} <<< {params.settings:q}"


rule evaluate:
    """Measure a population in another way: its codebooks, reconstructions or handshakes."""
    input:
        population=build.input("population"),
        dataset=build.input("dataset"),
        partition=build.input("partition"),
    output:
        "results/evaluations/" + POPULATION + ".parquet",
    log:
        "logs/evaluate/" + POPULATION + ".log",
    wildcard_constraints:
        **KEYED,
    priority: 1
    threads: 1
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=30, paper=120),
        gpu=build.by_scale(small=0, paper=1),
        gpu_share=build.gpu_share,
    params:
        function=build.function,
        settings=build.settings,
    shell:
        "{STEP} {params.function} {output:q} --log {log:q}"
        " --population {input.population:q} --dataset {input.dataset:q}"
        " --partition {input.partition:q} <<< {params.settings:q}"


rule collect:
    """Make a figure's table of many jobs' tables."""
    input:
        tables=build.input("tables"),
    output:
        "results/collected/{name}/{key}.parquet",
    log:
        "logs/collect/{name}/{key}.log",
    wildcard_constraints:
        **KEYED,
    priority: 1
    localrule: True
    params:
        function=build.function,
        settings=build.settings,
    shell:
        "{STEP} {params.function} {output:q} --log {log:q}"
        " --tables {input.tables:q} <<< {params.settings:q}"
