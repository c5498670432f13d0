import pytest

from isolect.pipeline import catalog
from isolect.tables import read_table

pytestmark = pytest.mark.slow


def test_every_target_builds_at_smoke_scale(everything):
    built, figures = everything, [f for f in catalog.FIGURES if f.name != "commnet_own"]
    for figure in figures:
        assert (built / figure.target("mnist")).read_bytes().startswith(b"%PDF")
        assert (built / figure.target("mnist", ".png")).read_bytes().startswith(b"\x89PNG")
        table = read_table(built / f"results/tables/{figure.stem('mnist')}.parquet")
        assert set(table.scale) == {"smoke"}
    assert set(read_table(built / "results/tables/claims.parquet").verdict) == {"inconclusive"}
    assert (built / "results/report.html").read_text().count("<img") >= len(figures)
    built.run("isolect", "verify")
    assert not built.work("snakemake")
