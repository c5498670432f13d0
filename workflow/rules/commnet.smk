COMMNET_RUN = "{task}/{controller}/seed{seed}/{key}"


rule train_commnet:
    """Train one controller on one task."""
    output:
        "results/commnet/" + COMMNET_RUN + "/run.safetensors",
    log:
        "logs/train_commnet/" + COMMNET_RUN + ".log",
    wildcard_constraints:
        **KEYED,
        task="[^/]+",
        controller="[^/]+",
    threads: 1
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=120, paper=2880),
    params:
        function=build.function,
        settings=build.settings,
    shell:
        "{STEP} {params.function} {output:q} --log {log:q}" " <<< {params.settings:q}"


rule evaluate_commnet:
    """Tabulate a run's scores or messages, alone or in a team with another run's agents."""
    input:
        run=build.input("run"),
        partner=build.input("partner"),
    output:
        "results/evaluations/" + COMMNET_RUN + ".parquet",
    log:
        "logs/evaluate_commnet/" + COMMNET_RUN + ".log",
    wildcard_constraints:
        **KEYED,
        task="[^/]+",
        controller="[^/]+",
    priority: 1
    threads: 1
    resources:
        mem_mb=build.by_scale(small=2000, paper=8000),
        runtime=build.by_scale(small=30, paper=120),
    params:
        function=build.function,
        settings=build.settings,
    shell:
        "{STEP} {params.function} {output:q} --log {log:q}"
        " --run {input.run:q} --partner {input.partner:q} <<< {params.settings:q}"


rule commnet_levers:
    """CommNet: lever pulling."""
    input:
        build.figure("commnet_levers"),
    localrule: True


rule commnet_traffic_easy:
    """CommNet: easy junction."""
    input:
        build.figure("commnet_traffic_easy"),
    localrule: True


rule commnet_traffic_medium:
    """CommNet: medium junction."""
    input:
        build.figure("commnet_traffic_medium"),
    localrule: True


rule commnet_traffic_hard:
    """CommNet: hard junction."""
    input:
        build.figure("commnet_traffic_hard"),
    localrule: True


rule commnet_combat:
    """CommNet: combat."""
    input:
        build.figure("commnet_combat"),
    localrule: True


rule commnet_own:
    """CommNet on your tasks."""
    input:
        build.figure("commnet_own"),
    localrule: True


rule commnet_bits:
    """CommNet through a narrow channel."""
    input:
        build.figure("commnet_bits"),
    localrule: True


rule commnet_strangers:
    """CommNet among strangers."""
    input:
        build.figure("commnet_strangers"),
    localrule: True


rule commnet_messages:
    """What cars say."""
    input:
        build.figure("commnet_messages"),
    localrule: True
