import copy

import numpy as np
import pytest
import torch
from torch import nn

import isolect
from isolect import Agent, IsolectError
from isolect.agents.building import build_agent
from isolect.training.scales import settings_at
from isolect.translation.anchors import chosen_anchors, favourite_style, favourite_tints
from isolect.translation.patterns import STYLES, public_anchors


def loss(listener, message, samples):
    wanted = samples / 255 if samples.dtype == np.uint8 else samples
    return np.square(listener.listen(message) - wanted).mean()


def after(speaker, listener, samples, *arguments, **options):
    translate = isolect.handshake(speaker, listener, *arguments, **options)
    return loss(listener, translate(speaker.speak(samples)), samples)


def untrained(channel, shape=(8, 8), seed=0):
    settings = settings_at("smoke", channel=channel, latent_dim=16, codebook_size=32)
    return build_agent(shape, vars(settings), seed)


def rotation(side, seed, scale=1.0):
    """An exact codec: patches of side x side pixels, turned by a random orthogonal matrix."""
    noise = torch.randn(side**2, side**2, generator=torch.Generator().manual_seed(seed))
    kernels = torch.linalg.qr(noise)[0].reshape(side**2, 1, side, side)
    encoder = nn.Conv2d(1, side**2, side, side, bias=False)
    decoder = nn.ConvTranspose2d(side**2, 1, side, side, bias=False)
    encoder.weight.data, decoder.weight.data = kernels * scale, kernels / scale
    return encoder, decoder


NOISE = np.random.default_rng(0).integers(0, 256, (440, 12, 12), np.uint8)


def test_strangers_reach_their_own_loss_and_beat_both_ridge_and_procrustes(strangers, held_out):
    own = [loss(agent, agent.speak(held_out), held_out) for agent in strangers]
    refined, ridge, procrustes = (
        sum(after(*pair, held_out, 64, method) for pair in (strangers, strangers[::-1]))
        for method in ("refined", "ridge", "procrustes")
    )
    assert refined < ridge < procrustes
    assert refined / 2 < 1.1 * max(own)  # the weaker agent is the bottleneck in both directions
    assert refined - sum(own) < (procrustes - sum(own)) / 2


@pytest.mark.parametrize("method", ["refined", "ridge", "procrustes"])
def test_a_rotation_and_a_scaling_are_undone(method):
    speaker, listener = (Agent.from_modules(*rotation(2, s, 3**s), (12, 12)) for s in (1, 2))
    assert loss(listener, speaker.speak(NOISE[:40]), NOISE[:40]) > 0.05
    assert after(speaker, listener, NOISE[:40], NOISE[40:], method) < 1e-4


@pytest.mark.parametrize("sides", [(2, 4), (4, 2), (2, 12), (12, 2)])
def test_latent_grids_may_differ(sides):
    speaker, listener = (Agent.from_modules(*rotation(side, 0), (12, 12)) for side in sides)
    assert after(speaker, listener, NOISE[:40], NOISE[40:], "ridge") < 0.1 * NOISE.var() / 255**2


def test_grids_that_do_not_divide_each_other_still_beat_the_blind_guess(held_out):
    small = np.ascontiguousarray(held_out[:, 8:20, 8:20])
    speaker, listener = (Agent.from_modules(*rotation(side, 0), (12, 12)) for side in (3, 4))
    assert after(speaker, listener, small) < (small / 255).var(axis=0).mean()


def test_own_modules_need_only_a_sample_shape():
    translate = isolect.handshake(rotation(2, 1), rotation(2, 2), 16, sample_shape=(12, 12))
    assert translate.speaker_shape == (6, 6, 4)
    with pytest.raises(IsolectError, match="sample_shape"):
        isolect.handshake(rotation(2, 1), rotation(2, 2))


def test_table_agents_understand_each_other():
    random = np.random.default_rng(0)
    rows = (0.5 + 0.1 * random.normal(size=(500, 3)) @ random.normal(size=(3, 7))).clip(0, 1)
    shares = [np.arange(100, 300), np.arange(300, 500)]
    agents = isolect.train_isolated(rows, shares, "ae", steps=100, progress=False)
    blind = rows[:100].var(axis=0).mean()
    assert loss(agents[1], agents[0].speak(rows[:100]), rows[:100]) > blind / 2
    assert after(*agents, rows[:100]) < blind / 10


def test_neither_agent_nor_any_global_state_changes(strangers):
    encoder, decoder = rotation(2, 0)
    own = nn.Sequential(nn.BatchNorm2d(4), nn.Dropout(0.5), decoder)  # left in training mode
    agents = [copy.deepcopy(strangers[0]).train(), Agent.from_modules(encoder, own, (28, 28))]
    before = [copy.deepcopy(agent.state_dict()) for agent in agents]
    seeds = torch.get_rng_state(), np.random.get_state()[1].copy()
    isolect.handshake(*agents, 8)
    isolect.handshake(*agents[::-1], 8)
    assert torch.get_rng_state().equal(seeds[0]) and (np.random.get_state()[1] == seeds[1]).all()
    assert torch.is_grad_enabled() and own.training and agents[0].channel.training
    for agent, state in zip(agents, before, strict=True):
        assert all(state[name].equal(value) for name, value in agent.state_dict().items())
        assert all(p.grad is None and p.requires_grad for p in agent.parameters())


def test_only_the_speakers_messages_matter_not_its_weights(strangers):
    speaker, listener = strangers
    anchors = public_anchors(8, (28, 28), 0, "chalk")
    parrot, message = untrained("ae", (28, 28)), speaker.speak(anchors)
    parrot.speak = lambda samples: message
    real, copied = (isolect.handshake(a, listener, 8, style="chalk") for a in (speaker, parrot))
    assert real(message).vectors.equal(copied(message).vectors)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_torch_mode_changes_nothing(strangers, mode):
    plain = isolect.handshake(*strangers, 8)
    with mode():
        inside = isolect.handshake(*strangers, 8)
    assert inside.linear.equal(plain.linear)


@pytest.mark.parametrize("method", ["refined", "ridge", "procrustes"])
def test_a_speaker_that_said_one_thing_teaches_nothing_wild(method):
    encoder, decoder = rotation(2, 0)
    same = np.full((20, 12, 12), 77, np.uint8)
    translate = isolect.handshake((encoder, decoder), rotation(2, 1), same, method)
    message = Agent.from_modules(encoder, decoder, (12, 12)).speak(NOISE[:5])
    assert translate(message).vectors.abs().max() < 1


@pytest.mark.parametrize("method", ["refined", "procrustes"])
def test_a_saved_translator_gives_the_same_bytes(strangers, held_out, tmp_path, method):
    first, second = tmp_path / "first", tmp_path / "second"
    translate = isolect.handshake(*strangers, 8, method)
    translate.save(first)
    isolect.handshake(*strangers, 8, method).save(second)
    assert first.read_bytes() == second.read_bytes()
    loaded, message = isolect.load_translator(first), strangers[0].speak(held_out)
    assert loaded(message).vectors.equal(translate(message).vectors)
    assert (loaded.bits, loaded.method, loaded.anchors) == (translate.bits, method, 8)


def test_relative_representations_ignore_a_rotation(held_out):
    speaker, listener = (Agent.from_modules(*rotation(4, s), (28, 28)) for s in (1, 2))
    retrained = isolect.relative_listener(listener, held_out[20:], 16, steps=20)
    shown = held_out[:20]
    own = loss(retrained, retrained.speak(shown), shown)
    assert after(speaker, retrained, shown, 16, "relative", value_bits=32) == pytest.approx(
        own, 1e-3
    )
    assert own < (shown / 255).var(axis=0).mean() / 2
    for hearer, seed in [(listener, 0), (retrained, 1)]:
        with pytest.raises(IsolectError, match="relative_listener"):
            isolect.handshake(speaker, hearer, 16, "relative", seed=seed)


def test_a_speaker_chooses_the_style_nearest_its_data(strangers, digits, shares):
    inverted = isolect.train_isolated(
        255 - digits[0], shares[:1], "ae", "smoke", steps=150, learning_rate=3e-3, progress=False
    )
    assert [favourite_style(a) for a in (strangers[1], inverted[0])] == ["chalk", "ink"]
    assert chosen_anchors(inverted[0], 10, 0)[1] == 2


def test_a_speaker_of_grey_scenes_takes_one_from_each_four_and_pays_two_bits_for_it():
    blurring = Agent.from_modules(nn.AvgPool2d(4), nn.Upsample(scale_factor=4), (28, 28))
    chosen, bits = chosen_anchors(blurring, 10, 0)
    groups = public_anchors(40, (28, 28), 0, "scenes").reshape(10, 4, 28, 28)
    assert (groups == chosen[:, None]).all(axis=(2, 3)).any(axis=1).all()
    assert bits == 2 + 10 * 2


@pytest.mark.parametrize("shape", [(1, 1), (5, 9, 3), (28, 28, 1), (3, 40, 4), (6,)])
def test_public_anchors_depend_on_the_seed_alone(shape):
    for style in STYLES:
        many = public_anchors(12, shape, 3, style)
        assert many.shape == (12, *shape)
        assert (public_anchors(5, shape, 3, style) == many[:5]).all()
    assert (public_anchors(12, shape, 4) != public_anchors(12, shape, 3)).any()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"anchors": 0}, "whole number"),
        ({"anchors": 2.5}, "anchors=2.5"),
        ({"anchors": "real"}, "anchors='real'"),
        ({"anchors": 10**9}, "from 2 to"),
        ({"anchors": NOISE}, r"shape \(8, 8\)"),
        ({"method": "magic"}, "refined, ridge"),
        ({"style": "cubist"}, "scenes"),
        ({"reach": 2}, "reach=2"),
        ({"seed": -1}, "seed=-1"),
        ({"value_bits": 0}, "value_bits=0"),
        ({"flip_rate": 2}, "flip_rate=2"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(IsolectError, match=complaint):
        isolect.handshake(untrained("ae"), untrained("vq4"), **options)


def test_parties_that_cannot_shake_hands_are_told_why():
    agent = untrained("ae", (12, 12))
    with pytest.raises(IsolectError, match=r"\(12, 12\).*\(8, 8\)"):
        isolect.handshake(agent, untrained("ae"))
    with pytest.raises(IsolectError, match="encoder, decoder"):
        isolect.handshake(agent, rotation(2, 0)[1])
    with pytest.raises(IsolectError, match="NaN"):
        isolect.handshake(rotation(2, 0, float("nan")), agent)
    encoder, decoder = rotation(2, 0)
    decoder.register_forward_hook(lambda module, inputs, outputs: outputs.detach())
    with pytest.raises(IsolectError, match='method="ridge"'):
        isolect.handshake(agent, (encoder, decoder))
    with pytest.raises(IsolectError, match="speaker it was fitted to"):
        isolect.handshake(agent, agent, 4)(torch.zeros(1, 2, 2, 16))


def test_a_speaker_that_knows_one_colour_gets_anchors_tinted_like_it():
    def painter(colours):
        """Keeps only what lies in the span of `colours`, which are orthonormal."""
        kernels = torch.tensor(colours).float()[..., None, None]
        encoder = nn.Conv2d(3, len(colours), 1, bias=False)
        decoder = nn.ConvTranspose2d(len(colours), 3, 1, bias=False)
        encoder.weight.data, decoder.weight.data = kernels, kernels
        return Agent.from_modules(encoder, decoder, (8, 8, 3))

    orange = np.array([1, 0.5, 0.25])
    narrow, wide = painter(orange[None] / np.linalg.norm(orange)), painter(np.eye(3))
    assert favourite_tints(narrow)[0].tolist() == orange.tolist()
    assert favourite_tints(wide) == []
