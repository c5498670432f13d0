import copy
import os
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import isolect
from isolect import IsolectError
from isolect.agents.networks import network_modules
from isolect.training.loop import run_trainers
from isolect.training.preparation import prepare_trainers
from isolect.training.resuming import ResumeFile
from isolect.training.settings import settings_at

A, B = np.arange(0, 40), np.arange(40, 80)


class Attention(nn.Module):
    """Draws from every global generator, keeps a tensor out of its state, and calls `view`."""

    def __init__(self, width):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(width, 2, width, dropout=0.2, batch_first=True)
        self.register_buffer("phases", torch.rand(width) + np.random.rand(), persistent=False)

    def forward(self, x):
        jitter = 0.1 * (random.random() + np.random.rand()) if self.training else 0
        return self.layer(x.view(*x.shape[:2], -1).mT + self.phases + jitter).mT.reshape(x.shape)


def modern(shape, settings):
    encoder = nn.Sequential(
        *(nn.Conv2d(shape[2], 8, 7, 7), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Dropout(0.1)),
        *(Attention(8), nn.LazyConv2d(settings.latent_dim, 1)),
    )
    decoder = nn.Sequential(
        *(nn.Conv2d(settings.latent_dim, 8, 1), nn.GroupNorm(2, 8), nn.GELU()),
        nn.ConvTranspose2d(8, shape[2], 7, 7),
    )
    return encoder, decoder


def plain(shape, settings):
    encoder = nn.Sequential(
        nn.Conv2d(1, 8, 4, 2, 1), nn.ReLU(), nn.Conv2d(8, settings.latent_dim, 2, 2)
    )
    return encoder, nn.ConvTranspose2d(settings.latent_dim, 1, 4, 4)


def tied(shape, settings):
    encoder = nn.Conv2d(1, settings.latent_dim, 4, 4)
    decoder = nn.ConvTranspose2d(settings.latent_dim, 1, 4, 4)
    decoder.weight = encoder.weight
    return encoder, decoder


def partly_frozen(shape, settings):
    encoder, decoder = plain(shape, settings)
    encoder[0].requires_grad_(False)
    return encoder, decoder


def flat(shape, settings):
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(784, settings.latent_dim))
    return encoder, nn.Sequential(nn.Linear(settings.latent_dim, 784), nn.Sigmoid())


for builder in (modern, plain, tied, partly_frozen, flat):
    isolect.register_network(builder.__name__, builder)


def train(digits, sets, channel="vq4", **changes):
    changes = {"network": "modern", "steps": 3, "codebook_size": 16, **changes}
    return isolect.train_isolated(digits[0], sets, channel, "smoke", **changes)


def global_states():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_an_agent_repeats_whoever_trains_beside_it_and_leaves_global_state(digits, optimiser):
    before = global_states()
    first, second = train(digits, [A, B], optimiser=optimiser)
    assert global_states() == before
    torch.rand(1), np.random.rand(), random.random()
    assert train(digits, [B], optimiser=optimiser)[0].fingerprint == second.fingerprint
    assert first.fingerprint != second.fingerprint


@pytest.mark.parametrize("network", ["modern", "flat"])
@pytest.mark.parametrize("channel", ["ae", "vae", "hybrid_vae_vq2", "masked_vq2", "fsq8", "awgn10"])
def test_any_channel_fits_and_the_agent_is_saved_whole(digits, network, channel, tmp_path):
    (agent,) = train(digits, [A], channel, network=network, steps=1)
    isolect.save_agent(agent, tmp_path / "agent.safetensors")
    loaded = isolect.load_agent(tmp_path / "agent.safetensors")
    assert np.array_equal(*(a.listen(a.speak(digits[0][:3])) for a in (agent, loaded)))
    assert loaded.fingerprint == agent.fingerprint and loaded.history.equals(agent.history)


@pytest.mark.parametrize("network", ["plain", "tied", "partly_frozen", "flat"])
def test_steps_are_those_of_a_plain_loop(digits, network):
    sizes = {"steps": 3, "batch_size": 40, "precision": "float32"}
    settings = settings_at("smoke", channel="ae", network=network, **sizes)
    (trainer,) = prepare_trainers(digits[0], [A], settings, seed=0)
    (agent,) = trainer.agents
    twin = nn.Sequential(*copy.deepcopy([agent.speaker.network, agent.listener.network]))
    run_trainers([trainer])

    images, errors = torch.from_numpy(digits[0][A, None]) / 255, []
    optimiser = torch.optim.Adam(twin.parameters(), lr=1e-3)
    for _ in range(3):
        error = (twin(images).view_as(images) - images).square().mean()
        optimiser.zero_grad()
        (error / images.var(correction=0)).backward()
        optimiser.step()
        errors.append(error.item())
    assert agent.history["loss"].tolist() == pytest.approx(errors, rel=1e-4)
    for found, expected in zip(agent.parameters(), twin.parameters(), strict=True):
        assert (found - expected).abs().mean() < 1e-5 and found.grad is None


def test_agents_learn_together_and_a_handshake_joins_them_to_the_papers(digits):
    images, held_out = digits[0][:800], digits[0][800:900]
    call = {"network": "modern", "optimiser": "muon", "steps": 40, "batch_size": 16}
    agents = isolect.train_together(images, 2, "ae", "smoke", latent_dim=16, **call)
    pairs = isolect.cross_validate(agents, held_out).query("speaker != listener")
    assert (pairs["loss"] < 0.9 * pairs["shuffled_loss"]).all()
    (other,) = isolect.train_isolated(images, [A], "ae", "smoke")
    translate = isolect.handshake(other, agents[0], 8, "ridge")
    assert agents[0].listen(translate(other.speak(held_out))).shape == held_out.shape


@pytest.mark.parametrize("network", ["modern", "paper"])
def test_a_run_under_muon_resumes_to_the_same_bytes(digits, network, tmp_path):
    settings = settings_at("smoke", channel="vae", network=network, optimiser="muon", steps=4)
    file = ResumeFile(tmp_path / "state", "training state")
    whole, resumed = (prepare_trainers(digits[0], [A], settings, seed=0) for _ in range(2))
    run_trainers(whole, on_record=lambda trainer: trainer.step == 2 and trainer.save(file))
    steps = []
    run_trainers(
        resumed, on_start=lambda t: t.resume(file), on_record=lambda t: steps.append(t.step)
    )
    assert steps == [3, 4] and resumed[0].agents[0].fingerprint == whole[0].agents[0].fingerprint
    assert resumed[0].agents[0].history.equals(whole[0].agents[0].history)


def test_a_plain_network_of_ones_own_stacks_and_any_other_trains_alone(digits):
    def sizes(network):
        settings = settings_at("smoke", network=network, agents_at_once=2)
        return [trainer.at_once for trainer in prepare_trainers(digits[0], [A, B], settings, 0)]

    assert sizes("plain") == [2] and sizes("modern") == [1, 1]
    call = {"network": "partly_frozen", "precision": "float32", "validation": digits[0][:9]}
    stacked, alone = (train(digits, [A, B], "ae", agents_at_once=n, **call)[1] for n in (2, 1))
    np.testing.assert_allclose(stacked.history, alone.history, rtol=1e-3)


SHARED = nn.Conv2d(1, 64, 4, 4)


def seeding(shape, settings):
    torch.manual_seed(0)
    return plain(shape, settings)


class Returns(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return self.change(x)


def ending(encoder=nn.Identity(), decoder=nn.Identity()):  # noqa: B008
    def build(shape, settings):
        first, second = plain(shape, settings)
        return nn.Sequential(first, Returns(encoder)), nn.Sequential(second, Returns(decoder))

    return build


@pytest.mark.parametrize(
    ("builder", "channel", "message"),
    [
        (lambda *a: (SHARED, plain(*a)[1]), "ae", "would share speaker.network.weight.*fresh"),
        (seeding, "ae", "same first weights.*common_init"),
        (lambda *a: nn.Sequential(*plain(*a)), "ae", "returned a Sequential.*encoder, decoder"),
        (lambda *a: [m.requires_grad_(False) for m in plain(*a)], "ae", "no weights to train"),
        (lambda *a: [m.double() for m in plain(*a)], "ae", "do not fit.*\n.*float32"),
        (tied, "vae", "ties its encoder to its decoder"),
        (ending(encoder=lambda z: z[:, :5]), "vq4", r"\(2, 5, 7, 7\).*takes M = 64"),
        (ending(encoder=lambda z: z.movedim(1, -1)), "ae", r"\(2, 7, 7, 64\).*takes M = 64"),
        (ending(encoder=lambda z: z.flatten(2)), "ae", r"returns shape \(2, 64, 49\)"),
        (ending(encoder=lambda z: (z, z)), "ae", "one tensor, not a tuple"),
        (ending(encoder=lambda z: z.detach()), "ae", "No gradient reaches the encoder"),
        (ending(decoder=lambda x: x[..., 1:]), "ae", r"\(2, 1, 28, 27\), not \(2, 1, 28, 28\)"),
        ("no_such_module:build", "ae", "cannot be imported"),
    ],
)
def test_a_bad_builder_is_refused_before_training(digits, builder, channel, message):
    isolect.register_network("bad", builder)
    with pytest.raises(IsolectError, match=message):
        train(digits, [A], channel, network="bad", callback=pytest.fail)


def test_names_are_checked():
    with pytest.raises(IsolectError, match="Unknown network 'mien'"):
        settings_at("smoke", network="mien")
    with pytest.raises(IsolectError, match="no built-in network"):
        isolect.register_network("paper", plain)
    with pytest.raises(IsolectError, match="needs a function"):
        isolect.register_network("mine", SHARED)
    assert network_modules("paper") == ["isolect.agents.paper:build"]
    assert network_modules("some.module:build") == ["some.module:build"]


def test_a_checkpoint_has_its_module_imported_only_at_the_users_word(digits, tmp_path, monkeypatch):
    (tmp_path / "lab_networks.py").write_text(
        "from torch import nn\n"
        "def build(shape, s):\n"
        "    return nn.Conv2d(1, s.latent_dim, 4, 4), nn.ConvTranspose2d(s.latent_dim, 1, 4, 4)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    (agent,) = train(digits, [A], network="lab_networks:build")
    isolect.save_agent(agent, path := tmp_path / "agent.safetensors")
    assert isolect.load_agent(path).fingerprint == agent.fingerprint

    monkeypatch.setattr("isolect.agents.networks._registered", {"plain": plain})  # a new process
    monkeypatch.delitem(sys.modules, "lab_networks")
    with pytest.raises(IsolectError, match="a file cannot have code imported"):
        isolect.load_agent(path)
    with pytest.raises(IsolectError, match="do not fit what the builders"):
        isolect.load_agent(path, network="plain")
    assert "lab_networks" not in sys.modules
    assert isolect.load_agent(path, network="lab_networks:build").fingerprint == agent.fingerprint


def test_training_on_a_cpu_loads_neither_the_compiler_nor_code_for_gpus():
    code = """
import sys, numpy, isolect
images = numpy.random.default_rng(0).integers(256, size=(20, 8, 8), dtype="uint8")
for optimiser in ("adam", "muon"):
    isolect.train_isolated(images, [range(20)], "vq4", "smoke", optimiser=optimiser)
print([m for m in ("torch._dynamo", "isolect.accelerators.gpu", "sympy") if m in sys.modules])
"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "[]\n"
    )
