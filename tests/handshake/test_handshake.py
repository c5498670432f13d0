import copy

import numpy as np
import pytest
import torch
from torch import nn

import isolect
from isolect import Agent, IsolectError
from isolect.translation.anchors import Recipe, choose_anchors
from isolect.translation.methods.registry import METHODS
from isolect.translation.patterns import STYLES

from .toys import NOISE, fit_doubling, rotation, untrained


def loss(listener, message, samples):
    wanted = samples / 255 if samples.dtype == np.uint8 else samples
    return np.square(listener.listen(message) - wanted).mean()


def after(speaker, listener, samples, *arguments, **options):
    translate = isolect.handshake(speaker, listener, *arguments, **options)
    return loss(listener, translate(speaker.speak(samples)), samples)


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


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_torch_mode_changes_nothing(strangers, mode):
    plain = isolect.handshake(*strangers, 8)
    with mode():
        inside = isolect.handshake(*strangers, 8)
    assert inside.network.linear.equal(plain.network.linear)


@pytest.mark.parametrize("method", ["refined", "ridge", "procrustes"])
def test_a_speaker_that_said_one_thing_teaches_nothing_wild(method):
    encoder, decoder = rotation(2, 0)
    same = np.full((20, 12, 12), 77, np.uint8)
    translate = isolect.handshake((encoder, decoder), rotation(2, 1), same, method)
    message = Agent.from_modules(encoder, decoder, (12, 12)).speak(NOISE[:5])
    assert translate(message).vectors.abs().max() < 1


@pytest.mark.parametrize("method", ["refined", "procrustes", "conv1"])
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
    recipes = [choose_anchors(a, 4, 0, None)[1] for a in (strangers[1], inverted[0])]
    assert [recipe.style for recipe in recipes] == ["chalk", "ink"]


def test_a_speaker_that_is_exact_on_images_enlarged_threefold_chooses_that_zoom():
    class Thirds(nn.Module):  # the middle of each 3 x 3 is a pixel of the small image
        def forward(self, images):
            return images[..., 1::3, 1::3]

    speaker = Agent.from_modules(Thirds(), nn.Upsample(scale_factor=3, mode="bilinear"), (48, 48))
    assert choose_anchors(speaker, 4, 0, None)[1].zoom == 3


def test_each_table_anchor_is_the_draw_that_the_speaker_reconstructs_best():
    keeps_first = nn.Linear(2, 1, bias=False), nn.Linear(1, 2, bias=False)
    keeps_first[0].weight.data, keeps_first[1].weight.data = torch.eye(2)[:1], torch.eye(2)[:, :1]
    chosen = choose_anchors(Agent.from_modules(*keeps_first, (2,)), 200, 0, None)[0]
    assert chosen[..., 1].mean() < 0.05 < 0.4 < Recipe(0, "scenes").draw(200, (2,))[..., 1].mean()


@pytest.mark.parametrize("shape", [(1, 1), (5, 9, 3), (28, 28, 1), (3, 40, 4), (6,)])
def test_public_anchors_depend_on_the_seed_alone(shape):
    for style in STYLES:
        many = Recipe(3, style, zoom=2).draw(12, shape)
        assert many[0].numel() == np.prod(shape) and 0 <= many.min() <= many.max() <= 1
        assert Recipe(3, style, zoom=2).draw(5, shape).equal(many[:5])
    assert not Recipe(4, "mixed").draw(12, shape).equal(Recipe(3, "mixed").draw(12, shape))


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
        ({"effort": -1}, "effort=-1"),
        ({"noise_std": float("nan")}, "noise_std=nan"),
        ({"budget_bits": 0.5}, "budget_bits=0.5"),
        ({"budget_bits": 100}, "too small"),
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
        isolect.handshake(agent, agent, 4)(torch.zeros(1, 3, 3, 15))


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
    tint = choose_anchors(narrow, 4, 0, None)[1].tint
    assert tint[0] == 1 and tint[0] > tint[1] > tint[2]
    assert choose_anchors(wide, 4, 0, None)[1].tint is None


def test_noise_std_gives_the_wiener_filter():
    """Values of variance 1/12 under noise of variance 1/4 are best shrunk to a quarter."""
    wire = Agent.from_modules(nn.Identity(), nn.Identity(), (12, 12))
    for method in ("ridge", "refined"):
        translate = isolect.handshake(wire, wire, NOISE, method, noise_std=0.5, reach=1, effort=0.3)
        ends = [translate(torch.full((1, 12, 12, 1), v)).vectors.mean() for v in (0.25, 0.75)]
        assert (ends[1] - ends[0]) / 0.5 == pytest.approx(0.25, abs=0.04)


def test_one_convolution_is_the_optimum_of_the_published_objective():
    speaker, listener = (Agent.from_modules(*rotation(2, s), (12, 12)) for s in (1, 2))
    network = isolect.handshake(speaker, listener, NOISE[:64], "conv1", value_bits=32).network
    heard, own = (agent.speak(NOISE[:64]).vectors for agent in (speaker, listener))
    kernel = network.linear.requires_grad_()
    (64 * (network(heard) - own).square().mean()).backward()
    assert kernel.shape[1:3] == (5, 5)
    assert (kernel.grad + 1e-3 * kernel).abs().max() < 0.05 * kernel.grad.abs().max()


@pytest.mark.slow
def test_two_convolutions_learn_a_rotation():
    speaker, listener = (Agent.from_modules(*rotation(2, s), (12, 12)) for s in (1, 2))
    assert after(speaker, listener, NOISE[:40], NOISE[40:80], "conv2") < NOISE.var() / 255**2 / 3


def test_a_new_method_is_one_function(monkeypatch):
    monkeypatch.setitem(METHODS, "mine", f"{fit_doubling.__module__}:fit_doubling")
    agent = Agent.from_modules(*rotation(2, 0), (12, 12))
    message = agent.speak(NOISE[:2])
    assert isolect.handshake(agent, agent, 2, "mine")(message).vectors.equal(2 * message.vectors)
