# Only the index is declared, since Snakemake clears a job's outputs. Finished agents stay beside it.
rule train:
    """Train a population, each agent alone (Algorithm 1) or all together (Algorithm 2)."""
    input:
        dataset=build.input("dataset"),
        partition=build.input("partition"),
    output:
        "results/models/" + POPULATION + "/population.json",
    log:
        "logs/train/" + POPULATION + ".log",
    wildcard_constraints:
        **KEYED,
    threads: 1
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=30, paper=720),
        gpu=build.by_scale(small=0, paper=1),
        gpu_share=build.gpu_share,
        unkeyed=build.unkeyed,
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.training.population:train_population {output:q} --log {log:q}"
        " --dataset {input.dataset:q} --partition {input.partition:q}"
        " --unkeyed {resources.unkeyed:q} <<< {params.settings:q}"
