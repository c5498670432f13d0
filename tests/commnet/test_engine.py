"""The hand-written passes against the autograd of the public module."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from isolect.accelerators.commnet.products import multiply
from isolect.commnet.runs import build_network, isolated, stream
from isolect.commnet.settings import RunSettings
from isolect.commnet.trainer import differentiate, make_rollout, returns_to_go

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
    {"task": "levers"},
    {"task": "levers", "training": "supervised"},
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_gradients_equal_those_of_autograd(case):
    run = RunSettings(**{"task": "traffic_medium", "hidden": 19, **case})
    net, episodes, bonus = build_network(run, 0), 3, 0.1
    reference = copy.deepcopy(net)
    rollout = make_rollout(net, run, episodes)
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
        differentiate(rollout, run, bonus)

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
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4 * size, rtol=0, msg=name)


def test_actions_follow_the_policy():
    run = RunSettings(task="levers", init_std=0.0)
    net, shares = build_network(run, 0), [0.1, 0.2, 0.3, 0.4, 0.0]
    net.decoder_bias.data[:5] = torch.tensor(shares).log()
    rollout = make_rollout(net, run, 4000)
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
