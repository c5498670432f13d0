import math

import pytest
import torch

import isolect
from isolect import IsolectError, register_channel
from isolect.channels.lookup import build_channel, channel_modules, check_channel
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
        ("gumbel3", 64, "does not split into 3"),
        ("awgn", 64, "Unknown channel.*fsqN, rvqN, gumbelN, awgnN"),
    ],
)
def test_impossible_channels_are_refused(name, dim, message):
    with pytest.raises(IsolectError, match=message):
        check_channel(ChannelSettings(channel=name, latent_dim=dim))


@pytest.mark.parametrize("name", ["vq8", "my channel", "../up"])
def test_a_new_channel_needs_a_free_plain_name(name):
    with pytest.raises(IsolectError, match="Cannot register"):
        register_channel(name, "some.module:build")


def test_fsq_rounds_to_eight_levels_and_passes_the_gradient_of_tanh():
    latents = torch.tensor([[-9.0, 0.1, 0.5, 9.0]], requires_grad=True)
    vectors, indices, _ = channel("fsq4")(latents)
    assert indices.tolist() == [[0, 4, 5, 7]]  # 3.5 (1 + tanh) is 0, 3.85, 5.12 and 7
    assert vectors[0].tolist() == pytest.approx([-1, 1 / 7, 3 / 7, 1])
    torch.testing.assert_close(torch.autograd.grad(vectors.sum(), latents)[0], latents.cosh() ** -2)


def test_each_stage_of_rvq_quantises_what_is_left():
    rvq = channel("rvq2", latent_dim=1, codebook_size=2).eval()
    rvq.stages[0].codebook.copy_(torch.tensor([[0.0], [10.0]]))
    rvq.stages[1].codebook.copy_(torch.tensor([[-1.0], [1.0]]))
    latents = torch.tensor([[8.0]], requires_grad=True)
    vectors, indices, loss = rvq(latents)
    assert (vectors.item(), indices.tolist()) == (9, [[1, 0]])
    assert loss.item() == pytest.approx(0.25 * (2**2 + 1**2) / 2)
    assert torch.autograd.grad(vectors, latents)[0].item() == 1


def test_gumbel_samples_by_the_softmax_and_then_takes_the_likeliest():
    gumbel = channel("gumbel1", latent_dim=2, codebook_size=2)
    gumbel.generator = torch.Generator().manual_seed(0)
    gumbel.codebook.copy_(torch.tensor([[1.0, 0.0], [0.95, (1 - 0.95**2) ** 0.5]]))
    latents = torch.tensor([3.0, 0.0]).expand(20_000, 2)  # logits of 20 and 19
    vectors, indices, _ = gumbel(latents)
    assert indices.float().mean().item() == pytest.approx(1 / (1 + math.e), abs=0.01)
    assert torch.equal(vectors, gumbel.codebook[indices[:, 0]])
    assert not gumbel.eval()(latents).indices.any()


@pytest.mark.parametrize(("name", "variance"), [("awgn10", 0.1), ("awgn-3", 1.995)])
@pytest.mark.parametrize("training", [True, False])
def test_awgn_adds_its_noise_to_a_signal_of_unit_power(name, variance, training):
    awgn = channel(name).train(training)
    awgn.generator = torch.Generator().manual_seed(0)
    vectors = awgn(torch.tensor([30.0, 0, 40, 0]).expand(20_000, 4)).vectors
    assert vectors.mean(dim=0).tolist() == pytest.approx([1.2, 0, 1.6, 0], abs=0.04)
    assert vectors.var(dim=0).tolist() == pytest.approx([variance] * 4, rel=0.04)


def test_rayleigh_has_the_error_of_an_mmse_receiver():
    rayleigh = channel("rayleigh0")
    rayleigh.generator = torch.Generator().manual_seed(0)
    error = (rayleigh(torch.ones(20_000, 4)).vectors - 1).square().mean()
    assert error.item() == pytest.approx(0.5963, abs=0.01)  # E 1 / (1 + |h|²) = e E1(1)


def test_a_channels_code_is_named_with_that_of_its_halves():
    assert channel_modules("hybrid_vae_vq2") == [
        "isolect.channels.halves:build_hybrid",
        "isolect.channels.variational:build",
        "isolect.channels.quantizer:build",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fsq8", "rvq4", "awgn10"])
def test_the_fields_channels_learn_digits(name):
    data = isolect.load_dataset("mnist")
    split = isolect.overlap_partition(data.labels, 0.1, validation_per_class=50, seed=0)
    agents = isolect.train_isolated(data.samples, split.train[:1], name, progress=False)
    held_out = data.samples[split.validation]
    assert ((agents[0].listen(agents[0].speak(held_out)) - held_out / 255) ** 2).mean() < 0.025
