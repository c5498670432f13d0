"""The paper's layers, and the kernels that run plain layers."""

import copy
import itertools
from dataclasses import asdict

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from isolect.accelerators import fusing
from isolect.accelerators.cpu import tiled
from isolect.agents.building import build_agent
from isolect.agents.layers import Residual
from isolect.training.settings import settings_at


def untrained(shape, **changes):
    return build_agent(shape, asdict(settings_at("smoke", **{"channel": "ae", **changes})))


def test_the_layers_are_those_of_the_protocol():
    agent = untrained((7, 10, 3), width=10)
    weights, images = agent.state_dict(), torch.rand(2, 7, 10, 3)

    def layer(name, values, function=functional.conv2d, **options):
        name = name.replace(".", ".network.", 1)
        return function(values, weights[f"{name}.weight"], weights.get(f"{name}.bias"), **options)

    def mix(half, values):
        values = layer(f"{half}.mix", values, padding=1).relu()
        for block in (f"{half}.residual1", f"{half}.residual2"):
            narrow = layer(f"{block}.narrow", values, padding=1).relu()
            values = (values + layer(f"{block}.widen", narrow)).relu()
        return values

    down = {"stride": 2, "padding": 1}
    up = {"function": functional.conv_transpose2d, **down}
    x = functional.pad(images.permute(0, 3, 1, 2) - 0.5, (0, 2, 0, 1))
    x = layer("speaker.down2", layer("speaker.down1", x, **down).relu(), **down).relu()
    latents = layer("speaker.latent", mix("speaker", x))
    x = layer("listener.up2", layer("listener.up1", mix("listener", latents), **up).relu(), **up)
    torch.testing.assert_close(agent.encode(images), latents.permute(0, 2, 3, 1))
    expected = x[..., :7, :10].permute(0, 2, 3, 1) + 0.5
    torch.testing.assert_close(agent.decode(agent.encode(images)), expected)


def assert_kernels_match(network, shape, in_bfloat16):
    """Every layer runs on them, and gives torch's outputs and gradients."""
    x = torch.randn(shape, requires_grad=True)
    (chain,) = [part for part in fusing.split(network) if isinstance(part, fusing.Chain)]
    assert set(chain.parameters()) == set(network.parameters())
    expected, got = nn.Sequential(*chain.modules)(x), tiled.run_tiled(chain, x, in_bfloat16)
    upstream = torch.randn(expected.shape)
    results, wanted = (
        [y, *torch.autograd.grad(y, [x, *chain.parameters()], upstream)] for y in (got, expected)
    )
    # In bfloat16 a few ReLUs fall the other way, which only the gradients feel.
    tolerances = [0.02, *[0.2] * len(results[1:])] if in_bfloat16 else [2e-3] * len(results)
    for result, right, tolerance in zip(results, wanted, tolerances, strict=True):
        assert result.shape == right.shape
        assert (result - right).norm() <= tolerance * (right.norm() + 0.05)


PRECISIONS = [
    False,
    pytest.param(True, marks=pytest.mark.skipif(not tiled.HAS_BFLOAT16, reason="no AVX-512 BF16")),
]


@pytest.mark.parametrize("in_bfloat16", PRECISIONS)
@pytest.mark.parametrize(
    ("shape", "width", "latent_dim"),
    [((8, 12, 1), 32, 64), ((4, 8, 3), 64, 48), ((8, 4, 2), 10, 24), ((32,), 32, 16)],
)
def test_the_kernels_take_the_papers_network_whole(shape, width, latent_dim, in_bfloat16):
    torch.manual_seed(0)
    agent = untrained(shape, width=width, latent_dim=latent_dim)
    height, across, _ = agent.latent_shape
    latent = (latent_dim, height, across) if shape[1:] else (latent_dim,)
    assert_kernels_match(agent.speaker.network, (35, shape[-1], *shape[:-1]), in_bfloat16)
    assert_kernels_match(agent.listener.network, (16, *latent), in_bfloat16)


@st.composite
def convolutions(draw):
    channels = draw(st.lists(st.sampled_from([1, 3, 16, 20, 32]), min_size=2, max_size=4))
    layers = []
    for inputs, outputs in itertools.pairwise(channels):
        sizes = draw(
            st.sampled_from(
                [(1, 1, 0), (1, 2, 0), (2, 2, 0), (3, 1, 1), (3, 2, 1), (4, 2, 1), (5, 1, 3)]
            )
        )
        options = {"bias": draw(st.booleans())}
        if draw(st.booleans()):
            extra = draw(st.integers(0, sizes[1] - 1))
            layers.append(nn.ConvTranspose2d(inputs, outputs, *sizes, extra, **options))
        else:
            layers.append(nn.Conv2d(inputs, outputs, *sizes, **options))
        layers += [nn.ReLU()] * draw(st.booleans())
    return nn.Sequential(*layers)


@settings(max_examples=60)
@given(convolutions(), st.sampled_from([1, 17]), st.integers(8, 11), st.integers(8, 11))
def test_the_kernels_match_torch_on_any_chain_of_convolutions(network, count, height, width):
    torch.manual_seed(height)
    for weight in network.parameters():
        nn.init.normal_(weight, std=0.2)
    assert_kernels_match(network, (count, network[0].in_channels, height, width), False)


@pytest.mark.parametrize(
    "odd",
    [
        nn.Conv2d(16, 16, 3, padding=2, dilation=2),
        nn.Conv2d(16, 16, 3, padding=1, groups=2),
        nn.Conv2d(16, 16, 3, padding=1, padding_mode="reflect"),
        nn.Conv2d(16, 16, (1, 3), padding="same"),
        nn.Conv2d(16, 16, 3, padding="same"),
        nn.Conv2d(16, 16, 1).to(memory_format=torch.channels_last),
        nn.Linear(5, 5),
        nn.Sequential(nn.GroupNorm(2, 16), nn.ReLU(inplace=True)),
        Residual(nn.Conv2d(16, 8, 1), nn.Tanh(), nn.Conv2d(8, 16, 1)),
        Residual(nn.Conv2d(16, 8, 1), nn.ReLU(), nn.Conv2d(8, 16, 3, padding=1)),
    ],
    ids=str,
)
def test_other_layers_run_between_the_chains(odd):
    network = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), odd, nn.Conv2d(16, 2, 1), nn.ReLU())
    x = torch.randn(3, 3, 7, 7)
    found = fusing.run(fusing.split(network), x, tiled.run_tiled, False, False)
    torch.testing.assert_close(found, network(x), atol=1e-5, rtol=1e-4)


class Doubling(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


def set_class(layer):
    layer.__class__ = Doubling


CHANGES = {
    "hook": lambda n: n.mix.register_forward_hook(lambda _, __, y: 2 * y),
    "hook on a ReLU": lambda n: n.residual1.relu.register_forward_pre_hook(lambda _, x: -x[0]),
    "hook on the whole": lambda n: n.register_forward_hook(lambda _, __, y: -y),
    "layer": lambda n: setattr(n, "mix_relu", nn.Tanh()),
    "subclass": lambda n: set_class(n.mix),
    "forward": lambda n: setattr(n.residual2, "forward", torch.sin),
    "attribute": lambda n: setattr(n.mix, "padding_mode", "replicate"),
    "parametrisation": lambda n: nn.utils.parametrize.register_parametrization(
        n.mix, "weight", nn.Softplus()
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_kernels_never_run_in_place_of_a_changed_network(change):
    agent, images = untrained((8, 8, 1)), torch.rand(2, 8, 8, 1)
    before = agent.encode(images)
    CHANGES[change](agent.speaker.network)
    expected = agent.speaker.network(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    torch.testing.assert_close(agent.encode(images), expected, atol=1e-5, rtol=1e-4)
    assert (expected - before).abs().max() > 1e-3


def test_nor_where_all_layers_of_a_kind_are_changed(monkeypatch):
    agent, images = untrained((8, 8, 1)), torch.rand(2, 8, 8, 1)
    called = []
    with nn.modules.module.register_module_forward_hook(lambda m, *_: called.append(m)):
        agent.encode(images)
    assert agent.speaker.network.mix in called
    monkeypatch.setattr(nn.ReLU, "forward", lambda _, x: 0 * x)
    assert agent.encode(images)[0, 0, 0].equal(agent.speaker.network.latent.bias)


@pytest.mark.parametrize("in_bfloat16", PRECISIONS)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_is_not_a_number_reaches_the_output(sign, in_bfloat16):
    x = torch.zeros(2, 1, 1, 16)
    x[0] = torch.tensor(float("nan")).copysign(sign)
    outputs = untrained((16,), precision="bfloat16" if in_bfloat16 else "float32").encode(x)
    assert outputs[0].isnan().all() and outputs[1].isfinite().all()


def test_inputs_of_the_wrong_size_never_reach_the_kernels():
    with pytest.raises(RuntimeError, match="channels"):
        untrained((8, 8, 3)).encode(torch.zeros(16, 8, 8, 1))


def test_in_plain_torch_an_agent_has_second_derivatives():
    agent = copy.deepcopy(untrained((4, 4))).in_plain_torch()
    vectors = torch.randn(1, 1, 1, 64)
    slope = torch.func.jacrev(agent.decode)(vectors).view(16, 64)
    curvature = torch.func.hessian(lambda v: agent.decode(v).square().sum())(vectors)
    torch.testing.assert_close(curvature.view(64, 64), 2 * slope.T @ slope)
