import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import isolect
from isolect import IsolectError

# Few distinct values, so that ties and duplicates are common.
POINTS = arrays(np.float64, (6, 2), elements=st.sampled_from([0.0, 0.5, 1.0]))


@given(POINTS, POINTS, st.integers(1, 5))
def test_the_lewis_game_equals_playing_every_round(pictures, samples, distractors):
    wins = []
    for right, picture in enumerate(pictures):
        distances = np.square(samples - picture).sum(axis=1)
        for others in combinations(np.delete(distances, right), distractors):
            shown = np.array([distances[right], *others])
            wins.append((shown[0] == shown.min()) / (shown == shown.min()).sum())
    assert isolect.lewis_game(pictures, samples, distractors).accuracy == pytest.approx(
        np.mean(wins)
    )


def test_a_deaf_listener_scores_chance_and_a_perfect_one_wins(held_out):
    deaf = np.broadcast_to(held_out.mean(axis=0) / 255, held_out.shape)
    assert isolect.lewis_game(deaf, held_out) == pytest.approx((0.1, 0.1))
    assert isolect.lewis_game(held_out / 255, held_out, 59) == pytest.approx((1, 1 / 60))


def test_many_distractors_among_many_samples_do_not_overflow():
    samples = np.random.default_rng(0).random((1500, 2))
    assert isolect.lewis_game(0 * samples, samples, 749).accuracy == pytest.approx(1 / 750)


def test_psnr_entropy_and_perplexity_by_hand():
    assert [isolect.psnr(loss) for loss in (1, 0.01, 0)] == [0, 20, math.inf]
    assert isolect.code_entropy([7, 7, 2, 500]) == 1.5
    assert isolect.perplexity(np.arange(24).reshape(2, 3, 4) % 8) == pytest.approx(8)


def test_topographic_similarity_tells_a_compositional_language_from_an_arbitrary_one():
    meanings = np.array([[i >> place & 1 for place in range(8)] for i in range(256)])
    spelled = np.where(meanings, 90, 3) + np.arange(8)
    assert isolect.topographic_similarity(meanings, spelled) == pytest.approx(1)
    assert isolect.topographic_similarity(meanings, -2.5 * meanings) == pytest.approx(1)
    assert (
        abs(isolect.topographic_similarity(meanings, np.random.default_rng(0).permutation(spelled)))
        < 0.1
    )
    assert math.isnan(isolect.topographic_similarity(meanings, 0 * spelled))


@pytest.mark.parametrize(
    ("measure", "arguments", "complaint"),
    [
        ("lewis_game", (np.zeros((5, 2)), np.zeros((5, 2))), "1 to 4"),
        ("lewis_game", (np.zeros((5, 2)), np.zeros((4, 2))), "equally many"),
        ("lewis_game", (np.zeros((5, 2)), np.zeros((5, 3))), "differ in size"),
        ("lewis_game", (np.full((5, 2), np.nan), np.zeros((5, 2))), "NaN"),
        ("topographic_similarity", (np.zeros((2, 2)), np.zeros((2, 2))), "at least 3"),
        ("code_entropy", ([],), "no indices"),
        ("code_entropy", (None,), "no indices"),
        ("perplexity", (np.zeros(3),), "no indices"),
        ("psnr", (-1,), "0 or more"),
    ],
)
def test_bad_input_is_named(measure, arguments, complaint):
    with pytest.raises(IsolectError, match=complaint):
        getattr(isolect, measure)(*arguments)
