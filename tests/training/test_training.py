import copy
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

import isolect
from isolect import IsolectError
from isolect.training.loop import run_trainers
from isolect.training.preparation import prepare_trainers
from isolect.training.settings import settings_at
from isolect.training.trainer import draw_pairings

A, B, C = np.arange(0, 40), np.arange(40, 80), np.arange(80, 120)


def train(digits, sets, channel="vq4", **changes):
    return isolect.train_isolated(digits[0], sets, channel, "smoke", **{"steps": 7, **changes})


def same(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def likeness(first, second):
    return np.corrcoef(
        parameters_to_vector(first.listener.parameters()).detach(),
        parameters_to_vector(second.listener.parameters()).detach(),
    )[0, 1]


class Jittery(isolect.Channel):
    """Has weights, and draws from torch's global generator."""

    def __init__(self, settings):
        super().__init__(settings.latent_dim)
        self.mix = nn.Linear(self.dim, self.dim)

    def forward(self, latents):
        noise = 0.1 * torch.randn_like(latents) if self.training else 0
        return isolect.Transmission(self.mix(latents) + noise, None, latents.new_zeros(()))


isolect.register_channel("jittery", Jittery)


@pytest.mark.parametrize("channel", ["ae", "vq32", "vae", "jittery"])
def test_an_agent_is_unchanged_by_who_trains_beside_it(digits, channel):
    (alone,) = train(digits, [B], channel)
    assert same(alone, train(digits, [A, B], channel)[1])
    assert same(alone, train(digits, [B, C, A], channel)[0])
    assert not same(alone, train(digits, [B], channel, seed=1)[0])


def test_an_agent_is_unchanged_by_samples_that_are_not_its_own(digits):
    others_blanked = digits[0].copy()
    others_blanked[40:] = 0
    assert same(train(digits, [A])[0], train((others_blanked,), [A])[0])


def test_agents_start_from_different_weights_unless_asked(digits):
    assert abs(likeness(*train(digits, [A, B], steps=1))) < 0.05
    assert abs(likeness(*train(digits, [A, A], steps=1))) < 0.05
    assert abs(likeness(*train(digits, [A], steps=1), *train(digits, [B], steps=1))) < 0.05
    assert likeness(*train(digits, [A, B], steps=1, common_init=True)) > 0.99


def starts(digits, sets, seed=0, starts_by_place=False, **changes):
    settings = settings_at("smoke", channel="vq4", **changes)
    trainers = prepare_trainers(digits[0], sets, settings, seed, starts_by_place=starts_by_place)
    return [trainer.agents[0] for trainer in trainers]


def share_equal(*modules):
    values = [torch.cat([p.flatten() for p in m.parameters()] or [m.codebook]) for m in modules]
    return (torch.stack(values) == values[0]).all(dim=0).float().mean().item()


@pytest.mark.parametrize(
    ("changes", "networks", "codebook"),
    [
        ({"common_share": 0}, 0, 0),
        ({"common_share": 0.25}, 0.25, 0.25),
        ({"common_part": "networks"}, 1, 0),
        ({"common_part": "channel"}, 0, 1),
        ({"common_part": "networks", "common_share": 0.5}, 0.5, 0),
    ],
)
def test_all_agents_share_the_same_part_of_their_start(digits, changes, networks, codebook):
    agents = starts(digits, [A, B, C], common_init=True, **changes)
    for part, wanted in {"speaker": networks, "listener": networks, "channel": codebook}.items():
        found = share_equal(*(getattr(agent, part) for agent in agents))
        assert found == pytest.approx(wanted, abs=0.02)


def test_a_share_of_no_common_start_is_refused():
    with pytest.raises(IsolectError, match="Set common_init to true"):
        settings_at("smoke", common_share=0.5)


def test_in_the_workflow_a_start_follows_from_the_seed_and_the_place_alone(digits):
    first, second = starts(digits, [A, B], starts_by_place=True)
    assert share_equal(first, starts(digits, [C], starts_by_place=True)[0]) == 1
    assert share_equal(first, second) < 0.001
    assert share_equal(first, starts(digits, [A], seed=1, starts_by_place=True)[0]) < 0.001


@pytest.mark.parametrize("channel", ["vq4", "jittery"])
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_threads_change_nothing_and_global_state_is_left_alone(digits, channel, precision):
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            state = torch.get_rng_state()
            results.append(train(digits, [A, B], channel, precision=precision))
            assert torch.get_num_threads() == count
            assert torch.equal(torch.get_rng_state(), state)
            assert (torch.tensor(1e-39) * 2).item() > 0  # denormals are not being flushed
    finally:
        torch.set_num_threads(threads)
    assert all(map(same, *results, strict=True))


def test_steps_are_adam_on_the_error_over_the_variance(digits):
    settings = settings_at("smoke", channel="ae", steps=3, batch_size=40, precision="float32")
    trainers = prepare_trainers(digits[0], [A], settings, seed=0, device="cpu")
    twin = copy.deepcopy(trainers[0].agents[0])
    run_trainers(trainers)

    images, errors = torch.from_numpy(digits[0][A, ..., None]) / 255, []
    optimizer = torch.optim.Adam(twin.parameters(), lr=1e-3)
    for _ in range(3):
        error = (twin.decode(twin.encode(images)) - images).square().mean()
        optimizer.zero_grad()
        (error / images.var(correction=0)).backward()
        optimizer.step()
        errors.append(error.item())
    assert trainers[0].traces[0]["loss"].tolist() == pytest.approx(errors, rel=1e-4)
    assert (
        parameters_to_vector(trainers[0].agents[0].listener.parameters())
        - parameters_to_vector(twin.listener.parameters())
    ).abs().mean() < 1e-6


@pytest.mark.parametrize("channel", ["ae", "vq1"])  # the manual trains vq32
def test_laptop_agents_learn_to_understand_themselves(digits, channel):
    agents = isolect.train_isolated(digits[0], [range(800)], channel)
    assert isolect.cross_validate(agents, digits[0][800:])["loss"].item() < 0.025


def test_agents_that_train_together_understand_each_other(digits):
    agents = isolect.train_together(digits[0][:800], 3, "ae")
    strangers = isolect.cross_validate(agents, digits[0][800:]).query("speaker != listener")
    assert (strangers["loss"] < 0.5 * strangers["blind_loss"]).all()


def test_cross_training_draws_every_pair_of_strangers_and_either_codebook():
    drawn = Counter(map(tuple, draw_pairings(3, 12_000, np.random.default_rng(0)).tolist()))
    allowed = {(i, c, k) for i in range(3) for k in range(3) if i != k for c in (i, k)}
    assert set(drawn) == allowed
    assert all(850 < count < 1150 for count in drawn.values())


@pytest.mark.parametrize(
    ("sets", "changes", "message"),
    [
        ([A], {"stpes": 3}, "Unknown setting stpes"),
        ([A], {"steps": 0}, "steps=0"),
        ([A], {"agents_at_once": 0}, "agents_at_once=0"),
        ([A], {"compile": "maybe"}, "compile='maybe'"),
        ([A], {"device": "cuda:99"}, "device='cuda:99' cannot be used"),
        ([A], {"device": "gpu"}, 'Pass "cpu"'),
        ([A], {"channel": "vq5"}, "does not split into 5"),
        ([A], {"learning_rate": 1e30}, "no longer finite.*Lower learning_rate"),
        ([A, []], {}, "non-empty array"),
        (A, {}, "Pass a list of them"),
        ([[5000]], {}, "there are 1000 samples"),
        ([], {}, "0 agents"),
    ],
)
def test_bad_calls_name_their_cause(digits, sets, changes, message):
    with pytest.raises(IsolectError, match=message):
        train(digits, sets, **changes)
