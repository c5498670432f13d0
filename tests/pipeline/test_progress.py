"""The time that is left, from logs that the real trainers write."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from tqdm import tqdm

from isolect.pipeline.plan import Plan
from isolect.pipeline.progress import progress_line
from isolect.pipeline.tasks import Task
from isolect.storage import write_text
from isolect.training.watching import log_losses


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(task, text):
    file = Path("logs", task.rule, "mnist", f"{task.key}.log")
    write_text(file, f"start\n{text}")
    return file


def test_it_follows_the_jobs_that_have_ended():
    trainings = [Plan({}).population("mnist", "ae", 0.1, seed) for seed in range(5)]
    write_text(trainings[0].path, "")
    log(trainings[1], "loss 0.3\n")
    assert progress_line(trainings, 600) == "[1/5, about 40 min left] train mnist: loss 0.3"


def test_it_follows_agents_before_their_job_ends(capsys):
    training = Plan({"agents": 4, "scale": "paper"}).population("mnist", "ae", 0.1, 0)
    agent = SimpleNamespace(settings=training.params["settings"])
    for number, step in [(0, 1), (0, 1000), (0, 2000), (1, 1), (1, 1200)]:
        log_losses(agent, {"agent": number, "step": step, "loss": 0.3})
    log(training, capsys.readouterr().err)
    # 3,200 of 8,000 steps took 20 minutes.
    assert progress_line([training], 1200).startswith("[0/1, about 30 min left]")


@pytest.mark.parametrize(("resumed_at", "left"), [(0, "10 min"), (25, "20 min")])
def test_it_follows_commnet_and_counts_only_this_runs_work(resumed_at, left):
    step, params = "isolect.commnet.trainer:train_run", {"settings": {"env_steps": 10**8}}
    training = Task("train_commnet", step, "commnet/{key}/run.safetensors", params=params)
    log(training, "\r".join(tqdm.format_meter(n, 100, 1) for n in (resumed_at, 40, 50)))
    assert progress_line([training], 600).startswith(f"[0/1, about {left} left]")


def test_the_log_of_a_stopped_run_is_not_shown():
    training = Plan({}).population("mnist", "ae", 0.1, 0)
    os.utime(log(training, "Error: out of memory\n"), (0, 0))
    assert progress_line([training], 600).endswith("left]")
