import pytest
import torch

from isolect import IsolectError, Message
from isolect.channels.continuous import Continuous
from isolect.translation.link import Link, flip_bits


def fitted(message, bits=8):
    return Link.fitted(Continuous(message.vectors.shape[-1]), message, bits)


def test_values_round_to_the_nearest_of_256_levels_and_clip_beyond_them():
    link = fitted(Message(torch.tensor([0.0, 255.0]).view(2, 1, 1, 1)))
    later = Message(torch.tensor([3.4, 3.6, -9.0, 300.0]).view(4, 1, 1, 1))
    assert link.carry(later).flatten().tolist() == [3, 4, 0, 255]


def test_one_bit_of_a_gaussian_comes_near_the_best_possible():
    values = torch.randn(5000, 1, 1, 2, generator=torch.Generator().manual_seed(0))
    error = (fitted(Message(values), 1).carry(Message(values)) - values).square().mean()
    assert error == pytest.approx(1 - 2 / torch.pi, rel=0.1)


def test_flipping_every_bit_mirrors_indices_and_levels():
    codebook, indices = torch.arange(8.0).view(4, 2), torch.tensor([0, 1, 3]).view(1, 1, 1, 3)
    message = Message(codebook[indices].flatten(-2), indices, codebook)
    assert fitted(message).carry(message, 1).flatten().tolist() == [6, 7, 4, 5, 0, 1]
    plain = Message(torch.tensor([0.0, 5.0, 255.0]).view(3, 1, 1, 1))
    assert fitted(plain).carry(plain, 1).flatten().tolist() == [255, 250, 0]
    with pytest.raises(IsolectError, match="infinite"):
        fitted(plain, 32).carry(plain, 0.1)


def test_bits_flip_independently_at_the_given_rate():
    flipped = flip_bits(
        torch.zeros(40000, dtype=torch.int64), 2, 0.1, torch.Generator().manual_seed(0)
    )
    assert (flipped.bincount() / 40000).tolist() == pytest.approx(
        [0.81, 0.09, 0.09, 0.01], abs=5e-3
    )
