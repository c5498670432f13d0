rule draw:
    """Draw a figure from its table, as a PDF and a PNG."""
    input:
        build.inputs,
    output:
        "results/drawings/{name}/{key}/figure.pdf",
    log:
        "logs/draw/{name}/{key}.log",
    priority: 1
    localrule: True
    run:
        build.run(wildcards, log)


rule draw_extra:
    """Make what goes with a figure, such as an animation."""
    input:
        build.inputs,
    output:
        "results/extras/{name}/{key}{suffix}",
    log:
        "logs/draw_extra/{name}/{key}{suffix}.log",
    priority: 1
    localrule: True
    run:
        build.run(wildcards, log)


rule report:
    """Put the verdicts and figures on one page."""
    input:
        build.inputs,
    output:
        "results/reports/{name}/{key}.html",
    log:
        "logs/report/{name}/{key}.log",
    localrule: True
    run:
        build.run(wildcards, log)


rule publish:
    """Copy the figure of the present settings, with its table, to the names that users know."""
    input:
        build.published_inputs,
    output:
        "results/figures/{stem}.pdf",
        report("results/figures/{stem}.png", category="Figures"),
        "results/tables/{stem}.parquet",
    log:
        "logs/publish/{stem}.log",
    wildcard_constraints:
        stem=r"(?!claims\.|pairs\.)\w+",
    priority: 1
    localrule: True
    run:
        build.publish(wildcards, log)


rule publish_file:
    """The same for the report, the claims and other single files."""
    input:
        build.published_inputs,
    output:
        "results/{file}",
    log:
        "logs/publish/{file}.log",
    wildcard_constraints:
        file=build.single_files,
    localrule: True
    run:
        build.publish(wildcards, log)
