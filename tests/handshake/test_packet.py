import contextlib
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

import isolect
from isolect import Agent, IsolectError
from isolect.channels.base import Transmission
from isolect.channels.packing import Reader, seal
from isolect.translation import anchors
from isolect.translation.packet import Packet
from isolect.translation.transform_coding import compress, decompress

from .toys import NOISE, rotation, untrained

SMALL = NOISE[:3, :8, :8]
SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def codec(seed, side=2, shape=(12, 12)):
    return Agent.from_modules(*rotation(side, seed), shape)


@pytest.fixture(scope="module")
def packets():
    """One of each layout: exact, with coded tables and vectors, of table rows, of real anchors."""
    return [
        isolect.introduce(untrained("vq4"), 3),
        isolect.introduce(untrained("vq1"), 128, budget_bits=4500),
        isolect.introduce(untrained("ae", (5,)), 6),
        isolect.introduce(untrained("hybrid_ae_vq2"), SMALL),
    ]


@pytest.mark.parametrize(
    "channel",
    ["ae", "vae", "vq4", "fsq4", "rvq2", "gumbel2", "awgn10", "hybrid_ae_vq2", "masked_vq2"],
)
def test_a_packet_alone_gives_the_one_process_translator_which_reads_bytes(channel, tmp_path):
    speaker, listener = untrained(channel), untrained("vq4", seed=1)
    packet, options = isolect.introduce(speaker, 48, seed=3, style="chalk"), {"effort": 0.05}
    isolect.handshake(packet, listener, **options).save(tmp_path / "translator")
    apart = isolect.load_translator(tmp_path / "translator")
    together = isolect.handshake(speaker, listener, 48, seed=3, style="chalk", **options)
    message = speaker.speak(SMALL)
    assert apart.bits == together.bits == 8 * len(packet)
    torch.testing.assert_close(apart(message.to_bytes()).vectors, together(message).vectors)


def test_a_packet_holds_the_anchors_messages_and_little_else():
    speaker = untrained("vq4")
    packet = isolect.introduce(speaker, 50, style="scenes")
    read = Packet.from_bytes(packet)
    assert read.message.indices.equal(speaker.speak(read.anchors()[..., 0]).indices)
    assert 8 * len(packet) < 32 * 4 * 32 + 50 * 4 * 4 * 5 + 2400  # codes, indices, headers


@pytest.mark.parametrize("who", [0, 1])
def test_a_budget_is_kept_and_used_and_costs_little(strangers, held_out, who):
    speaker, listener = strangers[who], strangers[1 - who]
    data, losses = speaker.speak(held_out).to_bytes(), []
    for budget in (None, 30_000):
        translate = isolect.handshake(speaker, listener, 64, "ridge", budget_bits=budget)
        losses.append(np.square(listener.listen(translate(data)) - held_out / 255).mean())
    assert 27_000 < translate.bits <= 30_000
    assert losses[1] < 1.3 * losses[0]


def test_transform_coding_comes_near_the_rate_distortion_bound():
    """A Gaussian of rank 4 at R bits a component can be no nearer than 2^(-2R)."""
    random = torch.Generator().manual_seed(0)
    rows = torch.randn(4000, 4, generator=random)
    data = compress(rows, 4000 * 4 * 4 // 8)
    error = (decompress(Reader(memoryview(data), "test"), 4000, 4) - rows).square().mean()
    assert len(data) <= 8000 and 2**-8 < error < 2 * 2**-8


def test_real_anchors_must_be_the_same_on_both_sides():
    packet = isolect.introduce(codec(1), NOISE[:20])
    assert isolect.handshake(packet, rotation(2, 2), NOISE[:20], "ridge").anchors == 20
    retouched = NOISE[:20].copy()
    retouched[7, 3, 3] ^= 128
    for other in (NOISE[1:21], NOISE[:20][::-1], NOISE[:19], retouched):
        with pytest.raises(IsolectError, match="anchors here differ"):
            isolect.handshake(packet, codec(2), other)
    with pytest.raises(IsolectError, match="20 real samples"):
        isolect.handshake(packet, codec(2))


def test_anchors_drawn_differently_are_refused_but_rounding_is_not(monkeypatch):
    packet, draw = isolect.introduce(codec(1), 8), anchors.public_images
    monkeypatch.setattr(anchors, "public_images", lambda *given: draw(*given) + 1e-6)
    assert isolect.handshake(packet, codec(2), method="ridge").anchors == 8
    monkeypatch.setattr(anchors, "public_images", lambda *given: draw(*given).flip(1))
    with pytest.raises(IsolectError, match="versions of isolect, NumPy"):
        isolect.handshake(packet, codec(2))


@pytest.mark.parametrize(
    "options", [{"anchors": 4}, {"seed": 1}, {"style": "ink"}, {"anchors": SMALL}]
)
def test_a_listener_cannot_overrule_the_packet(packets, options):
    with pytest.raises(IsolectError, match="packet"):
        isolect.handshake(packets[0], untrained("ae"), **options)


def test_the_wrong_speaker_or_listener_or_direction_is_refused():
    speaker, listener, third = codec(1), codec(2), codec(3)
    translate = isolect.handshake(speaker, listener, 8, "ridge")
    for message in (third.speak(NOISE[:2]), third.speak(NOISE[:2]).to_bytes()):
        with pytest.raises(IsolectError, match="another speaker"):
            translate(message)
    with pytest.raises(IsolectError, match="from its listener"):
        translate(listener.speak(NOISE[:2]))
    with pytest.raises(IsolectError, match="another listener"):
        third.listen(translate(speaker.speak(NOISE[:2])))
    for vectors in (torch.full((1, 6, 6, 4), torch.nan), torch.zeros(1, 6, 6, 4, dtype=int)):
        with pytest.raises(IsolectError, match="indices, or hold NaN"):
            translate(vectors)


@pytest.mark.parametrize("sides", [(2, 2), (2, 4), (4, 2)])
def test_a_larger_image_than_the_anchors_is_translated(sides):
    speaker, listener = (codec(seed, side) for seed, side in enumerate(sides))
    translate = isolect.handshake(speaker, listener, NOISE, effort=0.1)
    large = NOISE[:12].reshape(2, 24, 36)
    drawn = listener.listen(translate(speaker.speak(large).to_bytes()))
    assert np.square(drawn - large / 255).mean() < 1e-3


def test_a_translator_is_a_torch_module_that_takes_bare_vectors():
    translate = isolect.handshake(codec(1), codec(2), NOISE[:40], "ridge")
    vectors = codec(1).speak(NOISE[:2]).vectors.clone().requires_grad_()
    translate.double().requires_grad_()(vectors).vectors.sum().backward()
    assert vectors.grad.any() and all(p.grad is not None for p in translate.parameters())
    heard = translate(vectors.detach().numpy()).vectors.float()
    torch.testing.assert_close(heard, codec(2).speak(NOISE[:2]).vectors, atol=0.05, rtol=0)


@pytest.mark.parametrize("method", ["refined", "procrustes", "relative"])
def test_a_translator_of_format_1_translates_as_it_did(method, tmp_path):
    folder = Path(__file__).parent / "format1"
    expected = load_file(folder / "expected.safetensors")
    translate = isolect.load_translator(folder / f"{method}.safetensors")
    translate.save(tmp_path / "again")
    for loaded in (translate, isolect.load_translator(tmp_path / "again")):
        torch.testing.assert_close(loaded(expected["vectors"]).vectors, expected[method])
        assert (loaded.method, loaded.bits) == (method, 1056 if method == "relative" else 7106)


@SEEDED
@given(st.integers(0, 3), st.integers(0, 10**6), st.integers(1, 255), st.booleans())
def test_any_changed_or_missing_byte_is_refused(packets, which, place, change, cut):
    data = bytearray(packets[which])
    data[place % len(data)] ^= change
    with pytest.raises(IsolectError, match="damaged"):
        Packet.from_bytes(packets[which][: place % len(data)] if cut else bytes(data))


@SEEDED
@given(st.integers(0, 3), st.integers(0, 400), st.binary(min_size=1, max_size=4))
def test_nonsense_with_a_right_checksum_is_refused_or_finite(packets, which, place, patch):
    body = bytearray(packets[which][4:-8])
    body[place % len(body) : place % len(body) + len(patch)] = patch
    with contextlib.suppress(IsolectError):
        assert Packet.from_bytes(seal(b"ISP", bytes(body))).message.vectors.isfinite().all()


@pytest.mark.parametrize("field", range(6))  # the sample's two sides, the count, then h, w and M
def test_sizes_past_the_limits_are_refused_before_anything_is_allocated(packets, field):
    body = bytearray(packets[1][4:-8])
    struct.pack_into("<I", body, 7 + 4 * field, 2**31)
    tracemalloc.start()
    with pytest.raises(IsolectError, match="past the limit"):
        isolect.handshake(seal(b"ISP", bytes(body)), None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_a_channel_whose_decode_fits_no_table_still_crosses_as_bytes():
    class Product(isolect.Channel):
        alphabet = (4,) * 4

        def decode(self, indices):
            return (indices * (1 + indices.roll(1, -1))).float()

        def forward(self, latents):
            indices = (latents + 2).round().clamp(0, 3).long()
            return Transmission(self.decode(indices), indices, latents.new_zeros(()))

    speaker = Agent.from_modules(*rotation(2, 1), (12, 12), Product(4))
    message = speaker.speak(NOISE[:3])
    for source, flips in [(isolect.introduce(speaker, 8), 0), (speaker, 0.01)]:
        translate = isolect.handshake(source, codec(2), method="ridge", flip_rate=flips)
        assert translate(message.to_bytes()).vectors.equal(translate(message).vectors)
