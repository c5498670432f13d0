"""The quantiser where any torch layer may be put."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from isolect import IsolectError, MultiTokenQuantizer
from isolect.channels.lookup import build_channel
from isolect.channels.settings import ChannelSettings

both_paths = pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "torch"])
both_recipes = pytest.mark.parametrize("recipe", ["robust", "reference"])


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def layer(kernels=True, recipe="robust", dim=4, tokens=2, size=8):
    quantizer = MultiTokenQuantizer(dim, tokens, size, decay=0.5, recipe=recipe)
    quantizer.use_kernels = kernels
    return quantizer


def assert_same_state(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@both_paths
@pytest.mark.parametrize(("clusters", "each"), [(4, 1), (8, 3), (16, 200), (64, 100)])
def test_each_well_separated_cluster_gets_a_code_from_the_first_batch(kernels, clusters, each):
    centres = 10 * torch.cartesian_prod(torch.arange(8.0), torch.arange(8.0))[:clusters]
    for _ in range(5):
        points = centres[:, None] + 0.1 * torch.randn(clusters, each, 2)
        indices = layer(kernels, dim=2, tokens=1, size=clusters)(points).indices[..., 0]
        assert (indices == indices[:, :1]).all()
        assert sorted(indices[:, 0].tolist()) == list(range(clusters))


def test_repeated_segments_do_not_waste_codes():
    points = torch.cat([torch.zeros(900, 4), torch.randn(100, 4)])
    assert len(layer(tokens=1, size=64)(points).indices.unique()) == 64


@both_paths
@both_recipes
@pytest.mark.parametrize("earlier", [0, 2])
@pytest.mark.parametrize("bad", [float("inf"), float("nan")])
def test_an_overflowed_batch_changes_nothing(kernels, recipe, earlier, bad):
    quantizer, batch = layer(kernels, recipe), torch.randn(20, 4)
    for _ in range(earlier):
        quantizer(torch.randn(20, 4))
    before = copy.deepcopy(quantizer)
    batch[-1, -1] = bad
    assert not quantizer(batch).loss.isfinite()  # so that a gradient scaler skips the step too
    assert_same_state(quantizer, before)
    assert quantizer(torch.randn(20, 4)).loss.isfinite() and quantizer.updates > before.updates


@both_paths
def test_an_overflow_leaves_the_other_vectors_their_indices(kernels):
    quantizer, batch = layer(kernels).eval(), torch.randn(20, 4)
    wanted = quantizer(batch[1:]).indices
    batch[0] = float("inf")
    assert torch.equal(quantizer(batch).indices[1:], wanted)


@both_paths
@both_recipes
@pytest.mark.parametrize("training", [True, False])
def test_padding_is_as_if_it_were_not_there(kernels, recipe, training):
    padded = layer(kernels, recipe).train(training)
    packed = copy.deepcopy(padded)
    for step in range(8):
        mask = torch.rand(3, 5) < (0.6 if step else 0)
        latents = torch.randn(3, 5, 4).where(mask[..., None], torch.nan).requires_grad_()
        torch.manual_seed(step)
        got = padded(latents, mask=mask)
        torch.manual_seed(step)
        wanted = packed(latents[mask])
        torch.testing.assert_close((got[0][mask], got[1][mask], got[2]), tuple(wanted))
        assert not got.vectors[~mask].any() and not got.indices[~mask].any()
        gradients = (torch.autograd.grad(s[0].sum() + s[2], latents) for s in (got, wanted))
        torch.testing.assert_close(*gradients)
    assert_same_state(padded, packed)


def test_a_mask_must_be_boolean_and_fit():
    for mask in torch.ones(3), torch.ones(3, 4, dtype=torch.bool):
        with pytest.raises(IsolectError, match=r"booleans of shape \(3,\)"):
            layer()(torch.zeros(3, 4), mask)


class Model(nn.Module):
    """Uses its quantiser twice, with a random layer after it."""

    def __init__(self, quantizer):
        super().__init__()
        self.first, self.quantizer, self.drop = nn.Linear(4, 4), quantizer, nn.Dropout()

    def forward(self, inputs):
        one = self.quantizer(self.first(inputs))
        two = self.quantizer(self.first(self.drop(one.vectors)))
        return two.vectors.square().mean() + one.loss + two.loss


@both_paths
@both_recipes
@pytest.mark.parametrize("reentrant", [True, False])
def test_activation_checkpointing_gives_one_update_and_equal_gradients(kernels, recipe, reentrant):
    plain = Model(layer(kernels, recipe))
    saving = copy.deepcopy(plain)
    batches = [torch.randn(9, 4, requires_grad=True) for _ in range(2)]
    if recipe == "robust":  # its draws tell two calls on one batch apart
        batches.append(batches[0])
    for step in range(2):
        torch.manual_seed(step)
        sum(map(plain, batches)).backward()
        torch.manual_seed(step)
        sum(checkpoint(saving, x, use_reentrant=reentrant) for x in batches).backward()
    assert_same_state(saving, plain)
    torch.testing.assert_close(saving.first.weight.grad, plain.first.weight.grad)


def test_a_forgotten_call_is_refused_and_not_guessed():
    model = Model(layer())
    loss = checkpoint(model, torch.randn(9, 4), use_reentrant=False)
    model.eval().train()(torch.randn(9, 4))
    with pytest.raises(IsolectError, match="Call backward sooner"):
        loss.backward()


@pytest.mark.parametrize(
    "name", ["ae", "vae", "vq2", "fsq2", "rvq2", "gumbel2", "awgn0", "rayleigh0", "hybrid_vae_vq2"]
)
def test_channels_run_under_autocast_and_keep_the_type(name):
    channel = build_channel(ChannelSettings(channel=name, latent_dim=8, codebook_size=4))
    first = nn.Linear(3, channel.input_dim)
    with torch.autocast("cpu", torch.bfloat16):
        vectors, _, loss = channel(first(torch.randn(16, 3)))
    (vectors[:, -1].sum() + loss).backward()
    assert vectors.dtype == torch.bfloat16
    assert first.weight.grad.isfinite().all() and first.weight.grad.any()


def run_script(name, *arguments):
    script = Path(__file__).with_name("scripts") / name
    return subprocess.Popen([sys.executable, script, *map(str, arguments)])


@pytest.mark.slow
def test_two_ranks_learn_the_codebook_that_one_process_would(tmp_path):
    ranks = [run_script("two_ranks.py", rank, tmp_path / "meeting") for rank in range(2)]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.slow
def test_compiled_and_exported_in_a_fresh_process():
    assert run_script("traced.py").wait() == 0
