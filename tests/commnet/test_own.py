"""Training on a user's task, and with a user's model."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import isolect
from isolect.commnet import trainer
from isolect.commnet.runs import load_run, save_run, untrained_run
from isolect.commnet.strangers import score_team
from isolect.commnet.tasks.base import make_environment
from isolect.commnet.tasks.own import OwnTask

BRIEF = {"env_steps": 1200, "evaluations": 1, "curve_episodes": 16, "final_episodes": 200}


def train(task, seed=0, build_model=None, checkpoint=None, **changes):
    settings = isolect.commnet_settings(task, **BRIEF | changes)
    return isolect.train_commnet(settings, seed, checkpoint, False, build_model)


def score(*arguments, **changes):
    return train(*arguments, **changes).curve[-1]["score"]


@pytest.mark.parametrize("controller", ["commnet", "tarmac", "ic3net"])
@pytest.mark.parametrize("channel", [None, "vq4"])
def test_a_signalling_game_is_learned_with_the_defaults(own, controller, channel):
    assert score(own.Signal, controller=controller, channel=channel) > 0.85


def test_silent_agents_stay_at_chance(own):
    assert score("own_code:Signal", controller="independent") == pytest.approx(1 / 3, abs=0.1)


@pytest.mark.parametrize("prize", [1e-3, 1e4])
def test_the_size_of_rewards_does_not_matter(own, prize):
    assert score(partial(own.Signal, prize)) > 0.85 * prize


def test_symbols_are_learned_from_the_listeners_gradient(own):
    assert score(own.Signal, 0, own.StraightThrough, controller="discrete", env_steps=4000) > 0.85


def test_agents_come_and_go_and_the_score_counts_those_who_came(own):
    env = make_environment(isolect.commnet_settings(own.Relay), 1)
    env.reset(np.random.default_rng(0))
    flags = []
    for time in range(4):
        flags.append((env.alive[0] + 2 * env.joined[0]).tolist())
        env.step(np.full((1, 3), time))
    assert flags == [[3, 0, 0], [1, 3, 0], [0, 1, 0], [0, 1, 0]]
    assert (env.running, env.scores()) == (False, (2 + 3) / 2)
    assert score(own.Relay, module="lstm", env_steps=4000) > 2.2


def test_unlike_spaces_get_blocks_of_their_own(own):
    settings = isolect.commnet_settings(own.Signal)
    env = make_environment(settings, 1)
    env.reset(np.random.default_rng(0))
    door = np.eye(3)[env.copies[0].door].tolist()
    assert env.features[0].tolist() == [[*door, 0, 0, 0, 0, 1, 0], [0, 0, 0, *[255] * 4, 0, 1]]
    assert env.allowed[0].tolist() == [[True, False, False], [True] * 3]
    net = untrained_run(settings, 0).net
    means = [[1 / 3] * 3 + [0] * 6, [0] * 3 + [255] * 4 + [0] * 2]
    np.testing.assert_allclose(net.observation_mean, means, atol=0.05)
    np.testing.assert_allclose(net.observation_spread[0, :3], (2 / 9) ** 0.5, atol=0.03)


def test_a_module_with_only_commnets_call_learns(own):
    assert score(own.Signal, 0, own.Tiny) > 0.85


@pytest.mark.slow
def test_such_a_module_learns_a_built_in_task(own):
    supervised = {"agents": (2, 2), "training": "supervised", "batch_size": 64}
    assert score("levers", 0, own.Tiny, env_steps=20_000, **supervised) > 0.8


def test_a_changed_forward_is_the_one_that_plays(own):
    run = train("levers", 0, own.Stubborn, env_steps=256)
    assert [point["score"] for point in run.curve] == [0, 0]  # all pull one lever
    assert score_team([run], 50) == 0


def test_a_stopped_run_resumes_to_the_same_bytes(own, tmp_path, monkeypatch):
    go, update = partial(train, own.Relay, 0, own.Tiny, env_steps=400), trainer.Learner.update
    save_run(go(), tmp_path / "straight")

    def stop(learner):
        update(learner)
        if learner.updates == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer.Learner, "update", stop)
        go(tmp_path / "checkpoint")
    with pytest.raises(isolect.IsolectError, match="other settings"):
        train(own.Relay, 0, None, tmp_path / "checkpoint", env_steps=400)
    save_run(go(tmp_path / "checkpoint"), tmp_path / "resumed")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "straight").read_bytes()


def test_a_saved_run_needs_its_functions_and_plays_as_before(own, tmp_path):
    run, path = train(own.Signal, 0, own.Tiny, env_steps=160), tmp_path / "run"
    save_run(run, path)
    for given, message in [
        ({}, "own_code:Signal. Give that as make_env"),
        ({"make_env": own.Signal}, "own_code:Tiny. Give that as build_model"),
        ({"make_env": own.Relay, "build_model": own.Tiny}, "do not fit"),
    ]:
        with pytest.raises(isolect.IsolectError, match=message):
            load_run(path, **given)
    assert score_team([load_run(path, own.Signal, own.Tiny)], 64) == score_team([run], 64)


def test_strangers_on_a_users_task_are_mended_by_the_handshake(own):
    runs = [train(own.Signal, seed) for seed in (0, 1)]
    assert score_team(runs, 300) < 0.85
    assert score_team(runs, 300, translation="handshake") > 0.9


def test_an_mpe2_task_trains_and_its_other_forms_are_refused():
    game = pytest.importorskip("mpe2.simple_speaker_listener_v4")
    few = {"env_steps": 20, "batch_size": 4, "curve_episodes": 4, "final_episodes": 4}
    run = train(game.parallel_env, horizon=5, **few)
    assert run.net.encoder.shape == (3 + 11 + 2, 64)
    assert [point["env_steps"] for point in run.curve] == [0, 20]
    with pytest.raises(isolect.IsolectError, match="aec_to_parallel"):
        train(game.env)
    with pytest.raises(isolect.IsolectError, match="Discrete actions"):
        train(partial(game.parallel_env, continuous_actions=True))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observation_space": lambda *_: spaces.Text(5)}, "Use Box, Discrete"),
        ({"observation_space": lambda *_: spaces.Sequence(spaces.Discrete(2))}, "Use Box"),
        ({"action_space": lambda *_: spaces.MultiDiscrete([2, 2])}, "Discrete actions"),
        ({"observation_space": lambda *_: spaces.Box(0, 9, (5,))}, "fits its space"),
        ({"step": lambda *_: ({}, {}, {}, {}, {})}, "Cannot read"),
        ({"step": lambda env, _: (env.reset(0)[0], {}, {}, {}, {})}, "set horizon"),
        ({"step": lambda env, _: (env.reset(0)[0], {"scout": np.nan}, {}, {}, {})}, "finite"),
        ({"possible_agents": []}, "possible_agents"),
    ],
)
def test_a_bad_environment_names_its_cure(own, changes, message):
    with pytest.raises(isolect.IsolectError, match=message):
        train(type("Bad", (own.Signal,), changes))


def test_bad_functions_name_their_cure(own):
    one = own.Signal()
    for task, build_model, message in [
        (one, None, "not a function"),
        (lambda: one, None, "one environment twice"),
        ("own_code:Missing", None, "Cannot load"),
        ("levers", lambda *_, **__: None, "Return a torch module"),
        ("levers", lambda inputs, _, **rest: own.Tiny(inputs, 2, **rest), r"agents, 5\)"),
    ]:
        with pytest.raises(isolect.IsolectError, match=message):
            train(task, 0, build_model)


def test_copies_are_closed(own):
    closed = []
    task = type("Closing", (own.Signal,), {"close": lambda env: closed.append(env)})
    OwnTask(isolect.commnet_settings(task), 3)
    assert len(closed) == 3
