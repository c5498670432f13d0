"""Turns on cores and GPUs, and the time that is left."""

import os
import threading
from pathlib import Path

import pytest

from isolect.pipeline import runner
from isolect.pipeline.environment import visible_gpus
from isolect.pipeline.plan import Plan
from isolect.pipeline.progress import Progress

PLAN = Plan({})
TRAININGS = [PLAN.population("mnist", "ae", 0.1, seed) for seed in range(5)]


@pytest.fixture
def turns(monkeypatch):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "4,7"})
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
