from dataclasses import asdict

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from isolect.accelerators.cpu import tiled
from isolect.agents.building import build_agent
from isolect.agents.layers import image_listener, image_speaker, perceptron
from isolect.agents.network import Network
from isolect.training.settings import settings_at


class Rounded(torch.autograd.Function):
    """Rounds to bfloat16 on the way forward or on the way back, as the kernels do."""

    @staticmethod
    def forward(ctx, values, backward):
        ctx.backward_too = backward
        return values.clone() if backward else values.bfloat16().float()

    @staticmethod
    def backward(ctx, gradient):
        return gradient.bfloat16().float() if ctx.backward_too else gradient, None


def by_the_paper(kind, weights, x, rounding=False):
    """The networks as the protocol words them, from a state dict."""

    def rounded(values, backward=False):
        return Rounded.apply(values, backward) if rounding else values

    def layer(name, values, function=functional.conv2d, **options):
        weight, bias = rounded(weights[f"{name}.weight"]), weights.get(f"{name}.bias")
        return rounded(function(rounded(values), weight, bias, **options), backward=True)

    def blocks(values):
        for block in ("residual1", "residual2"):
            values = rounded(values.relu())
            narrow = layer(f"{block}.narrow", values, padding=1).relu()
            values = values + layer(f"{block}.widen", narrow)
        return values.relu()

    x, halving = x.permute(0, 3, 1, 2), {"stride": 2, "padding": 1}
    if kind == "speaker":
        x = layer("down2", layer("down1", x, **halving).relu(), **halving).relu()
        x = layer("latent", blocks(layer("mix", x, padding=1)))
    elif kind == "listener":
        x = layer("up1", blocks(layer("mix", x, padding=1)), functional.conv_transpose2d, **halving)
        x = layer("up2", x.relu(), functional.conv_transpose2d, **halving)
    else:
        x = layer("output", layer("hidden2", layer("hidden1", x).relu()).relu())
    return x.permute(0, 2, 3, 1)


def case(kind, count, height, width, colours, hidden):
    return {
        "speaker": (image_speaker(colours, hidden, 48), (count, 4 * height, 4 * width, colours)),
        "listener": (image_listener(48, hidden, colours), (count, height, width, 48)),
        "perceptron": (perceptron(16, hidden, 32), (count, 1, 1, 16)),
    }[kind]


def assert_matches(kind, layers, shape, in_bfloat16, tolerance):
    torch.manual_seed(sum(shape))
    network, x = Network(layers, in_bfloat16), torch.randn(shape, requires_grad=True)
    weights = {name: w.clone().requires_grad_() for name, w in network.state_dict().items()}
    expected, got = by_the_paper(kind, weights, x, in_bfloat16), network(x)
    upstream = torch.randn(expected.shape).bfloat16().float()
    expected_gradients = torch.autograd.grad(expected, [x, *weights.values()], upstream)
    to_x, to_flat = torch.autograd.grad(got, [x, network.flat], upstream)
    network.flat.data = to_flat  # so that state_dict names the gradient's parts
    results = [got, to_x, *network.state_dict().values()]
    for result, wanted in zip(results, [expected, *expected_gradients], strict=True):
        assert result.shape == wanted.shape
        assert (result - wanted).norm() <= tolerance * wanted.norm() + tolerance


@pytest.mark.parametrize("kind", ["speaker", "listener", "perceptron"])
def test_a_width_that_fills_no_tile_gives_the_network_of_the_protocol(kind):
    assert_matches(kind, *case(kind, 3, 2, 3, colours=3, hidden=10), False, 1e-5)


@pytest.mark.parametrize(("in_bfloat16", "tolerance"), [(False, 0.005), (True, 0.02)])
@pytest.mark.parametrize("kind", ["speaker", "listener", "perceptron"])
@settings(max_examples=10)
@given(
    count=st.sampled_from([1, 16, 35]),
    height=st.integers(1, 3),
    width=st.integers(1, 3),
    colours=st.integers(1, 4),
    hidden=st.sampled_from([32, 64]),
)
def test_tile_kernels_match_torch_in_outputs_and_all_gradients(
    kind, in_bfloat16, tolerance, count, height, width, colours, hidden
):
    if in_bfloat16 and not tiled.HAS_BFLOAT16:
        pytest.skip("needs AVX-512 BF16")
    layers, shape = case(kind, count, height, width, colours, hidden)
    assert tiled.supports(layers, torch.zeros(1), torch.zeros(shape))
    assert_matches(kind, layers, shape, in_bfloat16, tolerance)


@pytest.mark.parametrize("in_bfloat16", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_is_not_a_number_reaches_the_output(sign, in_bfloat16):
    x = torch.zeros(2, 1, 1, 16)
    x[0] = torch.tensor(float("nan")).copysign(sign)
    outputs = Network(perceptron(16, 32, 16), in_bfloat16)(x)
    assert outputs[0].isnan().all() and outputs[1].isfinite().all()


def test_inputs_of_the_wrong_size_never_reach_the_kernels():
    with pytest.raises(RuntimeError, match="channels"):
        Network(perceptron(32, 32, 16), in_bfloat16=True)(torch.zeros(16, 1, 1, 16))


def test_in_plain_torch_an_agent_has_second_derivatives():
    agent = build_agent((4, 4), asdict(settings_at("smoke"))).in_plain_torch()
    vectors = torch.randn(1, 1, 1, 64)
    slope = torch.func.jacrev(agent.decode)(vectors).view(16, 64)
    curvature = torch.func.hessian(lambda v: agent.decode(v).square().sum())(vectors)
    torch.testing.assert_close(curvature.view(64, 64), 2 * slope.T @ slope)
