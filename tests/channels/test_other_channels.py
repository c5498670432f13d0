import math

import pytest
import torch

from isolect import IsolectError, register_channel
from isolect.channels.lookup import build_channel, check_channel
from isolect.channels.settings import ChannelSettings


def channel(name, **changes):
    return build_channel(ChannelSettings(channel=name, **{"latent_dim": 4, **changes}))


def test_vae_loss_is_beta_times_the_mean_divergence():
    latents = torch.tensor([[1.0, 0.0, 0.0, math.log(4)]])  # N(1, 1) and N(0, 4)
    vectors, indices, loss = channel("vae", latent_dim=2, beta=3.0).eval()(latents)
    assert vectors.tolist() == [[1.0, 0.0]] and indices is None
    assert loss.item() == pytest.approx(3 * (0.5 + (1.5 - math.log(2))) / 2)


def test_vae_samples_in_training():
    vae = channel("vae", latent_dim=1)
    vae.generator = torch.Generator().manual_seed(0)
    vectors = vae(torch.tensor([5.0, math.log(4)]).expand(20_000, 2)).vectors
    assert (vectors.mean().item(), vectors.std().item()) == pytest.approx((5, 2), abs=0.05)


def test_hybrid_sends_one_half_each_way_and_adds_the_losses():
    hybrid = channel("hybrid_vae_vq2", codebook_size=2).eval()
    hybrid.discrete.codebook.copy_(torch.tensor([[0.0], [10.0]]))
    vectors, _, loss = hybrid(torch.tensor([[1.0, 1.0, 0.0, 0.0, 2.0, 8.0]]))
    assert vectors.tolist() == [[1.0, 1.0, 0.0, 10.0]]
    assert vectors[0, hybrid.part("discrete")].tolist() == [0.0, 10.0]
    assert loss.item() == pytest.approx(0.5 + 0.25 * 4)


def test_masked_sends_zeros_for_the_second_half():
    assert channel("masked_ae")(torch.tensor([[1.0, 2.0]])).vectors.tolist() == [[1, 2, 0, 0]]


@pytest.mark.parametrize(
    ("name", "dim", "message"),
    [
        ("vq0", 64, "Unknown channel 'vq0'"),
        ("vq3", 64, "does not split into 3"),
        ("hybrid_ae_vq64", 64, "32 values does not split into 64"),
        ("masked_ae", 5, "even latent_dim"),
    ],
)
def test_impossible_channels_are_refused(name, dim, message):
    with pytest.raises(IsolectError, match=message):
        check_channel(ChannelSettings(channel=name, latent_dim=dim))


@pytest.mark.parametrize("name", ["vq8", "my channel", "../up"])
def test_a_new_channel_needs_a_free_plain_name(name):
    with pytest.raises(IsolectError, match="Cannot register"):
        register_channel(name, "some.module:build")
