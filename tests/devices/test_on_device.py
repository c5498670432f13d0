"""Training, cross-validation and the handshake away from the CPU. These skip without a GPU."""

import sys
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

import isolect
from isolect.accelerators.gpu.stack import Stack
from isolect.agents.adapters import Adapter
from isolect.agents.devices import placed
from isolect.data.dataset import save_dataset
from isolect.data.experiment import partition_dataset
from isolect.evaluation.pairs import cross_validate_population
from isolect.tables import read_table
from isolect.training.population import train_population
from isolect.training.preparation import prepare_trainers
from isolect.training.settings import settings_at
from isolect.translation.trials import try_handshakes

SETS = [range(0, 100), range(100, 200)]
QUICK = {"precision": "float32", "codebook_size": 32}


@contextmanager
def host_never_waits(device):
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
    else:
        waits = sys.modules["simulated"].waits
        waits.clear()
        yield
        assert waits == []


@pytest.fixture
def networks_ran_on():
    devices = set()

    def note(module, inputs):
        if isinstance(module, Adapter) and len(inputs[0]) > 2:  # building tries two samples
            devices.add(inputs[0].device)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield devices


@pytest.fixture(scope="module")
def agents(device, digits):
    return isolect.train_isolated(digits[0], SETS, "vq4", "smoke", steps=100, **QUICK)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("recipe", ["robust", "reference"])
@pytest.mark.parametrize("channel", ["vq1", "hybrid_vae_vq2"])
def test_a_step_never_waits_for_the_device(device, digits, channel, recipe, together):
    settings = settings_at("smoke", channel=channel, recipe=recipe, precision="bfloat16")
    (trainer,) = prepare_trainers(digits[0], SETS, settings, 0, together=together, device=device)
    assert isinstance(trainer, Stack) != together
    trainer.start()
    trainer.train_step()
    with host_never_waits(device):
        trainer.train_step()


def test_that_check_notices_a_wait(device):
    counts = torch.ones(3).to(device)
    with pytest.raises((RuntimeError, AssertionError)), host_never_waits(device):
        counts.nonzero()


@pytest.mark.parametrize("channel", ["ae", "vq4"])
def test_agents_trained_there_load_on_a_cpu_and_match_its_own(device, digits, channel, tmp_path):
    # The reference recipe draws nothing, and a GPU's generator gives other values.
    call = {"channel": channel, "scale": "smoke", "recipe": "reference", "steps": 4, **QUICK}
    expected = isolect.train_isolated(digits[0], SETS, **call)
    for agent, twin in zip(
        isolect.train_isolated(digits[0], SETS, device=device, **call), expected, strict=True
    ):
        isolect.save_agent(agent, tmp_path / "agent.safetensors")
        loaded = isolect.load_agent(tmp_path / "agent.safetensors")
        assert agent.device.type == loaded.device.type == "cpu"
        drawn, wanted = (a.listen(a.speak(digits[0][900:])) for a in (loaded, twin))
        assert np.abs(drawn - wanted).mean() < 1e-3


def test_cross_validation_runs_there_and_leaves_the_agents(device, digits, agents, networks_ran_on):
    expected = isolect.cross_validate(agents, digits[0][900:])
    networks_ran_on.clear()
    found = isolect.cross_validate(agents, digits[0][900:], device=device)
    assert networks_ran_on == {device}
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3)
    assert {agent.device.type for agent in agents} == {"cpu"}


@pytest.mark.parametrize("method", ["refined", "ridge", "procrustes", "relative"])
def test_a_handshake_there_is_as_good_as_on_the_cpu(device, digits, agents, method):
    held_out, losses = digits[0][900:], []
    for place in (torch.device("cpu"), device):
        listener = placed(agents[1], place)
        if method == "relative":
            listener = isolect.relative_listener(listener, digits[0][SETS[1]], 16, steps=5)
        translate = isolect.handshake(agents[0], listener, 16, method, flip_rate=0.01, device=place)
        assert {tensor.device for tensor in translate.state_dict().values()} == {place}
        drawn = listener.listen(translate(agents[0].speak(held_out)))
        losses.append(np.square(drawn - held_out / 255).mean())
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


def test_the_workflows_steps_take_the_device(device, networks_ran_on, tmp_path, monkeypatch):
    dataset, partition = tmp_path / "dataset.safetensors", tmp_path / "partition.safetensors"
    save_dataset(isolect.load_dataset("mnist"), dataset)
    partition_dataset(partition, dataset, 0.1, 2, 0)
    monkeypatch.setattr("isolect.agents.devices.usual_device", lambda: device)
    settings = asdict(settings_at("smoke", channel="hybrid_vae_vq2", steps=3, **QUICK))
    inputs = tmp_path / "population.json", dataset, partition

    train_population(*inputs, settings, seed=0, agents=2)
    cross_validate_population(tmp_path / "pairs.parquet", *inputs)
    trials = [{"share": 1 / 32, "value_bits": 4, "flip_rate": 0.01}]
    try_handshakes(tmp_path / "tried.parquet", *inputs, trials, seed=0, thorough=True)

    assert networks_ran_on == {device}
    assert read_table(tmp_path / "pairs.parquet")["loss"].notna().sum() == 3 * 4
    assert read_table(tmp_path / "tried.parquet")["loss"].notna().sum() == 2


def test_cross_training_there_works_where_the_caller_has_turned_gradients_off(device, digits):
    def weights():
        agents = isolect.train_together(digits[0], 2, "ae", "smoke", steps=1, device=device)
        return parameters_to_vector(agents[0].listener.parameters()).detach()

    with torch.no_grad():
        found = weights()
    assert (found - weights()).abs().mean() < 1e-5


def normalised(shape, settings):
    encoder = nn.Sequential(
        *(nn.Conv2d(1, 8, 4, 4), nn.BatchNorm2d(8), nn.GELU(), nn.Dropout(0.1)),
        nn.Conv2d(8, settings.latent_dim, 1),
    )
    return encoder, nn.Sequential(nn.ConvTranspose2d(settings.latent_dim, 1, 4, 4), nn.Sigmoid())


isolect.register_network("normalised", normalised)


@pytest.mark.parametrize("network", ["paper", "normalised"])
def test_any_network_trains_there_under_muon_and_is_watched(device, digits, network):
    call = {"network": network, "optimiser": "muon", "precision": "bfloat16", "steps": 6}
    trainer = prepare_trainers(digits[0], SETS, settings_at("smoke", **call), 0, device=device)[0]
    trainer.start()
    trainer.train_step()
    with host_never_waits(device):
        trainer.train_step()
    there, here = (
        isolect.train_isolated(
            digits[0], SETS, "ae", "smoke", device=d, validation=digits[0][:9], **call
        )[1]
        for d in (device, "cpu")
    )
    np.testing.assert_allclose(there.history, here.history, rtol=0.1)
    assert there.device.type == "cpu" and there.history["loss"].is_monotonic_decreasing
