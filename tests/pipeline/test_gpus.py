"""Places on GPUs, with a stand-in for torch's answer."""

import json
import os
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch

from isolect.pipeline import gpus
from isolect.pipeline.build import Build
from isolect.tables import read_table


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Call it with the megabytes of each card that torch sees."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("shutil.which", lambda name: name)

    def with_cards(*sizes):
        answer = SimpleNamespace(returncode=0, stdout=json.dumps(dict(enumerate(sizes))))
        monkeypatch.setattr(subprocess, "run", lambda *_, **__: answer)

    gpus.cards.cache_clear()
    yield with_cards
    gpus.cards.cache_clear()


@pytest.mark.parametrize(
    ("cards", "scale", "at_once"),
    [
        ([8192], "paper", 1),
        ([4096], "paper", 1),
        ([24564], "paper", 3),
        ([81559, 16384], "paper", 12),
        ([8192], "laptop", 4),
    ],
)
def test_snakemake_is_told_how_many_jobs_the_cards_hold(machine, cards, scale, at_once):
    machine(*cards)
    build = Build({"scale": scale})
    build.agents("mnist")
    assert len(build._gpu_places()) == at_once
    assert 10**6 // build.gpu_share(None) == at_once


def test_hidden_cards_cost_nothing_and_unusable_ones_are_named(machine, capsys):
    machine(0, 16000)
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    assert Build({}).gpu_share(None) == 0
    gpus.cards.cache_clear()
    os.environ["CUDA_VISIBLE_DEVICES"] = "4,MIG-7"
    assert gpus.cards() == {"MIG-7": 16000}
    assert "cu126" in capsys.readouterr().err


def test_torch_is_really_asked(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    assert len(gpus.cards.__wrapped__()) == torch.cuda.device_count()


def test_jobs_take_the_free_places_in_turn(machine):
    machine(16000, 8000)
    os.environ[gpus.PLACES] = " ".join(gpus.places(8000))
    taken = []
    with ExitStack() as running:
        for _ in range(3):
            running.enter_context(gpus.take_card("results/models/x"))
            taken.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert taken == ["0", "1", "0"]


@pytest.mark.slow
@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_training_rule_trains_stacks_and_records_their_code(projects, on_gpu, tmp_path):
    if on_gpu and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    project = projects.new(tmp_path / "project", training={} if on_gpu else {"agents_at_once": 2})
    if on_gpu:
        project.env["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    project.run("snakemake", project.FIG5)
    project.run("isolect", "verify")
    jobs = json.loads((project / "results/manifest.json").read_text())["jobs"].values()
    with_agents = [job for job in jobs if job["step"].endswith("_population")]
    assert {"gpu" in job for job in with_agents} == {on_gpu}
    pairs = read_table(project / "results/tables/fig5_mnist.parquet")
    assert pairs["loss"].notna().sum() == 2 * 2 * 9 and set(pairs["most_agents"]) == {3}
    project.edit_code("accelerators/gpu/__init__.py")
    assert project.planned(project.FIG5)["train"] == 4
