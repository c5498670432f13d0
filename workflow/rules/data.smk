# These come first, so that faults in the data show before any training.


rule fetch:
    """Download or read a dataset, check it, and store it as one file."""
    input:
        build.inputs,
    output:
        "results/datasets/{dataset}/{key}.safetensors",
    log:
        "logs/fetch/{dataset}/{key}.log",
    priority: 2
    localrule: True
    run:
        build.run(wildcards, log)


rule partition:
    """Give each agent its class and a shared pool, and set validation aside (Eq. 4)."""
    input:
        build.inputs,
    output:
        "results/partitions/{dataset}/{key}.safetensors",
    log:
        "logs/partition/{dataset}/{key}.log",
    priority: 2
    localrule: True
    run:
        build.run(wildcards, log)


rule data:
    """Only fetch the config's datasets, say before going offline."""
    input:
        build.datasets,
    localrule: True
