import numpy as np
import pytest
import torch

import isolect
from isolect.commnet import trainer
from isolect.commnet.runs import load_run, save_run, untrained_run
from isolect.commnet.tables import curve_table
from isolect.commnet.trainer import Learner, returns_to_go


def tiny(task="traffic_easy", **changes):
    return isolect.commnet_settings(task, "smoke", **changes)


def train(settings, seed=0, checkpoint=None):
    return isolect.train_commnet(settings, seed, checkpoint, progress=False)


def two_slots(**options):
    """Slot 0 holds one car for two steps and then another; slot 1's car leaves after one step."""
    rewards = np.array([[1, 8], [2, 0], [4, 0]], "f4")[:, None]
    alive = np.array([[1, 1], [1, 0], [1, 0]], bool)[:, None]
    joined = np.array([[1, 1], [0, 0], [1, 0]], bool)[:, None]
    return returns_to_go(rewards, alive, joined, np.full_like(rewards, 10), **options)[alive]


def test_an_own_return_ends_when_its_car_leaves():
    assert two_slots(own=True).tolist() == [3, 8, 2, 4]


def test_a_team_return_averages_all_slots_to_the_end():
    assert two_slots(own=False).tolist() == [7.5, 7.5, 3, 2]


def test_a_trace_below_one_leans_on_the_next_baseline():
    expected = [1 + 0.5 * (0.25 * 10 + 0.75 * 2), 8, 2, 4]
    assert two_slots(own=True, discount=0.5, trace=0.75).tolist() == expected


@pytest.mark.parametrize(
    "changes", [{"channel": "vq4"}, {"controller": "discrete", "optimiser": "rmsprop"}]
)
def test_a_stopped_run_resumes_to_the_same_bytes(changes, tmp_path, monkeypatch):
    settings, update, updates = tiny(**changes), Learner.update, []
    save_run(train(settings), tmp_path / "straight")

    def stop_once(learner):
        updates.append(learner.updates)
        if len(updates) == 4:
            raise KeyboardInterrupt
        update(learner)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Learner, "update", stop_once)
    with pytest.raises(KeyboardInterrupt):
        train(settings, checkpoint=tmp_path / "checkpoint")
    save_run(train(settings, checkpoint=tmp_path / "checkpoint"), tmp_path / "resumed")
    assert updates == [0, 1, 2, 3, 3]
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "straight").read_bytes()


def test_another_runs_checkpoint_is_refused_and_kept(tmp_path):
    train(tiny("levers"), checkpoint=tmp_path / "checkpoint")
    before = (tmp_path / "checkpoint").read_bytes()
    with pytest.raises(isolect.IsolectError, match="another seed"):
        train(tiny("levers"), seed=1, checkpoint=tmp_path / "checkpoint")
    assert (tmp_path / "checkpoint").read_bytes() == before


def test_only_the_seed_decides_the_weights():
    before = torch.get_rng_state()
    first = train(tiny(channel="vq4"))
    assert torch.equal(torch.get_rng_state(), before)
    watched = train(tiny(channel="vq4", evaluations=4))
    assert torch.equal(first.net.encoder, watched.net.encoder)
    assert not torch.equal(first.net.encoder, train(tiny(channel="vq4"), seed=1).net.encoder)


def test_a_saved_run_gives_a_tidy_curve(tmp_path):
    run = train(tiny(reach=2, final_episodes=7))
    save_run(run, tmp_path / "run")
    loaded = load_run(tmp_path / "run")
    table = curve_table(loaded)
    assert loaded.settings == run.settings
    assert torch.equal(loaded.net.mix, run.net.mix)
    assert table.env_steps.tolist() == [0, 320, 640]
    assert table[table.final].episodes.tolist() == [7]
    assert set(table.controller) == {"commnet_local"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("controller", "training", "steps", "low", "high"),
    [
        ("commnet", "supervised", 60_000, 0.8, 1),
        ("independent", "supervised", 60_000, 0.55, 0.62),
    ],
)
def test_levers_are_learned_only_by_talking(controller, training, steps, low, high):
    changes = {"env_steps": steps, "evaluations": 1, "final_episodes": 2000, "batch_size": 64}
    run = train(
        isolect.commnet_settings("levers", controller=controller, training=training, **changes)
    )
    assert low < run.curve[-1]["score"] < high


def test_reinforcement_teaches_two_agents_to_split_two_levers():
    changes = {"env_steps": 60_000, "evaluations": 1, "final_episodes": 2000, "agents": (2, 2)}
    assert train(isolect.commnet_settings("levers", **changes)).curve[-1]["score"] > 0.8


def learned(task, env_steps, build_model=None, **changes):
    brief = {
        "env_steps": env_steps,
        "evaluations": 1,
        "curve_episodes": 250,
        "final_episodes": 1000,
    }
    settings = isolect.commnet_settings(task, **brief | changes)
    return isolect.train_commnet(settings, progress=False, build_model=build_model).curve


@pytest.mark.slow
def test_cars_learn_to_yield_and_still_get_through():
    final = learned("traffic_easy", 400_000, vision=1)[-1]
    assert final["score"] < 0.4  # never braking fails 0.76 of episodes, and lets 7.8 cars through
    assert final["cars_through"] > 6


@pytest.mark.slow
def test_fighters_learn_to_hit():
    """Wins take millions of steps. Before them, the return is a tenth of the hits."""
    before, after = learned("combat", 300_000)
    assert before["team_return"] < 0.08 and after["team_return"] > 0.16


def test_training_keeps_the_callers_autocast_out():
    with torch.autocast("cpu"):
        inside = train(tiny(channel="vq4", module="gru"))
    assert torch.equal(inside.net.mix, train(tiny(channel="vq4", module="gru")).net.mix)


def test_standardising_removes_what_past_rewards_explain_and_keeps_the_rest():
    rng, alive = np.random.default_rng(0), np.ones((6, 500, 2), bool)
    rewards, luck = rng.normal(size=(2, *alive.shape)).astype("f4")
    gaps = 40 + 0.1 * luck + rewards  # a step's own reward depends on its action
    wanted = (gaps - 40) / gaps.std()
    gaps[1:] += 30 * rewards[:-1]
    np.testing.assert_allclose(trainer.standardised(gaps, rewards, alive), wanted, atol=0.3)


@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        ("traffic_medium", {"arrival": (0.2, 0.05)}, "no lower than the start"),
        ("traffic_medium", {"arrival": (0.2, 1.5)}, "less than or equal to 1"),
        ("traffic_medium", {"arrival": 0.2}, "arrival=0.2: use a valid tuple"),
        ("traffic_easy", {"agents": (0, 0)}, "agents=0"),
        ("traffic_easy", {"agents": (2.5, 3)}, "valid integer"),
        ("traffic_easy", {"learning_rate": float("nan")}, "finite number"),
        ("traffic_easy", {"training": "supervised"}, "no labels"),
        ("traffic_easy", {"controller": "independent", "channel": "vq1"}, "no use for channel"),
        ("traffic_easy", {"channel": "vq3"}, "3 equal tokens"),
        ("traffic_easy", {"steps": 5}, "env_steps"),
        ("levers", {"agents": (1, 1)}, r"\(2, 2\) or more"),
        ("levers", {"module": "lstm"}, "module='mlp'"),
        ("combat", {"pay_hits": False}, "Only the team"),
        ("chess", {}, "Use one of levers"),
        ("levers", {"vision": 1}, "no use for vision"),
        ("levers", {"reach": 0}, "no use for reach"),
        ("combat", {"agents": (2, 3)}, r"as \(n, n\)"),
        ("traffic_easy", {"arrival": (0, 0.1)}, "0.01"),
        ("traffic_easy", {"hidden": True}, "hidden=True"),
    ],
)
def test_impossible_settings_name_their_cure(task, changes, message):
    with pytest.raises(isolect.IsolectError, match=message):
        train(tiny(task, **changes))


@pytest.mark.parametrize("controller", ["commnet", "tarmac", "ic3net"])
@pytest.mark.parametrize(
    ("channel", "bits"), [("fsq3", 9), ("rvq2", 8), ("gumbel2", 8), ("awgn10", None)]
)
def test_any_channel_trains_and_states_its_rate(controller, channel, bits):
    settings = tiny(controller=controller, channel=channel, env_steps=160, evaluations=1)
    run = train(settings)
    assert not torch.equal(run.net.voice.weight, untrained_run(settings, 0).net.voice.weight)
    row = curve_table(run).iloc[0]
    if bits:
        assert row.bits == bits + (controller == "ic3net")
    else:
        assert np.isnan(row.bits) and row.snr_db == 10
        assert row.channel_uses == (16 if controller == "tarmac" else 8)


def test_levers_has_the_released_codes_budget():
    settings = isolect.commnet_settings("levers", "paper")
    assert (settings.env_steps // settings.batch_size, settings.batch_size) == (100_000, 512)
