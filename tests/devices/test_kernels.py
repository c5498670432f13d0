"""The Triton kernels against float64 torch: on a GPU or, by test_simulated.py, interpreted."""

import copy
import os

import pytest
import torch
from torch import nn

from isolect.accelerators.fusing import split
from isolect.agents import paper
from isolect.agents.layers import Residual
from isolect.channels import kmeans
from isolect.channels.search import nearest_codes_in_torch, nearest_codes_on_gpu

INTERPRETED = "TRITON_INTERPRET" in os.environ
DEVICE = "cpu" if INTERPRETED else "cuda"
pytestmark = pytest.mark.skipif(
    not (INTERPRETED or torch.cuda.is_available()), reason="needs a CUDA GPU"
)
WIDTH = 16 if INTERPRETED else 128


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("width", "size"), [(1, 3), (2, 512), (5, 37), (16, 64), (72, 100)])
def test_the_search_finds_the_nearest_code_and_tallies_it(width, size):
    segments, codebook = (100 + torch.randn(rows, width) for rows in (150, size))
    found = nearest_codes_on_gpu(segments.to(DEVICE), codebook.to(DEVICE))
    nearest = torch.cdist(segments.double(), codebook.double()).argmin(1)
    assert found.indices.tolist() == nearest.tolist()
    assert torch.equal(found.quantized.cpu(), codebook[nearest])
    chosen = nn.functional.one_hot(nearest, size).double()
    assert found.counts.tolist() == chosen.sum(0).tolist()
    torch.testing.assert_close(found.sums.cpu(), (chosen.T @ segments.double()).float())


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_sums_keep_their_precision_at_any_scale_and_ties_go_to_the_first(scale):
    segments = scale * torch.rand(100, 2, device=DEVICE)
    found = nearest_codes_on_gpu(segments, torch.zeros(37, 2, device=DEVICE))
    assert not found.indices.any()
    torch.testing.assert_close(found.sums[0], segments.sum(0), rtol=1e-5, atol=0)


@pytest.mark.parametrize("finite", [True, False])
@pytest.mark.parametrize(("width", "size"), [(2, 512), (16, 70)])
def test_the_reference_recipe_moves_codes_as_in_torch(width, size, finite):
    segments, codebook = (torch.randn(rows, width, device=DEVICE) for rows in (3 * 70, size))
    counts = torch.rand(size, device=DEVICE) + 0.5
    state = [codebook, codebook * counts[:, None], counts, counts.long(), counts.long().sum()]
    results = []
    for search in (nearest_codes_on_gpu, nearest_codes_in_torch):
        own, learns = copy.deepcopy(state), torch.tensor(finite, device=DEVICE)
        update = kmeans.Update(*own, 0.9, search, learns, shared=False)
        results.append([*update.token_by_token(segments, 3), *update.searched, *own])
        assert torch.equal(own[0], codebook) != finite
    torch.testing.assert_close(*results)


def odd_sizes():
    block = Residual(nn.Conv2d(5, 3, 3, padding=1), nn.ReLU(), nn.Conv2d(3, 5, 1))
    layers = nn.Conv2d(3, 5, 3, 2), block, nn.ConvTranspose2d(5, 20, 5, 3, 1, 2), nn.ReLU()
    return nn.Sequential(*layers, nn.Conv2d(20, 2, 2, 3, 1, bias=False))


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: nn.Sequential(*paper.image_encoder(1, WIDTH, 64).values()), (1, 28, 28)),
        (lambda: nn.Sequential(*paper.image_decoder(64, WIDTH, 1).values()), (64, 7, 7)),
        (odd_sizes, (3, 10, 13)),
    ],
)
def test_convolutions_and_their_gradients_match_torch(build, shape):
    from isolect.accelerators.gpu.convolutions import convolve

    network, inputs = build(), torch.randn(3 if INTERPRETED else 256, *shape)
    exact = copy.deepcopy(network).double().to(DEVICE)
    (chain,) = split(network.to(DEVICE))
    # The interpreter has no bfloat16. Rounding to that turns a few ReLUs the other way.
    dtype, tolerance = (torch.float32, 1e-4) if INTERPRETED else (torch.bfloat16, 0.1)
    inputs = inputs.to(DEVICE).requires_grad_()
    outputs = convolve(chain, inputs, dtype).relu_(), exact(inputs.double()).relu()
    weights = torch.rand_like(outputs[1])
    found, expected = (
        [output, *torch.autograd.grad((output * weights).sum(), [inputs, *net.parameters()])]
        for output, net in zip(outputs, (network, exact), strict=True)
    )
    errors = [((a - b).norm() / b.norm()).item() for a, b in zip(found, expected, strict=True)]
    assert errors[0] < tolerance / 10 and max(errors) < tolerance, errors
