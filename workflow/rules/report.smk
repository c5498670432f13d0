rule draw:
    """Draw a figure from its table, as a PDF and a PNG."""
    input:
        table=build.input("table"),
    output:
        "results/drawings/{name}/{key}/figure.pdf",
        "results/drawings/{name}/{key}/figure.png",
    log:
        "logs/draw/{name}/{key}.log",
    wildcard_constraints:
        **KEYED,
    priority: 1
    localrule: True
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.figures.render:render {output[0]:q} --log {log:q}"
        " --table {input.table:q} <<< {params.settings:q}"


rule animate:
    """Make the GIF that goes with a figure."""
    input:
        table=build.input("table"),
    output:
        "results/extras/{name}/{key}.gif",
    log:
        "logs/animate/{name}/{key}.log",
    wildcard_constraints:
        **KEYED,
    priority: 1
    localrule: True
    params:
        function=build.function,
        settings=build.settings,
    shell:
        "{STEP} {params.function} {output:q} --log {log:q}"
        " --table {input.table:q} <<< {params.settings:q}"


rule judge_claims:
    """Give a verdict on each claim, from the figures' tables."""
    input:
        tables=build.input("tables"),
    output:
        "results/reports/claims/{key}.parquet",
    log:
        "logs/judge_claims/{key}.log",
    wildcard_constraints:
        **KEYED,
    localrule: True
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.claims.verdicts:judge_claims {output:q} --log {log:q}"
        " --tables {input.tables:q} <<< {params.settings:q}"


rule write_claims:
    """Put the verdicts into words."""
    input:
        claims=build.input("claims"),
    output:
        "results/reports/claims/{key}.md",
    log:
        "logs/write_claims/{key}.log",
    wildcard_constraints:
        **KEYED,
    localrule: True
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.figures.report:write_claims {output:q} --log {log:q}"
        " --claims {input.claims:q} <<< {params.settings:q}"


rule metrics:
    """Work out Fig. 5's mean losses, for `dvc metrics show`."""
    input:
        pairs=build.input("pairs"),
    output:
        "results/reports/metrics/{key}.json",
    log:
        "logs/metrics/{key}.log",
    wildcard_constraints:
        **KEYED,
    localrule: True
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.pipeline.joining:write_metrics {output:q} --log {log:q}"
        " --pairs {input.pairs:q} <<< {params.settings:q}"


rule report:
    """Put the answer, the verdicts and the figures on one page."""
    input:
        tables=build.input("tables"),
        drawings=build.input("drawings"),
        datasets=build.input("datasets"),
        claims=build.input("claims"),
    output:
        "results/reports/report/{key}.html",
    log:
        "logs/report/{key}.log",
    wildcard_constraints:
        **KEYED,
    localrule: True
    params:
        settings=build.settings,
    shell:
        "{STEP} isolect.figures.report:write_report {output:q} --log {log:q}"
        " --tables {input.tables:q} --drawings {input.drawings:q} --datasets {input.datasets:q}"
        " --claims {input.claims:q} <<< {params.settings:q}"


rule copy_figure:
    """Copy the figure of the present settings, with its table, to the names that users know."""
    input:
        sources=build.sources,
        marker=build.if_outdated,
    output:
        "results/figures/{stem}.pdf",
        report("results/figures/{stem}.png", caption="../report/figure.rst", category="Figures"),
        "results/tables/{stem}.parquet",
    wildcard_constraints:
        stem=build.stems,
    priority: 1
    localrule: True
    params:
        caption=build.caption,
    shell:
        "{COPY} {input.sources:q} --to {output:q}"


rule copy_file:
    """The same for the report, the claims and other single files."""
    input:
        sources=build.sources,
        marker=build.if_outdated,
    output:
        "results/{file}",
    wildcard_constraints:
        file=build.single_files,
    localrule: True
    shell:
        "{COPY} {input.sources:q} --to {output:q}"
