"""Turns on cores and GPUs, and the time that is left."""

import json
import os
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from isolect.pipeline import runner
from isolect.pipeline.gpus import visible_gpus
from isolect.pipeline.plan import Plan
from isolect.pipeline.progress import Progress
from isolect.tables import read_table

PLAN = Plan({})
TRAININGS = [PLAN.population("mnist", "ae", 0.1, seed) for seed in range(5)]


@pytest.fixture
def turns(monkeypatch):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "4,7", "PATH": ""})
    monkeypatch.setattr(runner, "usable_cores", lambda: 3)
    return runner.Runner({}).turn


def test_jobs_take_different_gpus(turns):
    with turns(TRAININGS[0]) as first:
        with turns(TRAININGS[1]) as second:
            assert (first, second) == ("4", "7")
        with turns(TRAININGS[2]) as third, turns(PLAN.collect("all", [])) as none:
            assert (third, none) == ("7", None)


def test_gpus_are_listed_by_the_driver_unless_the_user_has_chosen(tmp_path, monkeypatch):
    driver = tmp_path / "nvidia-smi"
    driver.write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    driver.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert visible_gpus() == ["GPU-a", "GPU-b"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert visible_gpus() == []


@pytest.mark.parametrize(
    ("cards", "scale", "at_once"),
    [
        ("8192", "paper", 1),
        ("4096", "paper", 1),
        ("[N/A]", "paper", 1),
        ("24564", "paper", 3),
        ("81559 16384", "paper", 4),
        ("8192", "laptop", 4),
    ],
)
def test_a_card_takes_as_many_jobs_as_its_memory_holds(cards, scale, at_once, monkeypatch):
    answers = {"memory.total": cards.split(), "uuid": ["a", "b"][: len(cards.split())]}
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("isolect.pipeline.gpus._ask_driver", answers.get)
    monkeypatch.setattr(runner, "usable_cores", lambda: 16)
    turn, began = runner.Runner({}).turn, threading.Event()
    training = Plan({"scale": scale}).population("mnist", "ae", 0.1, 0)

    def one_more():
        with turn(training):
            began.set()

    with ExitStack() as running:
        for _ in range(at_once):
            running.enter_context(turn(training))
        threading.Thread(target=one_more, daemon=True).start()
        with turn(PLAN.collect("needs no card", [])):
            assert not began.wait(0.05)
    assert began.wait(10)


def test_training_waits_until_the_data_has_passed(turns):
    began = threading.Event()

    def train():
        with turns(TRAININGS[0]):
            began.set()

    with turns(PLAN.dataset("mnist")):
        threading.Thread(target=train).start()
        assert not began.wait(0.1)
    assert began.wait(10)


def test_the_time_left_follows_the_jobs_that_have_ended(capsys):
    now = [0.0]
    progress = Progress(TRAININGS, cores=2, clock=lambda: now[0])
    with progress.watch(TRAININGS[0], Path("log")):
        now[0] += 600
    assert capsys.readouterr().err.startswith("[1/5, about 20 min left] train mnist ae overlap 0.1")


@pytest.mark.slow
@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_training_rule_trains_stacks(projects, on_gpu, tmp_path):
    if on_gpu and not visible_gpus():
        pytest.skip("needs a CUDA GPU")
    project = projects.new(tmp_path / "project", training={} if on_gpu else {"agents_at_once": 2})
    if on_gpu:
        project.env["CUDA_VISIBLE_DEVICES"] = visible_gpus()[0]
    project.run("snakemake", project.FIG5)
    project.run("isolect", "verify")
    jobs = json.loads((project / "results/manifest.json").read_text())["jobs"].values()
    with_agents = [job for job in jobs if job["step"].endswith("_population")]
    assert {"gpu" in job for job in with_agents} == {on_gpu}
    pairs = read_table(project / "results/tables/fig5_mnist.parquet")
    assert pairs["loss"].notna().sum() == 2 * 2 * 9 and set(pairs["most_agents"]) == {3}
