"""A user's own data and channels, from the command line."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from isolect.cli import main
from isolect.pipeline.keys import PACKAGE
from isolect.pipeline.project import TEMPLATE
from isolect.pipeline.study import _ever_smaller
from isolect.tables import read_table

SMALL = ["--scale", "smoke", "--channels", "ae,vq8", "--overlaps", "0.5"]

NOISY = """
import runpy

import torch

import isolect

NOISE = runpy.run_path("level.py")["NOISE"]


class Noisy(isolect.Channel):
    def forward(self, latents):
        noise = torch.randn(latents.shape, generator=self.generator) * NOISE * self.training
        return isolect.Transmission(latents + noise, None, latents.new_zeros(()))


def build(settings):
    return Noisy(settings.latent_dim)
"""


def write_pictures(folder):
    dice = np.random.default_rng(0)
    for name, count in [("grey tit", 20), ("mésange $(x) {y}", 20), ("<b>wren", 26)]:
        (folder / name).mkdir(parents=True)
        for n in range(count):
            pixels = dice.integers(0, 256, (10, 14, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{n}.png")
    return folder


def write_rows(file, seed=0):
    rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(90, 5)), columns=list("vwxyz"))
    rows.assign(kind=["a", "b", "c"] * 30).to_csv(file, index=False)
    return file


def isolect(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_help_has_examples_and_the_version_is_given():
    for command in ["", *main.commands]:
        examples = isolect(*command.split(), "--help").output.split("\n", 1)[1]
        assert f"  isolect {command}" in examples
    assert isolect("--version").output.startswith("isolect 0.")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--channels", "ae,vq3"], "does not split into 3 equal tokens"),
        (["--channels", "morse"], "Unknown channel 'morse'"),
        (["--overlaps", "10,50"], "less than or equal to 1"),
        (["--scale", "huge"], "scale='huge': use 'smoke'"),
    ],
)
def test_bad_flags_are_refused_before_a_folder_is_made(options, cause, tmp_path):
    result = isolect("study", write_rows(tmp_path / "t.csv"), "--out", tmp_path / "out", *options)
    assert (result.exit_code, cause in result.output) == (1, True), result.output
    assert not (tmp_path / "out").exists()


def test_a_folder_that_is_in_use_is_left_alone(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    data = write_rows(tmp_path / "t.csv")
    assert "neither empty nor a study's" in isolect("study", data, "--out", tmp_path).output
    assert "part of the data" in isolect("study", tmp_path, "--out", tmp_path / "out").output
    assert "config.yaml exists" in isolect("init", tmp_path).output
    assert sorted(file.name for file in tmp_path.iterdir()) == ["config.yaml", "t.csv"]
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_only_what_the_user_left_open_shrinks_to_fit_the_time():
    def ladder(classes, **config):
        return [(c.get("overlaps"), c.get("agents")) for c in _ever_smaller(config, classes)]

    assert ladder(15) == [(None, None), ([0.1, 0.9], None), ([0.1], None), ([0.1], 10)]
    assert ladder(50, overlaps=[0.3], agents=40) == [([0.3], 40)]
    assert ladder(50, scale="paper") == [(None, None)]


def test_verify_does_not_pass_a_folder_without_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = isolect("verify")
    assert (result.exit_code, "no results/manifest.json" in result.output) == (1, True)


def test_bad_data_makes_no_folder_and_leaves_an_earlier_study_as_it_is(tmp_path):
    out, data = tmp_path / "out", write_rows(tmp_path / "t.csv")
    assert "kind" in isolect("study", data, "--out", out, "--label", "class").output
    assert not out.exists()

    out.mkdir()
    (out / ".isolect-study").touch()
    (out / "config.yaml").write_text(text := "seeds: [3] # mine\n")
    (tmp_path / "bad.csv").write_text("label,x\n")
    assert isolect("study", tmp_path / "bad.csv", "--out", out).exit_code == 1
    assert sorted(file.name for file in out.iterdir()) == [".isolect-study", "config.yaml"]
    assert (out / "config.yaml").read_text() == text


def test_data_without_labels_needs_a_number_of_parties(tmp_path):
    data = write_rows(tmp_path / "t.csv")
    assert "--agents 4" in isolect("study", data, "--out", tmp_path / "out", "--no-labels").output


@pytest.mark.slow
def test_a_study_keeps_what_the_user_adds_and_refuses_other_data(projects, tmp_path):
    user, command = projects(tmp_path), ["isolect", "study", "my rows.csv", "--out", "out"]
    write_rows(tmp_path / "my rows.csv")
    printed = user.run(*command, *SMALL, "--label", "kind")
    pairs = read_table(tmp_path / "out/results/tables/pairs.parquet")
    assert len(pairs) == 2 * 3 * 3 and set(pairs.optimiser) == {"muon"}
    tried = pairs.query("channel == 'ae'").dropna(subset="handshake_loss")
    assert len(tried) == 3
    row = next(line.split() for line in printed.splitlines() if line.split()[:2] == ["ae", "0.5"])
    assert [row[4], row[7]] == [f"{tried.loss.mean():.4f}", f"{tried.handshake_loss.mean():.4f}"]

    config = tmp_path / "out/config.yaml"
    config.write_text(edited := config.read_text() + "# Why: see the notebook.\nagents: 3 # all\n")
    assert "done already" in user.run(*command)
    assert config.read_text() == edited

    before = projects(tmp_path / "out").hashes()
    write_rows(tmp_path / "other.csv", seed=1)
    assert "Choose a new folder" in user.refusal("isolect", "study", "other.csv", "--out", "out")
    config.write_text(wild := edited.replace("optimiser: muon", "learning_rate: 1.0e+30"))
    assert "learning_rate" in user.refusal(*command, "--channels", "ae")
    assert config.read_text() == wild
    assert projects(tmp_path / "out").hashes() == before

    config.write_text(edited)
    (tmp_path / "my rows.csv").rename(tmp_path / "moved.csv")
    user.run("isolect", "study", "moved.csv", "--out", "out")
    assert projects(tmp_path / "out").hashes() == before


@pytest.mark.slow
def test_data_without_labels_is_split_at_random(projects, tmp_path):
    data = write_rows(tmp_path / "t.csv")
    options = ["--no-labels", "--agents", 2, "--label", "kind", "--channels", "ae"]
    projects(tmp_path).run("isolect", "study", data, "--out", "out", *SMALL, *options)
    assert len(read_table(tmp_path / "out/results/tables/pairs.parquet")) == 2 * 2
    assert "protocol" in (tmp_path / "out/results/report.html").read_text()


@pytest.mark.slow
def test_a_home_that_cannot_be_written_is_named(projects, tmp_path):
    user = projects(tmp_path)
    user.env["XDG_CACHE_HOME"] = str(data := write_rows(tmp_path / "t.csv"))  # not a folder
    output = user.start("isolect", "study", data, "--out", "out", *SMALL, "--label", "kind")
    assert "t.csv/snakemake" in output.communicate()[0]


@pytest.mark.slow
def test_dvc_notices_changes_to_own_data_and_code_and_git_leaves_the_data(empty):
    write_rows(empty / "rows.csv")
    (empty / "my_channels.py").write_text(NOISY)
    (empty / "level.py").write_text("NOISE = 0.1")
    empty.configure(
        datasets=["rows"],
        channels=["ae", "noisy"],
        overlaps=[0.5],
        sources={"rows": {"path": "rows.csv", "label": "kind"}},
        own_channels={"noisy": "my_channels:build"},
    )
    (empty / "notes").mkdir()
    assert empty.work("sh", "-c", "cd notes && dvc repro ../dvc.yaml")["train"] == 2
    assert set(read_table(empty / "results/tables/fig5_rows.parquet").channel) == {"ae", "noisy"}
    staged = empty.run("git", "add", ".", "--dry-run")
    assert "my_channels.py" in staged and "rows.csv" not in staged
    first = empty.hashes()

    (empty / "level.py").write_text("NOISE = 0.2")  # which no import statement shows
    assert empty.work("dvc", "repro")["train"] == 1
    (empty / "level.py").write_text("NOISE = 0.1  # as before")
    assert set(empty.work("snakemake")) == {"copy"}
    assert first.items() <= empty.hashes().items()
    write_rows(empty / "rows.csv", seed=1)
    assert empty.work("dvc", "repro")["train"] == 2


@pytest.mark.slow
def test_a_wheel_made_from_a_git_url_works_outside_the_checkout(projects, original, tmp_path):
    user, site = projects(tmp_path), tmp_path / "site"
    unwanted = shutil.ignore_patterns(
        ".git", ".venv", "cache", "tmp", "results", "logs", ".*_cache"
    )
    shutil.copytree(TEMPLATE, tmp_path / "repository", ignore=unwanted)
    shutil.copytree(TEMPLATE / "results/published", tmp_path / "repository/results/published")
    git = ["git", "-C", "repository", "-c", "user.name=test", "-c", "user.email="]
    for command in [["init"], ["add", "."], ["commit", "-m", "All"]]:
        user.run(*git, *command)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index"]
    url = f"git+{(tmp_path / 'repository').as_uri()}"
    user.run(*pip, "wheel", *offline, "--no-build-isolation", url)
    user.run(*pip, "install", *offline, "--target", site, *user.files("*.whl"))
    shutil.rmtree(tmp_path / "repository")
    user.env |= {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}{os.pathsep}{user.env['PATH']}"}
    where = user.run(sys.executable, "-c", "import isolect; print(isolect.__file__)")
    assert where.startswith(str(site)) and not where.startswith(str(PACKAGE))

    user.run("isolect", "init", "paper")
    paper = projects(tmp_path / "paper")
    paper.env = user.env
    paper.configure()
    paper.run("snakemake", "--cores", "4", paper.FIG5)
    assert paper.work("dvc", "repro")["train"] == 0
    assert (paper / "results/SHA256SUMS").read_text() == (
        original / "results/SHA256SUMS"
    ).read_text()

    output = user.run(
        "isolect", "study", write_pictures(tmp_path / "my birds"), "--out", "s", *SMALL
    )
    assert output.index("6 of '<b>wren'") < output.index("Estimated time") < output.index("Wrote")
    assert "channel overlap bits own stranger shuffled blind handshake" in " ".join(output.split())
    assert "<b>wren" not in (tmp_path / "s/results/report.html").read_text()
    assert len(read_table(tmp_path / "s/results/tables/pairs.parquet")) == 2 * 3 * 3
