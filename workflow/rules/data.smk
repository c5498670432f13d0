# These come first, so that faults in the data show before any training.


rule download:
    """Download or read a dataset, check it, and store it as one file."""
    output:
        "results/datasets/{dataset}/{key}.safetensors",
    log:
        "logs/download/{dataset}/{key}.log",
    wildcard_constraints:
        **KEYED,
    priority: 2
    localrule: True
    resources:
        unkeyed=build.unkeyed,
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.data.fetch:fetch_dataset {output:q} --log {log:q}"
        " --unkeyed {resources.unkeyed:q} <<< {params.settings:q}"


rule partition:
    """Give each agent its class and a shared pool, and set validation aside (Eq. 4)."""
    input:
        dataset=build.input("dataset"),
    output:
        "results/partitions/{dataset}/{overlap}/seed{seed}/{key}.safetensors",
    log:
        "logs/partition/{dataset}/{overlap}/seed{seed}/{key}.log",
    wildcard_constraints:
        **KEYED,
    priority: 2
    localrule: True
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.data.experiment:partition_dataset {output:q} --log {log:q}"
        " --dataset {input.dataset:q} <<< {params.settings:q}"


rule data:
    """Only download the config's datasets, say before going offline."""
    input:
        build.datasets,
    localrule: True
