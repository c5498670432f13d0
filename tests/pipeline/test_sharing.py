"""Results in a colleague's hands."""

import json
import os
import shutil

import pytest

from isolect.tables import read_table

pytestmark = pytest.mark.slow


def commit(project):
    project.run("git", "add", ".")
    project.run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "Results")


def test_a_clone_with_the_remote_trains_nothing(built, projects, tmp_path):
    built.run("dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    commit(built)
    built.run("dvc", "push")
    for name, command in [("pulled", ["pull"]), ("reproduced", ["repro", "--pull"])]:
        built.run("git", "clone", "--quiet", ".", tmp_path / name)
        clone = projects(tmp_path / name)
        assert not clone.work("dvc", *command)
        assert clone.hashes() == built.hashes()
    assert not clone.work("snakemake")
    assert "have their recorded hashes" in clone.run("isolect", "verify")


def test_dvc_shows_settings_and_headline_numbers_and_repeats_nothing(built):
    commit(built)
    pairs = read_table(built / "results/tables/fig5_mnist.parquet")
    expected = pairs.query("channel == 'ae' and speaker != listener").loss.mean()
    shown = json.loads(built.run("dvc", "metrics", "show", "--json"))
    metrics = shown[""]["data"]["results/metrics.json"]["data"]
    assert metrics["mnist"]["ae"]["stranger"] == pytest.approx(expected, abs=1e-5)

    built.configure(channels=["ae"])
    changes = json.loads(built.run("dvc", "params", "diff", "--json"))
    assert list(changes["config.yaml"]) == ["channels"]
    built.run("snakemake")
    assert not built.work("dvc", "repro")
    assert "up to date" in built.run("dvc", "status")


def test_published_results_carry_their_history_and_can_be_compared(built):
    built.run("isolect", "publish", ".", "fig5_mnist")
    names = [file.name for file in built.files("results/published/*")]
    assert names == ["fig5_mnist.json", "fig5_mnist.parquet", "fig5_mnist.png"]
    history = json.loads((built / "results/published/fig5_mnist.json").read_text())
    assert "scale=smoke" in history["command"]
    assert history["environments"][0]["libraries"]["torch"]
    assert "fig5_mnist: identical bytes" in built.run("isolect", "verify", "--published")

    built.run("snakemake", built.FIG5, "--config", "overlaps=[0.1]")
    assert "fig5_mnist: identical means" in built.run("isolect", "verify", "--published")
    shutil.rmtree(built / "results/published")  # the package's own are of another scale
    assert "No table here has the settings" in built.refusal("isolect", "verify", "--published")


@pytest.mark.parametrize("kind", ["hardlink", "symlink"])
def test_both_tools_work_with_a_cache_of_links(built, original, kind):
    built.run("dvc", "config", "cache.type", kind)
    built.run("dvc", "checkout", "--relink")
    assert not (built / built.FIG5).stat().st_mode & 0o222
    if os.geteuid() == 0:  # root may write to any file, unless it gives that right up
        built.prefix = ["setpriv", "--bounding-set=-dac_override"]
    assert not built.work("snakemake")
    assert built.work("snakemake", built.FIG5, "--config", "channels=[ae]")["copy"] == 1
    assert built.work("dvc", "repro") == {"copy": 1}
    assert original.hashes().items() <= built.hashes().items()
    built.run("isolect", "verify")
