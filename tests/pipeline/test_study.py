"""A user's own data and channels, from the command line."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from PIL import Image

from isolect.cli import main
from isolect.pipeline.code import PACKAGE
from isolect.pipeline.project import TEMPLATE
from isolect.pipeline.study import _ever_smaller
from isolect.tables import read_table

SMALL = ["--scale", "smoke", "--channels", "ae,vq8", "--overlaps", "0.5"]

NOISY = """
import torch

import isolect


class Noisy(isolect.Channel):
    def forward(self, latents):
        noise = torch.randn(latents.shape, generator=self.generator) * 0.1 * self.training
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
        (["--overlaps", "10,50"], "Use shares from 0 to 1"),
        (["--scale", "huge"], "'huge' is not one of"),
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


@pytest.mark.slow
def test_bad_data_gets_one_message_and_the_mended_study_goes_on(projects, tmp_path):
    user, command = projects(tmp_path), ["isolect", "study", "my rows.csv", "--out", "out", *SMALL]
    write_rows(tmp_path / "my rows.csv")
    assert "kind" in user.refusal(*command, "--label", "class")
    assert not user.files("out/results/models/*")
    user.run(*command, "--label", "kind")
    assert len(read_table(tmp_path / "out/results/tables/pairs.parquet")) == 2 * 3 * 3
    assert "done already" in user.run(*command, "--label", "kind")


@pytest.mark.slow
def test_dvc_notices_changes_to_own_data_and_channels(empty):
    write_rows(empty / "rows.csv")
    (empty / "my_channels.py").write_text(NOISY)
    empty.configure(
        datasets=["rows"],
        channels=["ae", "noisy"],
        overlaps=[0.5],
        sources={"rows": {"path": "rows.csv", "label": "kind"}},
        own_channels={"noisy": "my_channels:build"},
    )
    assert empty.work("dvc", "repro")["train"] == 2
    assert set(read_table(empty / "results/tables/fig5_rows.parquet").channel) == {"ae", "noisy"}
    deps = yaml.safe_load((empty / "dvc.yaml").read_text())["stages"]["paper"]["deps"]
    assert {"rows.csv", "my_channels.py"} <= set(deps)

    (empty / "my_channels.py").write_text(NOISY.replace("0.1", "0.2"))
    assert empty.planned()["train"] == 1
    write_rows(empty / "rows.csv", seed=1)
    assert empty.planned()["train"] == 2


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
    assert (
        output.index("6 of '<b>wren'") < output.index("Estimated time") < output.index("train data")
    )
    assert "channel overlap bits own stranger shuffled blind handshake" in " ".join(output.split())
    assert "<b>wren" not in (tmp_path / "s/results/report.html").read_text()
    assert len(read_table(tmp_path / "s/results/tables/pairs.parquet")) == 2 * 3 * 3
