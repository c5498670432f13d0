import numpy as np
import pytest
import torch
from torch import nn

import isolect
from isolect import Agent, IsolectError, Message


def briefly_trained(shape, channel="vq4"):
    samples = np.random.default_rng(0).integers(256, size=(20, *shape), dtype=np.uint8)
    return isolect.train_isolated(samples, [range(20)], channel, "smoke", steps=2)[0], samples


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 1), (7, 10, 3), (1, 1), (5,)])
def test_pictures_are_shaped_like_the_samples(shape):
    agent, samples = briefly_trained(shape)
    pictures = agent.listen(agent.speak(samples))
    assert pictures.shape == samples.shape and pictures.dtype == np.float32


def test_a_message_does_not_depend_on_its_batch_or_on_how_samples_are_held():
    agent, samples = briefly_trained((8, 8))
    whole = agent.speak(samples)
    assert torch.equal(agent.speak(samples[3:4]).indices, whole[3].indices)
    assert torch.equal(agent.speak(torch.from_numpy(samples) / 255).indices, whole.indices)
    assert torch.equal(agent.speak(samples[::-1]).indices, whole.indices.flip(0))


@pytest.mark.parametrize("channel", ["ae", "vq4", "vae", "hybrid_vae_vq2", "masked_vq2"])
def test_a_saved_agent_speaks_and_listens_as_before(channel, tmp_path):
    agent, samples = briefly_trained((8, 8, 3), channel)
    isolect.save_agent(agent, tmp_path / "agent.safetensors")
    state = torch.get_rng_state()
    loaded = isolect.load_agent(tmp_path / "agent.safetensors")
    assert torch.equal(torch.get_rng_state(), state)
    assert loaded.settings == agent.settings
    assert np.array_equal(loaded.listen(loaded.speak(samples)), agent.listen(agent.speak(samples)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-10], "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "no longer match"),
        (lambda data: data.replace(b'version\\": 2', b'version\\": 9'), "version 9.*Upgrade"),
        (lambda data: b"", "damaged"),
    ],
)
def test_a_spoilt_checkpoint_is_named_and_not_used(spoil, message, tmp_path):
    path = tmp_path / "agent.safetensors"
    isolect.save_agent(briefly_trained((4, 4))[0], path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(IsolectError, match=f"agent.safetensors.*{message}"):
        isolect.load_agent(path)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros((2, 9, 8), np.uint8), r"shape \(8, 8\)"),
        (np.zeros((8, 8), np.uint8), "Pass a batch"),
        (np.zeros((0, 8, 8), np.uint8), "one or more"),
        (np.full((2, 8, 8), 255.0), "0..1 scale"),
        (np.full((2, 8, 8), np.nan), "NaN"),
        (np.zeros((2, 8, 8), np.int64), "no known range"),
    ],
)
def test_unusable_samples_are_refused(samples, message):
    with pytest.raises(IsolectError, match=message):
        briefly_trained((8, 8))[0].speak(samples)


def test_own_modules_see_channels_first_and_are_left_as_they_were():
    encoder = nn.Sequential(nn.Conv2d(3, 5, 2, 2), nn.BatchNorm2d(5), nn.Flatten())
    decoder = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(30, 72), nn.Unflatten(1, (3, 4, 6)))
    images = np.random.default_rng(0).integers(256, size=(7, 4, 6, 3), dtype=np.uint8)
    agent = Agent.from_modules(encoder, decoder, (4, 6, 3))
    message = agent.speak(images)
    pictures = agent.listen(message)
    assert encoder[1].training and encoder[1].num_batches_tracked == 0
    assert message.vectors.min() < 0
    expected = decoder(encoder.eval()(torch.from_numpy(images).permute(0, 3, 1, 2) / 255))
    np.testing.assert_allclose(pictures, expected.detach().permute(0, 2, 3, 1), atol=1e-6)


def test_own_modules_that_do_not_fit_are_refused():
    with pytest.raises(IsolectError, match="do not fit samples of shape"):
        Agent.from_modules(nn.Conv2d(1, 2, 1), nn.Conv2d(2, 1, 3), (8, 8))


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 32, 20), (8, 16, 16)])
def test_images_with_their_channels_first_are_refused(shape):
    with pytest.raises(IsolectError, match="channels first"):
        briefly_trained(shape)


def table(change):
    rows = np.random.default_rng(0).random((40, 20))
    change(rows)
    return rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table(lambda r: np.copyto(r, 255 * r * (r > 0.9))), "0..1 scale, but these run"),
        (table(lambda r: np.copyto(r, (r - 0.45) / r.std())), "0..1 scale, but these run"),
        (table(lambda r: r[:, 3].__imul__(80)), "column 3 run from"),
        (table(lambda r: r.__setitem__((7, 2), 9999)), "Row 7 holds 9999 in column 2"),
        ([np.zeros((4, 4)), np.zeros((5, 4))] * 20, "one shape"),
    ],
)
def test_unscaled_tables_and_ragged_images_are_refused(rows, message):
    with pytest.raises(IsolectError, match=message):
        isolect.train_isolated(rows, [range(40)], "ae", "smoke")


def test_harmless_oddities_are_taken():
    agent, samples = briefly_trained((8, 8), "ae")
    expected = agent.speak(samples).vectors
    for held in (np.float32(samples / 255 * 1.0000002), (samples / 255).astype(">f8")):
        torch.testing.assert_close(agent.speak(held).vectors, expected, atol=0.01, rtol=0)
    assert np.array_equal(agent.listen(expected.numpy().astype(">f4")), agent.listen(expected))
    stray = np.float32([[0.5, 0.2, 30, 0.1, 1.2]])  # a held-out row, outside the training range
    assert len(briefly_trained((5,))[0].speak(stray)) == 1


def test_a_listener_takes_its_own_bytes_and_refuses_what_is_no_message():
    agent, samples = briefly_trained((8, 8), "vq64")
    message = agent.speak(samples)
    assert np.array_equal(agent.listen(message.to_bytes()), agent.listen(message))
    with pytest.raises(IsolectError, match="as indices are"):
        agent.listen(message.indices)
    with pytest.raises(IsolectError, match="NaN"):
        agent.listen(Message(message.vectors / 0 * 0))
    with pytest.raises(IsolectError, match="another listener"):
        agent.listen(Message(message.vectors, listener="0" * 16))


def test_a_larger_image_is_drawn_as_its_parts_would_be():
    agent, _ = briefly_trained((32, 32), "ae")
    large = np.random.default_rng(1).integers(256, size=(2, 32, 96), dtype=np.uint8)
    message = agent.speak(large)
    drawn, part = agent.listen(message), agent.listen(agent.speak(large[..., :32]))
    assert drawn.shape == large.shape
    np.testing.assert_allclose(drawn[..., :4], part[..., :4], atol=0.01)
    with pytest.raises(IsolectError, match="Translate them first"):
        agent.listen(message.vectors)


def test_own_modules_may_have_a_channel_between_them():
    encoder, decoder = nn.Conv2d(1, 4, 2, 2), nn.ConvTranspose2d(4, 1, 2, 2)
    quantizer, images = isolect.MultiTokenQuantizer(4, 2, 8), torch.rand(3, 4, 4)
    codebook = quantizer.codebook.clone()
    agent = Agent.from_modules(encoder, decoder, (4, 4), channel=quantizer)
    message, before = agent.speak(images), agent.fingerprint
    segments = encoder(images[:, None]).permute(0, 2, 3, 1).reshape(-1, 2)
    assert message.indices.flatten().equal(torch.cdist(segments, codebook).argmin(dim=1))
    assert message.bits == 2 * 2 * 2 * 3 and message.fingerprint == before
    assert quantizer.training and quantizer.codebook.equal(codebook)
    decoder.bias.data += 1
    assert agent.fingerprint != before
    with pytest.raises(IsolectError, match="is no channel"):
        Agent.from_modules(encoder, decoder, (4, 4), channel="vq2")
