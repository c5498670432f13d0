"""Figures and verdicts from the tables of several runs."""

import json

from click.testing import CliRunner

from isolect.cli import main
from isolect.pipeline.project import TEMPLATE
from isolect.storage import sha256
from isolect.tables import read_table, write_table


def gather(*arguments):
    return CliRunner().invoke(main, ["gather", *map(str, arguments)])


def test_runs_of_other_seeds_are_joined_and_a_repeated_one_is_refused(tmp_path):
    whole = read_table(TEMPLATE / "results/published/fig6_mnist.parquet")
    first, second, out = tmp_path / "first", tmp_path / "second", tmp_path / "out"
    write_table(whole[whole.seed == 0], first / "fig6_mnist.parquet")
    write_table(whole[whole.seed > 0], second / "fig6_mnist.parquet")
    assert "repeat a setting" in gather(first, first, "--out", out).output
    assert not out.exists()

    assert gather(first, second, "--out", out, "--publish").exit_code == 0
    assert len(read_table(out / "tables/fig6_mnist.parquet")) == len(whole)
    assert set(read_table(out / "claims.parquet").seed_count) == {3}
    history = json.loads((out / "tables/claims.json").read_text())
    assert history["sha256"]["claims.md"] == sha256(out / "claims.md")
    assert history["command"].startswith("isolect gather")
