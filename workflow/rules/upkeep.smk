rule list_unused:
    """List the results that no target of the present settings uses (`isolect clean`)."""
    localrule: True
    run:
        build.list_unused(delete=False)


rule delete_unused:
    """Delete them (`isolect clean --delete`)."""
    localrule: True
    run:
        build.list_unused(delete=True)
