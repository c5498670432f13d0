"""What only a real GPU can show. These skip without one."""

import numpy as np
import pytest
import torch
from torch import nn

import isolect
from isolect import IsolectError
from isolect.accelerators.gpu import graphs
from isolect.training.loop import run_trainers
from isolect.training.preparation import prepare_trainers
from isolect.training.resuming import ResumeFile
from isolect.training.settings import settings_at

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SETS = [range(first, first + 100) for first in range(0, 900, 20)]  # more than train at once


class Gated(nn.Module):
    capturable = True

    def __init__(self, latent_dim):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, latent_dim, 4, 4), nn.BatchNorm2d(latent_dim))

    def forward(self, images):
        values = nn.functional.dropout(self.layers(images), 0.3, self.training)
        return values * values.sigmoid()


class Unpromised(Gated): ...


class Peeking(Gated):
    capturable = True

    def forward(self, images):
        return super().forward(images / images.max().item())


class Replacing(isolect.Channel):
    capturable = True

    def __init__(self, settings):
        super().__init__(settings.latent_dim)
        self.register_buffer("centre", torch.zeros(self.dim))

    def forward(self, latents):
        if self.training:
            self.centre = (self.centre + latents.detach().mean(dim=(0, 1, 2))) / 2
        return isolect.Transmission(latents - self.centre, None, latents.new_zeros(()))


isolect.register_channel("replacing", Replacing)
for kind in (Gated, Unpromised, Peeking):
    isolect.register_network(
        kind.__name__, lambda _, s, k=kind: (k(s.latent_dim), nn.ConvTranspose2d(64, 1, 4, 4))
    )


@pytest.fixture
def replays(monkeypatch):
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: calls.append(replay(g)))
    return calls


def prints(digits, channel, **changes):
    call = {"device": "cuda", "validation": digits[0][:9], **changes}
    agents = isolect.train_isolated(digits[0], SETS[:3], channel, "smoke", **call)
    return [(agent.fingerprint, agent.history.to_dict()) for agent in agents]


@pytest.mark.parametrize(
    ("channel", "changes"),
    [
        *((name, {}) for name in ("ae", "vae", "vq1", "rvq2", "fsq4", "rayleigh10", "gumbel2")),
        ("hybrid_vae_vq2", {"optimiser": "muon"}),
        ("vq32", {"recipe": "reference"}),
        ("vq4", {"precision": "float32"}),
        ("vae", {"network": "Gated"}),
    ],
)
def test_graphs_side_by_side_give_the_bytes_of_ordinary_steps_in_turn(
    digits, channel, changes, replays, monkeypatch
):
    found = prints(digits, channel, **changes)
    assert len(replays) == 3 * 11
    monkeypatch.setattr(graphs, "is_capturable", lambda _: False)
    assert prints(digits, channel, agents_at_once=1, **changes) == found
    assert len(replays) == 3 * 11


@pytest.mark.parametrize(
    ("channel", "network"), [("ae", "Unpromised"), ("ae", "Peeking"), ("replacing", "paper")]
)
def test_code_that_a_graph_would_skip_is_run_at_every_step(digits, channel, network, replays):
    (_, history), *_ = prints(digits, channel, network=network)
    assert not replays and history["loss"][11] < history["loss"][0]


def test_a_callbacks_change_takes_effect(digits):
    frozen = {}

    def freeze(agent, record):
        agent.speaker.requires_grad_(False)
        frozen.setdefault(agent, next(agent.speaker.parameters()).cpu())

    call = {"steps": 80, "device": "cuda", "callback": freeze}
    for agent in isolect.train_isolated(digits[0], SETS[:2], "ae", "smoke", **call):
        assert torch.equal(next(agent.speaker.parameters()), frozen[agent])


def test_a_resumed_run_ends_in_the_same_bytes(digits, tmp_path):
    settings = settings_at("smoke", channel="hybrid_vae_vq2", optimiser="muon")
    whole, resumed = (
        prepare_trainers(digits[0], SETS[:1], settings, 0, device="cuda") for _ in "ab"
    )
    file = ResumeFile(tmp_path / "state.safetensors", "training state")
    run_trainers(whole, on_record=lambda trainer: trainer.step == 5 and trainer.save(file))
    run_trainers(resumed, on_start=lambda trainer: trainer.resume(file))
    assert resumed[0].agents[0].fingerprint == whole[0].agents[0].fingerprint


@pytest.fixture
def limit_memory():
    def limit(gigabytes):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, gigabytes * 2**30 / total))

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.slow
@pytest.mark.parametrize("compile", [False, True])
def test_paper_scale_fits_eight_gigabytes_and_repeats(digits, limit_memory, compile):
    limit_memory(7)  # the driver takes up to one more
    call = {"channel": "vq32", "scale": "paper", "steps": 8, "device": "cuda", "compile": compile}
    many, few = (isolect.train_isolated(digits[0], sets, **call) for sets in (SETS, SETS[-2:]))
    assert [agent.fingerprint for agent in many[-2:]] == [agent.fingerprint for agent in few]


def test_running_out_of_memory_names_the_settings(digits, limit_memory):
    limit_memory(torch.cuda.memory_reserved() / 2**30 + 0.5)
    with pytest.raises(IsolectError, match=r"Lower batch_size.*set agents_at_once to 1"):
        isolect.train_isolated(
            digits[0], SETS, "ae", "paper", steps=3, device="cuda", compile=False
        )


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["ae", "vq1", "vq32"])
def test_losses_agree_with_float32_on_the_cpu_within_the_spread_over_seeds(digits, channel):
    def losses(**changes):
        for seed in range(5):
            agents = isolect.train_isolated(digits[0], SETS[:1], channel, seed=seed, **changes)
            yield isolect.cross_validate(agents, digits[0][900:])["loss"].item()

    exact = list(losses(device="cpu", precision="float32"))
    assert abs(np.mean(list(losses(device="cuda", compile=True))) - np.mean(exact)) < np.ptp(exact)
