"""`isolect verify`."""

import click


@click.command()
@click.option("--rebuild", is_flag=True, help="Make the faulty files again.")
@click.option("--published", is_flag=True, help="Also compare the tables with the published ones.")
def verify(rebuild: bool, published: bool) -> None:
    """Check the results in this folder against their recorded SHA-256.

    Exits with 1, naming each file at fault, if any is changed or missing.

    \b
    Examples:
      isolect verify
      isolect verify --published
    """
    from isolect.provenance import verify as checks

    count, faults = checks.find_faults()
    if faults and rebuild:
        for news in checks.rebuild(faults):
            click.echo(news)
        count, faults = checks.find_faults()
    for fault in faults:
        click.echo(f"{fault.state}: {fault.file}")
    if faults:
        other_cure = "" if rebuild else ", or make them again with `isolect verify --rebuild`"
        raise click.ClickException(
            f"{len(faults)} of {count} files are not as they were made. "
            f"Restore them from DVC or a copy{other_cure}."
        )
    click.echo(f"All {count} files have their recorded hashes.")
    if published:
        _compare_with_published()


def _compare_with_published() -> None:
    from isolect.provenance.agreement import compare_with_published

    outcomes = []
    for name, agreement in compare_with_published():
        click.echo(f"{name}: {agreement.text}")
        outcomes.append(agreement.agrees)
    if False in outcomes:
        raise click.ClickException(
            f"{outcomes.count(False)} of the tables differ from the published ones. Compare your "
            "library versions with those in results/published/NAME.json."
        )
    if True not in outcomes:
        raise click.ClickException(
            "No table here has the settings of a published one. Build one with the default "
            "settings: snakemake --cores 4 results/figures/fig5_mnist.pdf"
        )
