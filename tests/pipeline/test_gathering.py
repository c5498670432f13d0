"""Figures and verdicts from the tables of several runs."""

import json

from click.testing import CliRunner

from isolect.cli import main
from isolect.pipeline.project import TEMPLATE
from isolect.provenance.manifest import MANIFEST
from isolect.storage import sha256, write_json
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


def test_seeds_are_added_to_a_published_table_one_run_at_a_time(tmp_path):
    whole = read_table(TEMPLATE / "results/published/commnet_levers.parquet")
    kept = tmp_path / "kept/commnet_levers.parquet"

    def publish(seed, *options, **config):
        name = "results/tables/commnet_levers.parquet"
        write_table(whole[whole.seed == seed], tmp_path / name)
        entry = {"sha256": sha256(tmp_path / name), "job": "a", "commit": f"c{seed}"}
        names = {name: entry | {"config": {"seeds": [seed], **config}}}
        jobs = {"a": {"environment": {}, "inputs": []}}
        write_json(tmp_path / MANIFEST, "manifest", {"names": names, "jobs": jobs})
        arguments = ["publish", tmp_path, "commnet_levers", "--to", kept.parent, *options]
        return CliRunner().invoke(main, list(map(str, arguments))).output

    assert "without --join" in publish(0, "--join")
    publish(0)
    first = sha256(kept)
    assert "repeat a setting" in publish(0, "--join")
    assert "another value of `commnet`" in publish(1, "--join", commnet={"levers": {"hidden": 8}})
    assert sha256(kept) == first

    publish(1, "--join")
    publish(2, "--join")
    assert read_table(kept).equals(whole.sort_values("seed", kind="stable", ignore_index=True))
    history = json.loads(kept.with_suffix(".json").read_text())
    assert [run["commit"] for run in history["runs"]] == ["c0", "c1", "c2"]
    assert history["settings"] == {"seeds": [0, 1, 2]}
    assert history["sha256"] == {f.name: sha256(f) for f in (kept, kept.with_suffix(".png"))}
