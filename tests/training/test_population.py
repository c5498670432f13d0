import json
from dataclasses import asdict

import pytest

import isolect
from isolect import IsolectError
from isolect.accelerators.gpu.stack import Stack
from isolect.data.dataset import save_dataset
from isolect.data.experiment import partition_dataset
from isolect.training import population
from isolect.training.settings import settings_at
from isolect.training.trace import load_traces
from isolect.training.trainer import Trainer


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    dataset, partition = folder / "dataset.safetensors", folder / "partition.safetensors"
    save_dataset(isolect.load_dataset("mnist"), dataset)
    partition_dataset(partition, dataset, 0.1, 2, 0)

    def run(output, together=False, keywords=(), **changes):
        settings = asdict(settings_at("smoke", **{"channel": "hybrid_vae_vq2", **changes}))
        index = output / "population.json"
        population.train_population(
            index, dataset, partition, settings, 0, 2, together, True, **dict(keywords)
        )
        return {file.name: file.read_bytes() for file in output.iterdir()}

    return run


@pytest.mark.parametrize(
    ("kind", "options", "fail_at", "left"),
    [
        (Trainer, {}, 20, 4),
        (Trainer, {"together": True}, 8, 4),
        (Stack, {"agents_at_once": 2}, 8, 4),
    ],
)
def test_an_interrupted_job_resumes_to_the_same_bytes(
    job, kind, options, fail_at, left, tmp_path, monkeypatch
):
    expected = job(tmp_path / "whole", **options)
    train_step, taken = kind.train_step, []

    def counted(trainer):
        if len(taken) == fail_at and not resumed:
            raise MemoryError
        taken.append(trainer)
        train_step(trainer)

    monkeypatch.setattr(kind, "train_step", counted)
    monkeypatch.setattr(population, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    resumed = False
    with pytest.raises(MemoryError):
        job(tmp_path / "cut", **options)
    resumed = True
    assert job(tmp_path / "cut", **options) == expected
    assert len(taken) == fail_at + left


def test_a_job_cut_short_in_a_stack_can_end_without_one(job, tmp_path, monkeypatch):
    expected = job(tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(population, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(Stack, "finish", lambda _: 1 / 0)
        job(tmp_path / "cut", agents_at_once=2)
    assert len(list(tmp_path.glob("cut/partial/*"))) == 1
    assert job(tmp_path / "cut") == expected


@pytest.mark.parametrize("agents_at_once", [1, 2])
def test_a_loss_that_turns_nan_leaves_no_checkpoint(job, agents_at_once, tmp_path):
    with pytest.raises(IsolectError, match="no longer finite"):
        job(tmp_path, learning_rate=1e30, agents_at_once=agents_at_once)
    assert not list(tmp_path.rglob("*.*"))


@pytest.mark.parametrize("agents_at_once", [1, 2])
def test_traces_count_every_look_up_and_end_with_the_saved_codebook(job, agents_at_once, tmp_path):
    job(tmp_path, channel="vq4", steps=40, agents_at_once=agents_at_once)
    trace, agent = load_traces(tmp_path)[1], isolect.load_population(tmp_path)[1]
    assert trace["step"].tolist() == [1, *range(2, 41, 2)]
    assert set(trace["counts"].sum(axis=1)) == {16 * 49 * 4}
    assert set(trace["counts_equal"].sum(axis=1)) == {16 * 49}
    assert (trace["codebook"][-1] == agent.codebook.numpy()).all()


def test_a_swapped_checkpoint_is_not_loaded(job, tmp_path):
    (tmp_path / "agent1.safetensors").write_bytes(job(tmp_path)["agent0.safetensors"])
    with pytest.raises(IsolectError, match=r"agent1\.safetensors is damaged"):
        isolect.load_population(tmp_path)


def test_the_index_says_what_was_trained_and_the_log_how_it_went(job, tmp_path, capsys):
    keywords = {"labels": {"dataset": "mnist", "overlap": 0.1}, "validate": True}
    index = json.loads(job(tmp_path, keywords=keywords, steps=2)["population.json"])
    assert (index["labels"], index["seed"], index["algorithm"]) == (
        keywords["labels"],
        0,
        "isolated",
    )
    assert (index["settings"]["steps"], index["settings"]["network"]) == (2, "paper")
    trace = load_traces(tmp_path)[1]
    losses = f"loss {trace['loss'][1]:.4g}, validation loss {trace['validation_loss'][1]:.4g}"
    assert f"agent 1, step 2 of 2: {losses}" in capsys.readouterr().err
