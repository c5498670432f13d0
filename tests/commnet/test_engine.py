"""The hand-written passes against the autograd of the public module."""

import copy
import inspect

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import isolect
from isolect.accelerators.commnet import engine, operators
from isolect.accelerators.commnet.products import multiply
from isolect.commnet import model
from isolect.commnet.rollout import Rollout
from isolect.commnet.runs import isolated, stream, untrained_run
from isolect.commnet.settings import RunSettings
from isolect.commnet.trainer import Learner, returns_to_go

CASES = [
    {"module": "lstm", "reset_on_join": True, "returns": "own", "trace": 0.8, "discount": 0.9},
    {"module": "lstm"},
    {"module": "lstm", "controller": "independent", "reset_on_join": True},
    {"module": "gru", "reset_on_join": True},
    {"module": "gru", "controller": "discrete"},
    {"module": "rnn", "reach": 3},
    {"module": "rnn", "controller": "fully_connected", "reset_on_join": True},
    {"module": "mlp"},
    {"module": "mlp", "skip": False, "share_weights": True, "rounds": 3, "activation": "relu"},
    {"module": "mlp", "controller": "discrete", "task": "traffic_easy"},
    {"module": "mlp", "channel": "vq2", "task": "traffic_easy"},
    {"module": "lstm", "channel": "vae", "reset_on_join": True},
    {"module": "lstm", "task": "combat", "reset_on_join": True},
    {"module": "rnn", "task": "combat"},
    {"module": "mlp", "controller": "tarmac", "channel": "vq2", "task": "traffic_easy"},
    {"module": "gru", "controller": "tarmac", "rounds": 1, "reach": 3},
    {"module": "lstm", "controller": "ic3net", "reset_on_join": True},
    {"task": "levers"},
    {"task": "levers", "training": "supervised"},
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_both_rollouts_give_the_gradients_of_the_plain_loss(case):
    episodes, bonus = 3, 0.1
    run = RunSettings(**{"task": "traffic_medium", "hidden": 19, "batch_size": episodes, **case})
    fast, plain = (Learner(untrained_run(run, 0, build)) for build in (None, isolect.CommNet))
    assert (type(fast.rollout), type(plain.rollout)) == (engine.Engine, Rollout)
    net, rollout = fast.net, fast.rollout
    reference = copy.deepcopy(net).train()
    env, seen = rollout.env, []
    step = env.step
    env.step = lambda actions: (
        seen.append((env.features.copy(), env.neighbours(run.reach or 0))),
        step(actions),
    )
    with isolated():
        with torch.no_grad():  # leaves stale rows in the buffers
            net.eval()
            rollout.play(stream(1))
        seen.clear()
        net.train()
        rollout.play(stream(2))
        fast.differentiate(bonus)
        plain.net.train()
        plain.rollout.play(stream(2))
        plain.differentiate(bonus)
        live = rollout.alive
        assert np.array_equal(plain.rollout.actions[live], rollout.actions[live])

        records = (rollout.rewards, rollout.alive, rollout.joined, rollout.baselines)
        own = run.returns == "own"
        returns = returns_to_go(*records, own=own, discount=run.discount, trace=run.trace)
        stream(2)
        state, loss = None, 0
        for time, (features, near) in enumerate(seen):
            alive = torch.tensor(rollout.alive[time])
            out = reference(
                torch.tensor(features),
                state,
                alive=alive,
                joined=torch.tensor(rollout.joined[time]) if run.reset_on_join else None,
                neighbours=torch.tensor(near) if run.reach else None,
            )
            state, policy = out.state, torch.distributions.Categorical(logits=out.logits)
            log_prob = policy.log_prob(torch.tensor(rollout.actions[time])) + out.symbol_log_prob
            gap = torch.tensor(returns[time]) - out.baseline
            cost = -log_prob * gap.detach() + 0.03 * gap**2 - bonus * policy.entropy()
            cost = -log_prob if run.training == "supervised" else cost
            loss = loss + (cost[alive].sum() + out.channel_loss) / episodes
    loss.backward()

    for (name, ours), theirs in zip(net.named_parameters(), reference.parameters(), strict=True):
        size = float(theirs.grad.abs().max())
        assert size > 0, name
        for found in (ours.grad, plain.net.get_parameter(name).grad):
            torch.testing.assert_close(found, theirs.grad, atol=1e-4 * size, rtol=0, msg=name)


def test_the_engine_was_checked_against_this_very_model():
    """After a change to model.py, renew CHECKSUM and make the test above pass."""
    assert engine.model_checksum() == engine.CHECKSUM


def rollout_type(**changes):
    return type(
        Learner(untrained_run(isolect.commnet_settings("combat", "smoke", **changes), 0)).rollout
    )


@pytest.mark.parametrize(
    ("owner", "name"), [(model.CommNet, "forward"), (model.CommNet, "update"), (model, "audible")]
)
def test_the_engine_gives_way_to_a_patched_model(owner, name, monkeypatch):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *values, **masks: original(*values, **masks))
    assert rollout_type() is Rollout


@pytest.mark.parametrize(
    ("old", "new", "chosen"),
    [("return hidden @", "return 2 * hidden @", Rollout), ("(Eq. 2)", "", engine.Engine)],
)
def test_the_engine_gives_way_to_edited_code_but_not_to_prose(old, new, chosen, monkeypatch):
    source = inspect.getsource(model)
    assert old in source
    monkeypatch.setattr(inspect, "getsource", lambda _: source.replace(old, new))
    assert rollout_type() is chosen


def test_the_engine_leaves_a_second_recurrent_round_to_autograd():
    assert rollout_type(controller="tarmac", rounds=2) is Rollout


@pytest.mark.parametrize("build_model", [None, isolect.CommNet])
def test_actions_follow_the_policy(build_model):
    run = untrained_run(RunSettings(task="levers", init_std=0.0, batch_size=4000), 0, build_model)
    shares = [0.1, 0.2, 0.3, 0.4, 0.0]
    run.net.decoder_bias.data[:5] = torch.tensor(shares).log()
    rollout = Learner(run).rollout
    rollout.play(np.random.default_rng(0))
    counts = np.bincount(rollout.actions.ravel(), minlength=5)
    np.testing.assert_allclose(counts / counts.sum(), shares, atol=0.015)
    assert counts[4] == 0


@settings(max_examples=60, derandomize=True, deadline=None)
@given(*[st.integers(0, 70)] * 3, st.booleans(), st.booleans())
def test_products_equal_numpys_and_stay_in_bounds(rows, depth, columns, add, transposed):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(rows, depth)).astype("f4", order="F" if transposed else "C")
    b = rng.normal(size=(depth, columns)).astype("f4")
    padded = np.ones((rows + 2, columns), "f4")
    multiply(a, b, padded[1:-1], add)
    np.testing.assert_allclose(padded[1:-1], a.astype(float) @ b + add, atol=1e-4)
    assert (padded[[0, -1]] == 1).all()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(-1, 5), min_size=4, max_size=4), min_size=1, max_size=6))
def test_inherited_layers_give_the_gradients_of_dense_features(listed):
    """Features may repeat, and padding may stand anywhere."""
    net, features = isolect.CommNet(6, 3, module="lstm", hidden=5), torch.tensor([listed])
    dense = torch.nn.functional.one_hot(features + 1, 7)[..., 1:].sum(-2).float()

    def gradients(observations):
        out = net(observations, net(observations).state)
        return torch.autograd.grad(out.logits.square().sum(), list(net.parameters()))

    plain = gradients(dense)
    with operators.enabled():
        assert operators.fit(net.encoder)
        torch.testing.assert_close(gradients(features), plain)


def test_a_product_can_be_differentiated_twice():
    a, b = torch.randn(4, 3, requires_grad=True), torch.randn(3, 5, requires_grad=True)

    def penalty_gradients(multiply):
        (d_a,) = torch.autograd.grad(multiply(a, b).tanh().sum(), a, create_graph=True)
        return torch.autograd.grad(d_a.square().sum(), [a, b])

    found, wanted = map(penalty_gradients, (operators.Product.apply, torch.matmul))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("twice", [False, True])
def test_the_lstm_step_has_the_values_and_gradients_of_torchs_cell(twice):
    gates, memory = torch.randn(6, 20, requires_grad=True), torch.randn(6, 5, requires_grad=True)
    cell = torch.nn.LSTMCell(20, 5, bias=False).requires_grad_(False)
    cell.weight_ih.copy_(torch.eye(20).view(4, 5, 20)[[0, 1, 3, 2]].flatten(0, 1))  # its order

    def gradients(hidden, new):
        loss = (hidden * new).sum() + new.sum()
        first = torch.autograd.grad(loss, [gates, memory], create_graph=twice, retain_graph=True)
        again = sum(d.square().sum() for d in first) if twice else loss
        return hidden, new, first, torch.autograd.grad(again, [gates, memory])

    found = gradients(*operators.LSTMStep.apply(gates, memory))
    wanted = gradients(*cell(gates, (torch.zeros(6, 5), memory)))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def test_a_feature_past_the_table_is_refused():
    with pytest.raises(IndexError, match="below 3"):
        operators.SumOfRows.apply(torch.tensor([[2**32]]), torch.zeros(3, 2))
