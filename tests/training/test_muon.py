from dataclasses import asdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import isolect
from isolect.agents.building import build_agent
from isolect.training.optimisers import Optimiser, inner_weights, orthogonalised
from isolect.training.settings import settings_at


def by_singular_values(matrix):
    left, values, right = np.linalg.svd(matrix.double().numpy(), full_matrices=False)
    values /= (values**4).sum() ** 0.25
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return torch.from_numpy(left * values @ right).float()


@given(st.lists(st.tuples(*[st.integers(1, 3), st.integers(1, 9), st.integers(1, 9)]), max_size=4))
def test_matrices_are_orthogonalised_as_their_singular_values_say(shapes):
    generator = torch.Generator().manual_seed(0)
    batches = [1e-3 * torch.randn(shape, generator=generator) for shape in shapes]
    for found, batch in zip(orthogonalised(batches), batches, strict=True):
        expected = torch.stack([by_singular_values(matrix) for matrix in batch])
        torch.testing.assert_close(found, expected, atol=0.02, rtol=0)


def test_gradients_of_rank_one_or_zero_stay_bounded():
    ones = torch.randn(50, 32, 1) * torch.randn(50, 1, 288)
    found, nothing = orthogonalised([ones, torch.zeros(1, 32, 32)])
    assert torch.linalg.matrix_norm(found, 2).max() < 1.3 and not nothing.any()


@pytest.mark.parametrize("movable", [False, True])
def test_two_steps_worked_out_by_hand(movable):
    weights = [torch.zeros(shape, requires_grad=True) for shape in [(8, 2, 1, 1), (3,)]]
    settings = settings_at("smoke", optimiser="muon", steps=300)
    optimiser = Optimiser(weights, settings, inner=weights[:1], movable=weights * movable)
    optimiser.attach()
    first, second = torch.randn(2, 8, 2, generator=torch.Generator().manual_seed(0))
    for step, gradient in [(4, first), (250, second)]:
        ((weights[0][..., 0, 0] * gradient).sum() + weights[1].sum()).backward()
        optimiser.step(step)
    rates = 0.02 * 5 / 20, 0.02 * 50 / 200
    nesterov = 0.1 * second + 0.9 * (0.1 * second + 0.09 * first)
    moved = rates[0] * by_singular_values(first) + rates[1] * by_singular_values(nesterov)
    torch.testing.assert_close(weights[0][..., 0, 0], -(4**0.5) * moved, atol=1e-5, rtol=0)
    assert weights[1].tolist() == pytest.approx([-0.3 * sum(rates)] * 3)


def test_the_layers_that_touch_the_samples_are_left_to_adam():
    agent = build_agent((8, 8), asdict(settings_at("smoke", channel="gumbel4")))
    inner = inner_weights(agent)
    left = {name for name, w in agent.named_parameters() if w.ndim > 1 and w not in inner}
    ends = {"speaker.network.down1.weight", "listener.network.up2.weight"}
    assert len(inner) == 13 and {name for name in left if "channel" not in name} == ends


@pytest.mark.parametrize("kind", ["digits", "a dozen digits", "rows"])
def test_by_default_it_beats_adam(digits, kind):
    samples = digits[0].reshape(-1, 784)[:, 300:500:10] if kind == "rows" else digits[0]
    sets, held_out = [range(12 if "dozen" in kind else 800)], samples[900:]
    call = {"channel": "ae", "scale": "smoke", "steps": 60}

    def loss(optimiser):
        (agent,) = isolect.train_isolated(samples, sets, optimiser=optimiser, **call)
        return np.square(agent.listen(agent.speak(held_out)) - held_out / 255).mean()

    assert loss("muon") < 0.8 * loss("adam")
