"""Mixed teams, the message log and the PettingZoo adapter."""

import copy

import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test, parallel_seed_test

import isolect
from isolect.commnet.parallel_env import CommNetEnv
from isolect.commnet.runs import untrained_run
from isolect.commnet.strangers import mixed_step, score_team
from isolect.commnet.tables import message_log
from isolect.commnet.tasks.base import make_environment
from isolect.commnet.tasks.junction import BRAKE, GAS
from isolect.commnet.tasks.registry import TASKS


def untrained(task, seed=0, build_model=None, **changes):
    return untrained_run(isolect.commnet_settings(task, "smoke", **changes), seed, build_model)


class Scaled(isolect.CommNet):
    def __init__(self, *sizes, **settings):
        super().__init__(*sizes, **settings)
        self.gain = torch.nn.Parameter(torch.randn(()))

    def forward(self, *arguments, **masks):
        out = super().forward(*arguments, **masks)
        return out._replace(logits=self.gain * out.logits)


@pytest.mark.parametrize(
    "changes",
    [{"module": "lstm"}, {"channel": "vq4"}, {"controller": "tarmac"}, {"build_model": Scaled}],
)
def test_a_muted_team_splits_into_its_two_runs(changes):
    runs = [untrained("combat", seed, **{"module": "mlp"} | changes) for seed in (0, 1)]
    env, owners = make_environment(runs[0].settings, 1), torch.tensor([[0, 1, 1, 0, 1]])
    env.reset(np.random.default_rng(0))
    env.joined[:] = False

    def second_step(hearing):
        env.hearing = hearing
        states = [out.state for out in mixed_step(runs, env, [None, None], owners)[0]]
        return [out.logits for out in mixed_step(runs, env, states, owners)[0]]

    kin = (owners[:, None] == owners[..., None]).numpy()
    for index, run in enumerate(runs):
        own = owners[0] == index
        seen = torch.tensor(env.features)[:, own]
        apart = run.net(seen, run.net(seen).state).logits
        torch.testing.assert_close(second_step(kin)[index][:, own], apart)
        assert not torch.allclose(second_step(None)[index][:, own], apart)


def test_a_listener_hears_the_strangers_own_message():
    runs = [untrained("levers", seed, agents=(2, 2), rounds=1) for seed in (0, 1)]
    env = make_environment(runs[0].settings, 1)
    env.reset(np.random.default_rng(0))
    outputs, _ = mixed_step(runs, env, [None, None], torch.tensor([[0, 1]]))
    theirs = runs[1].net(torch.tensor(env.features)).messages[0]
    torch.testing.assert_close(outputs[0].state.heard[:, 0], theirs[:, 1])


@pytest.fixture(scope="module")
def host():
    changes = {"env_steps": 30_000, "evaluations": 1, "final_episodes": 10, "batch_size": 64}
    settings = isolect.commnet_settings("levers", training="supervised", agents=(2, 2), **changes)
    return isolect.train_commnet(settings, progress=False)


def test_the_handshake_undoes_a_difference_of_language(host):
    """The twin's hidden units are the host's in another order: the same habits, other words."""
    twin, order = copy.deepcopy(host), torch.arange(48).roll(5)
    net = twin.net.requires_grad_(False)
    net.encoder[:], net.bias[:], net.decoder[:] = (
        net.encoder[:, order],
        net.bias[:, order],
        net.decoder[order],
    )
    net.mix[:] = net.mix[:, torch.cat([order, 48 + order])][..., order]
    familiar = score_team([host], 2000)
    assert familiar > 0.9 and score_team([host, twin], 2000) < 0.85
    assert score_team([host, twin], 2000, translation="ideal") == pytest.approx(familiar, abs=1e-3)
    assert score_team([host, twin], 2000, translation="handshake") == pytest.approx(
        familiar, abs=0.01
    )


@pytest.mark.parametrize("translation", ["handshake", "ideal"])
def test_no_translation_undoes_a_difference_of_habit(host, translation):
    """The twin speaks as the host does, but takes the other lever. Half of all pairs are mixed."""
    twin = copy.deepcopy(host)
    for weights in (twin.net.decoder.data, twin.net.decoder_bias.data):
        weights[..., :2] = weights[..., :2].flip(-1)
    assert score_team([host, twin], 2000, translation=translation) == pytest.approx(0.5, abs=0.04)


def test_a_model_that_hides_its_messages_is_not_mixed_silently(own):
    runs = [untrained("levers", seed, own.Tiny) for seed in (0, 1)]
    assert 0.4 < score_team(runs, 200, translation="ideal") < 0.8
    with pytest.raises(isolect.IsolectError, match="never calls speak"):
        score_team(runs, 200)
    with pytest.raises(isolect.IsolectError, match="use handshake or ideal"):
        score_team(runs, 200, translation="perfect")


def test_slots_are_shared_evenly_between_the_runs():
    runs = [untrained("levers", init_std=0.0) for _ in range(2)]
    for lever, run in enumerate(runs):
        run.net.decoder_bias.data[lever] = 50
    assert score_team(runs[:1], 100) == 0
    # Two levers are pulled, unless all five agents come from one run.
    assert score_team(runs, 2000) == pytest.approx(0.25 * (1 - 2 / 32), abs=0.005)


def test_runs_of_different_kinds_make_no_team():
    with pytest.raises(isolect.IsolectError, match="nothing but their seed"):
        score_team([untrained("levers"), untrained("combat")], 1)


@pytest.mark.parametrize("changes", [{"module": "mlp"}, {"module": "lstm", "reset_on_join": False}])
def test_the_log_gives_each_car_its_own_message(changes):
    run = untrained("traffic_easy", **changes)
    for parameter in run.net.parameters():
        parameter.data.zero_()
    run.net.encoder.data[1 + 6] = 1  # the seventh road cell is the crossing
    run.net.mix.data[-1, 50:, :50] = 1  # in an LSTM only the write gate, which creates no content
    if run.net.recurrent:
        run.net.bias.data[0, 50:100] = -50  # forget everything
    log = message_log(run, 20)
    crossing = (log.row == 3) & (log.column == 3)
    assert crossing.any()
    assert np.ptp(log.norm[~crossing]) < 1e-3  # only the crossing speaks
    assert log.norm[crossing].min() > 2 * log.norm[~crossing].max()
    np.testing.assert_allclose(log.pc1.abs(), log.norm, rtol=1e-4, atol=1e-3)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("task", TASKS)
def test_the_adapter_passes_pettingzoos_own_tests(task):
    parallel_api_test(CommNetEnv(task), num_cycles=100)
    parallel_seed_test(lambda: CommNetEnv(task))


def test_the_adapter_plays_the_same_junction():
    env = CommNetEnv("traffic_easy", arrival=(1, 1), agents=(2, 2))
    observations, infos = env.reset(seed=0)
    assert not any(seen.any() for seen in observations.values())
    observations, *_, infos = env.step({})
    assert [seen.sum() for seen in observations.values()] == [4, 4]
    assert all(info["joined"] for info in infos.values())
    with pytest.raises(isolect.IsolectError, match="from 0 to 1"):
        env.step(dict.fromkeys(env.agents, 2))
    rewards = [env.step(dict.fromkeys(env.agents, GAS))[1]["agent_0"] for _ in range(3)]
    assert rewards == pytest.approx([-0.01, -0.02, -5.03])
    while env.agents:
        *_, truncations, infos = env.step(dict.fromkeys(env.agents, BRAKE))
    assert (env.time, truncations["agent_0"], infos["agent_0"]["score"]) == (20, True, 1)
