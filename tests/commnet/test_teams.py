"""Mixed teams, the message log and the PettingZoo adapter."""

import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test, parallel_seed_test

import isolect
from isolect.commnet.parallel_env import CommNetEnv
from isolect.commnet.runs import Run, build_network
from isolect.commnet.strangers import mixed_team, score_team
from isolect.commnet.tables import message_log
from isolect.commnet.tasks.junction import BRAKE, GAS
from isolect.commnet.tasks.registry import TASKS


def untrained(task, seed=0, **changes):
    settings = isolect.commnet_settings(task, "smoke", **changes)
    return Run(build_network(settings, seed).eval(), settings, seed, [])


@pytest.mark.parametrize("changes", [{"module": "lstm"}, {"channel": "vq4"}])
def test_a_muted_team_splits_into_its_two_runs(changes):
    nets = [untrained("traffic_easy", seed, **changes).net for seed in (0, 1)]
    owners, alive = torch.tensor([[0, 1, 1, 0, 1]]), torch.ones(1, 5, dtype=torch.bool)
    seen, kin = torch.arange(10).view(1, 5, 2), owners[:, None] == owners[..., None]

    def second_step(neighbours):
        team = mixed_team(nets, owners)
        state = team(seen, alive=alive, neighbours=neighbours).state
        return team(seen, state, alive=alive, neighbours=neighbours).logits

    for index, net in enumerate(nets):
        own = owners[0] == index
        apart = net(seen[:, own], net(seen[:, own]).state).logits
        torch.testing.assert_close(second_step(kin)[:, own], apart)
        assert not torch.allclose(second_step(None)[:, own], apart)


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
