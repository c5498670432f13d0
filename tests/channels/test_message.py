import json
import struct
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from isolect import Channel, IsolectError, Message, Transmission
from isolect.channels.codebook import Codebook
from isolect.channels.lookup import build_channel
from isolect.channels.packing import checksum, pack, seal, unpack
from isolect.channels.rounding import flip_bits
from isolect.channels.settings import ChannelSettings

NAMES = ["ae", "vae", "vq2", "fsq3", "rvq2", "gumbel2", "awgn10", "rayleigh-5"]
NAMES += ["hybrid_vae_vq2", "masked_ae", "masked_vq2"]
OLD = Path(__file__).parent / "formats" / "1"


class Levels(Channel):
    """A user's channel: an index for each of `alphabet`, and then `after`."""

    def __init__(self, alphabet=(8,) * 24, after=None, dim=None):
        super().__init__(dim or len(alphabet), len(alphabet))
        self.alphabet, self.after = alphabet, after or nn.Identity()

    def forward(self, latents):
        indices = (latents.sigmoid() * (torch.tensor(self.alphabet) - 1)).round().long()
        return Transmission(self.decode(indices), indices, latents.new_zeros(()))

    def decode(self, indices):
        return self.after(indices / 2 - 1)


def channel(name, seed=0, **changes):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        chosen = {"latent_dim": 8, "codebook_size": 5, **changes}
        return build_channel(ChannelSettings(channel=name, **chosen))


def spoken(channel, shape=(3, 2, 2), fingerprint="speaker", seed=0):
    channel.generator = torch.Generator().manual_seed(seed)
    latents = torch.randn(*shape, channel.input_dim, generator=channel.generator)
    with torch.no_grad():
        return Message.from_transmissions(channel, [channel.eval()(latents)], fingerprint)


def crossed(codebook):
    return Codebook.from_bytes(codebook.to_bytes())


def assert_same(got, wanted, tolerance=0):
    pairs = [(message.vectors, message.indices) for message in (got, wanted)]
    torch.testing.assert_close(*pairs, rtol=tolerance, atol=tolerance)
    assert (got.bits, got.rate, got.fingerprint) == (wanted.bits, wanted.rate, wanted.fingerprint)


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("ae", 64 * 32),
        ("vae", 64 * 32),
        ("vq32", 32 * 9),
        ("fsq8", 8 * 3),
        ("rvq4", 4 * 9),
        ("gumbel4", 4 * 9),
        ("hybrid_ae_vq8", 32 * 32 + 8 * 9),
        ("masked_vae", 32 * 32),
        ("masked_vq8", 8 * 9),
    ],
)
def test_bits_are_counted_and_are_the_size_of_the_bytes(name, bits):
    message = spoken(channel(name, latent_dim=64, codebook_size=512), (8, 7, 7))
    assert (message.bits, message.channel_uses, message.snr_db) == (49 * bits, 0, None)
    assert 0 < len(message.to_bytes()) - message.bits < 80


def test_a_users_24_indices_of_8_levels_cost_3528_bits():
    message = spoken(Levels(), (8, 7, 7))
    assert message.bits == 3528 and 3528 < len(message.to_bytes()) < 3528 + 80


def test_an_analogue_message_counts_channel_uses():
    message = spoken(channel("awgn-2.5", latent_dim=64), (1, 7, 7))
    assert (message.bits, message.channel_uses, message.snr_db) == (None, 49 * 32, -2.5)
    assert np.isnan(message.coded_bits)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"alphabet": ()}, "does not say what they range over"),
        ({"alphabet": 8}, "one whole size for each index"),
        ({"alphabet": (8.0, 8.0)}, "one whole size for each index"),
        ({"alphabet": (8,)}, "Return 1 for each vector"),
        ({"alphabet": (8, 2)}, "do not fit Levels's alphabet"),
        ({"decode": lambda indices: indices * 1.0}, "does not give the vectors"),
        ({"decode": lambda indices: Channel.decode(Levels(), indices)}, "has no decode"),
        ({"dim": 3}, "states dim=3"),
    ],
)
def test_a_channel_that_misstates_its_rate_is_refused(changes, cause):
    mine = Levels((8, 8))
    sent = mine(torch.linspace(-3, 3, 16).view(2, 2, 2, 2))
    vars(mine).update(changes)
    with pytest.raises(IsolectError, match=cause):
        Message.from_transmissions(mine, [sent])


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=8)
@given(
    shape=st.tuples(st.integers(1, 30), st.integers(1, 2), st.integers(1, 2)),
    size=st.sampled_from([1, 2, 5, 257]),
    value_bits=st.sampled_from([1, 8, 16, 32]),
    entropy_coded=st.booleans(),
)
def test_every_message_crosses_as_bytes(name, shape, size, value_bits, entropy_coded):
    speaker = channel(name, codebook_size=size)
    whole = spoken(speaker, shape).rounded(value_bits)
    for message in whole, whole[:0]:
        data = message.to_bytes(entropy_coded)
        for reader in speaker, crossed(message.codebook):
            assert_same(Message.from_bytes(data, reader), message)


@pytest.mark.parametrize("name", ["vq2", "rvq2", "gumbel2", "hybrid_ae_vq2", "masked_vq2"])
def test_the_codes_alone_read_a_message_and_another_agents_do_not(name):
    speaker, message = channel(name), spoken(channel(name))
    codes = speaker.codebook
    for reader in codes, codes.numpy(), codes.numpy().astype(">f8"):
        assert_same(Message.from_bytes(message.to_bytes(), reader), message)
    for other in channel(name, seed=1), channel(name, codebook_size=6):
        for reader in other, other.codebook, crossed(spoken(other).codebook):
            with pytest.raises(IsolectError, match="another codebook"):
                Message.from_bytes(message.to_bytes(), reader)
    for reader in None, "codes", codes.flatten():
        with pytest.raises(IsolectError, match="Pass the speaker"):
            Message.from_bytes(message.to_bytes(), reader)


@pytest.mark.parametrize("name", ["ae", "fsq3"])
def test_another_speaker_is_refused_by_its_fingerprint(name):
    data = spoken(channel(name)).to_bytes()
    agent = SimpleNamespace(channel=channel(name), fingerprint="speaker")
    assert Message.from_bytes(data, agent).fingerprint == "speaker"
    agent.fingerprint = "stranger"
    with pytest.raises(IsolectError, match=r"another speaker.*'speaker', not 'stranger'"):
        Message.from_bytes(data, agent)


def test_a_linear_decode_crosses_as_tables():
    message = spoken(Levels((8, 5, 5, 3), nn.Linear(4, 16), dim=16), (8, 7, 7))
    data = message.to_bytes()
    assert message.bits == 49 * (3 + 3 + 3 + 2) and len(data) < message.bits + 100
    assert_same(Message.from_bytes(data, crossed(message.codebook)), message, 1e-5)


class RareInterplay(nn.Module):
    def forward(self, values):
        return values + (values == 2.5).all(dim=-1, keepdim=True)


def test_any_other_decode_sends_its_vectors_too():
    opaque = spoken(Levels((8,) * 6, nn.Softmax(dim=-1)))
    rare = Levels((8,) * 6, RareInterplay())
    unforeseen = Message.from_transmissions(rare, [rare(torch.full((3, 2, 2, 6), 9.0))])
    assert opaque.codebook.tables is None and unforeseen.codebook.tables is not None
    for message in opaque, unforeseen:
        data = message.to_bytes()
        assert message.bits == 4 * 6 * 3 and len(data) > 4 * message.vectors.numel()
        assert_same(Message.from_bytes(data, crossed(message.codebook)), message)


def test_a_message_of_format_1_still_opens():
    data, known = (OLD / "message.bin").read_bytes(), json.loads((OLD / "message.json").read_text())
    codes = torch.tensor(known["codebook"])
    message = Message.from_bytes(data, codes)
    assert message.indices.tolist() == known["indices"] and message.bits == known["bits"]
    assert message.vectors.tolist() == known["vectors"]
    assert_same(Message.from_bytes(message.to_bytes(), codes), message)
    for spoilt in data[:-1], data[:10], data[:-1] + b"\xff":
        with pytest.raises(IsolectError, match="damaged"):
            Message.from_bytes(spoilt, codes)
    with pytest.raises(IsolectError, match="another codebook"):
        Message.from_bytes(data, codes[:4])


@pytest.mark.parametrize("name", ["ae", "hybrid_ae_vq2"])
def test_every_changed_or_missing_byte_is_refused(name):
    message = spoken(channel(name), (1, 1, 2))
    readers = {
        message.to_bytes(): lambda data: Message.from_bytes(data, message.codebook),
        message.codebook.to_bytes(): Codebook.from_bytes,
    }
    for data, read in readers.items():
        for place, byte in enumerate(data):
            changed = [data[:place] + bytes([new]) + data[place + 1 :] for new in (0, byte ^ 3)]
            for spoilt in {*changed, data[:place]} - {data}:
                with pytest.raises(IsolectError, match="damaged"):
                    read(spoilt)


def test_a_later_version_asks_for_an_upgrade():
    with pytest.raises(IsolectError, match=r"version 3.*Upgrade"):
        Message.from_bytes(b"ISM3" + checksum(b"ISM3"))


@pytest.fixture(scope="module")
def examples():
    messages = [spoken(channel(name), (20, 1, 2)) for name in ("awgn0", "hybrid_ae_vq2", "rvq2")]
    messages += [messages[1].rounded(2), spoken(Levels((8, 3), nn.Softmax(dim=-1)))]
    return [(m.codebook, data) for m in messages for data in (m.to_bytes(), m.to_bytes(True))]


@settings(max_examples=600)
@given(
    number=st.integers(0, 9),
    of_codebook=st.booleans(),
    edits=st.lists(
        st.tuples(st.integers(-20, 90), st.integers(0, 4), st.binary(max_size=4)), max_size=3
    ),
)
def test_malformed_bytes_with_a_right_checksum_are_read_or_refused(
    examples, number, of_codebook, edits
):
    codebook, data = examples[number]
    data = codebook.to_bytes() if of_codebook else data
    body = bytearray(data[4:-8])
    for place, length, new in edits:
        body[place : place + (length or len(new))] = new
    try:
        if of_codebook:
            codebook = Codebook.from_bytes(seal(b"ISC", body))
        else:
            data = seal(b"ISM", body)
        data = examples[number][1] if of_codebook else data
        message = Message.from_bytes(data, codebook, fingerprint="speaker", max_values=10_000)
    except IsolectError:
        assert edits
    else:
        assert message.vectors.isfinite().all() and message.vectors.numel() <= 10_000


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ((2**31, 7, 7, 8, 8, 0, 0), "past the limit"),
        ((0, 2**31, 2**31, 8, 8, 0, 0), "past the limit"),
        ((1, 1, 1, 2**31, 8, 0, 0), "past the limit"),
        ((1, 1, 1, 8, 0, 0, 2**31), "past the limit"),
        ((1, 1, 1, 8, 0, 0, 1, 8, 2**31), "past the limit"),
        ((1, 1, 1, 8, 0, 0, 1, 2**31, 1), "past the limit"),
        ((2**24, 1, 1, 8, 8, 0, 0, 32), "shorter than its header says"),
    ],
)
def test_sizes_are_refused_before_anything_is_allocated(sizes, cause):
    data = seal(b"ISM", struct.pack(f"<{len(sizes)}I", *sizes))
    tracemalloc.start()
    try:
        with pytest.raises(IsolectError, match=cause):
            Message.from_bytes(data)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_a_diverged_speaker_sends_no_bytes():
    with pytest.raises(IsolectError, match="diverged"):
        Message(torch.full((1, 1, 1, 2), torch.nan)).to_bytes()


def test_entropy_coded_bytes_come_near_the_entropy_and_decode_again():
    # Each index takes 4 of its 64 codes, with an entropy of 1.75 bits.
    drawn = np.random.default_rng(0).choice(4, (500, 4, 4, 2), p=[0.5, 0.25, 0.125, 0.125])
    codes, indices = torch.arange(64.0)[:, None], torch.from_numpy(drawn + np.array([0, 40]))
    message = Message(indices.float(), indices, codes)
    data = message.to_bytes(entropy_coded=True)
    assert message.bits == 32 * 6 and message.coded_bits == 8 * len(data) / 500
    assert 32 * 1.72 < message.coded_bits < 32 * 1.85
    assert_same(Message.from_bytes(data, codes), message)


@given(
    alphabet=st.lists(st.sampled_from([1, 2, 3, 256, 70_000, 2**24]), max_size=4),
    rows=st.integers(0, 40),
    last=st.booleans(),
)
def test_symbols_of_any_alphabets_pack_and_unpack(alphabet, rows, last):
    sizes = np.array(alphabet, int)
    symbols = np.random.default_rng(rows).integers(last * (sizes - 1), sizes, (rows, len(sizes)))
    even, coded = pack(symbols, alphabet), pack(symbols, alphabet, entropy_coded=True)
    assert len(coded) <= len(even)
    assert all(np.array_equal(unpack(data, rows, alphabet), symbols) for data in (even, coded))


def column(*values):
    return Message(torch.tensor(values).view(-1, 1, 1, 1))


def test_values_round_to_the_nearest_of_256_levels_and_clip_beyond_them():
    rounded = column(3.4, 3.6, -9.0, 300.0).rounded(like=column(0.0, 255.0))
    assert rounded.vectors.flatten().tolist() == [3, 4, 0, 255] and rounded.bits == 8


def test_one_bit_of_a_gaussian_comes_near_the_best_possible():
    values = torch.randn(5000, 1, 1, 2, generator=torch.Generator().manual_seed(0))
    error = (Message(values).rounded(1).vectors - values).square().mean()
    assert error == pytest.approx(1 - 2 / torch.pi, rel=0.1)


def test_flipping_every_bit_mirrors_levels():
    plain = column(0.0, 5.0, 255.0)
    assert plain.rounded().flipped(1).vectors.flatten().tolist() == [255, 250, 0]
    with pytest.raises(IsolectError, match="infinite"):
        plain.flipped(0.1)


def test_noise_flips_a_users_indices_and_not_its_values():
    message = spoken(Levels((8, 4, 3), nn.Softmax(dim=-1)))
    flipped = message.flipped(1)
    wanted = (torch.tensor([7, 3, 3]) - message.indices) % torch.tensor([8, 4, 3])
    assert torch.equal(flipped.indices, wanted)
    assert torch.equal(flipped.vectors, (wanted / 2 - 1).softmax(dim=-1))


def test_noise_reaches_both_halves_of_a_hybrid_and_not_the_masked_half():
    hybrid = channel("hybrid_ae_vq2", codebook_size=4)
    message = spoken(hybrid).rounded()
    values, codes = message.flipped(1).vectors.split(4, dim=-1)
    ends = message.rounding.low + message.rounding.high
    torch.testing.assert_close(values, ends - message.vectors[..., :4])
    assert torch.equal(codes, hybrid.codebook[3 - message.indices].flatten(-2))
    assert not spoken(channel("masked_ae")).rounded().flipped(1).vectors[..., 4:].any()


def test_bits_flip_independently_at_the_given_rate():
    zeros = torch.zeros(40000, 1, dtype=torch.int64)
    flipped = flip_bits(zeros, [2], 0.1, torch.Generator().manual_seed(0))
    shares = (flipped[:, 0].bincount() / 40000).tolist()
    assert shares == pytest.approx([0.81, 0.09, 0.09, 0.01], abs=5e-3)


def test_vectors_without_their_indices_are_counted_and_sent_as_floats():
    coded = Message(torch.zeros(3, 2, 2, 4), torch.zeros(3, 2, 2, 2).long(), torch.zeros(8, 2))
    bare = Message(torch.arange(48.0).view(3, 2, 2, 4), codebook=coded.codebook)
    assert (coded.bits, bare.bits) == (2 * 2 * 2 * 3, 2 * 2 * 4 * 32)
    assert torch.equal(Message.from_bytes(bare.to_bytes()).vectors, bare.vectors)
