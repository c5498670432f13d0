from itertools import permutations

import numpy as np
import pytest
import torch
from torch import nn

import isolect
from isolect import IsolectError, Message
from isolect.evaluation import pairs as module


class Times(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return self.factor * x


DIALECTS = [(Times(1), Times(1)), (Times(2), Times(0.5))]
BLACK_AND_WHITE = np.array([[[0]], [[255]]], np.uint8)


def test_losses_of_two_dialects_worked_out_by_hand():
    table = isolect.cross_validate(DIALECTS, BLACK_AND_WHITE)
    assert table[["speaker", "listener"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    # White is heard as 1, 1/2, 2 and 1; black always as 0.
    assert table["loss"].tolist() == pytest.approx([0, 0.125, 0.5, 0])
    assert table["shuffled_loss"].tolist() == pytest.approx([1, 0.625, 2.5, 1])
    assert table["blind_loss"].tolist() == pytest.approx([0.25] * 4)


def test_a_handshake_stands_between_strangers_only():
    def silence(speaker, listener):
        return lambda message: Message(torch.zeros_like(message.vectors))

    table = isolect.cross_validate(DIALECTS, BLACK_AND_WHITE, handshake=silence)
    assert table["loss"].tolist() == pytest.approx([0, 0.5, 0.5, 0])


@pytest.mark.parametrize("values_at_once", [10_000, 1 << 24])
def test_the_table_agrees_with_speaking_and_listening(digits, values_at_once, monkeypatch):
    monkeypatch.setattr(module, "_VALUES_AT_ONCE", values_at_once)
    images, held_out = digits[0], digits[0][-9:]
    agents = isolect.train_isolated(images, [range(50), range(50, 100)], "vq2", "smoke")
    for row in isolect.cross_validate(agents, held_out).itertuples():
        message = agents[row.speaker].speak(held_out)
        pictures, wanted = agents[row.listener].listen(message), held_out / 255
        crossed = [np.square(pictures[a] - wanted[b]).mean() for a, b in permutations(range(9), 2)]
        assert row.loss == pytest.approx(np.square(pictures - wanted).mean(), rel=1e-4)
        assert row.shuffled_loss == pytest.approx(np.mean(crossed), rel=1e-4)
        assert row.blind_loss == pytest.approx(wanted.var(axis=0).mean(), rel=1e-4)
        assert row.codes_used == len(message.indices.unique())


def test_a_mask_zeroes_the_other_half_of_a_hybrid(digits):
    images = digits[0][:20]
    (agent,) = isolect.train_isolated(images, [range(20)], "hybrid_ae_vq2", "smoke")
    vectors = agent.speak(images).vectors
    vectors[..., :32] = 0
    loss = isolect.cross_validate([agent], images, mask="discrete")["loss"].item()
    assert loss == pytest.approx(np.square(agent.listen(vectors) - images / 255).mean(), rel=1e-4)


def test_latents_of_different_sizes_point_to_the_handshake(digits):
    agents = [
        isolect.train_isolated(digits[0], [range(20)], "ae", "smoke", steps=1, latent_dim=dim)[0]
        for dim in (16, 32)
    ]
    with pytest.raises(IsolectError, match=r"isolect\.handshake"):
        isolect.cross_validate(agents, digits[0][:4])
