import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr

from isolect.evaluation import codebooks, metrics, traces
from isolect.evaluation.losses import mean_losses, replicates, understood


def test_a_speakers_own_listener_is_kept_out_of_its_stranger_loss():
    pairs = pd.DataFrame(
        {"listener": [0, 1, 2], "loss": [1, 4, 6], "shuffled_loss": [50, 8, 10]}
    ).assign(seed=0, speaker=0, blind_loss=7)
    losses = mean_losses(pairs, ["seed"])
    assert losses[["stranger", "shuffled", "own", "blind"]].to_numpy().tolist() == [[5, 9, 1, 7]]
    assert understood(losses) == 0.5
    assert math.isnan(understood(losses.assign(own=7)))


def test_the_spread_is_over_seeds_unless_there_is_only_one(make_pairs):
    rows, name = replicates(make_pairs({"ae": [0.1, 0.2]}), ["channel"])
    assert (rows["stranger"].tolist(), name) == (pytest.approx([0.1, 0.2]), "2 seeds")


def test_one_seeds_spread_includes_the_listeners_variation(make_pairs):
    pairs = make_pairs({"ae": [0.1]})
    pairs["loss"] = 1.0 + pairs["listener"]  # 1, 2 and 3, each from two strangers
    rows, name = replicates(pairs, ["channel"])
    assert (rows["stranger"].std(), name) == (pytest.approx(math.sqrt(4 / 5)), "pairs (one seed)")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 7), st.booleans())
def test_the_controls_match_brute_force(seed, count, as_bytes):
    rng = np.random.default_rng(seed)
    stored, y = rng.integers(256, size=(count, 2, 3), dtype=np.uint8), rng.random((count, 2, 3))
    x = stored / 255
    crossed = [np.square(y[a] - x[b]).mean() for a, b in permutations(range(count), 2)]
    blind = np.square(x - x.mean(axis=0)).mean()
    expected = [np.square(y - x).mean(), np.mean(crossed), blind]
    samples = stored if as_bytes else x
    assert list(metrics.picture_losses(y, samples).values()) == pytest.approx(expected)
    assert metrics.blind_loss(samples) == pytest.approx(blind)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(3, 12), st.integers(0, 9))
def test_topographic_similarity_of_few_samples_is_exact(seed, count, draw):
    rng = np.random.default_rng(seed)
    samples, vectors = rng.random((2, count, 5))
    expected = spearmanr(pdist(samples), pdist(vectors)).statistic
    assert metrics.topographic_similarity(samples, vectors, seed=draw) == pytest.approx(expected)


def test_topographic_similarity_of_many_samples_is_close():
    samples = np.random.default_rng(0).random((200, 6))
    indices = (samples * 3).astype(int)
    expected = spearmanr(pdist(samples), pdist(indices, "hamming")).statistic
    assert metrics.topographic_similarity(samples, indices) == pytest.approx(expected, abs=0.05)


def test_equation_5_by_hand():
    books = [np.array([[0, 0], [0, 0]]), np.array([[3, 0], [0, 0]]), np.array([[0, 0], [0, 4]])]
    assert codebooks.average_distance(books) == pytest.approx((3 + 4 + 5) / 3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(1e-4, 1e6), st.integers(1, 8))
def test_the_shape_distance_ignores_order_and_scale_and_matches_brute_force(seed, scale, width):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 12, width))
    gaps = cdist(*(book / np.linalg.norm(book) * math.sqrt(12) for book in (a, b)))
    expected = (gaps.min(0).mean() + gaps.min(1).mean()) / 2
    assert codebooks.shape_distance(a, scale * rng.permutation(b)) == pytest.approx(expected)
    assert codebooks.shape_distance(a, scale * rng.permutation(a)) == pytest.approx(0, abs=1e-6)


def test_a_code_is_not_its_own_closest_match():
    book = np.array([[2.0, 0], [3, 4]])
    assert codebooks.closest_cosine(book) == pytest.approx(0.6)
    assert codebooks.closest_cosine(book, np.array([[0.0, 5], [-1, 0]])) == pytest.approx(0.4)


def test_the_principal_plane_keeps_the_widest_directions():
    points = 7 + np.concatenate([np.diag([1.0, 3, 2]), -np.diag([1.0, 3, 2])])
    plane, shares = metrics.principal_plane(points)
    assert np.abs(plane[:3]) == pytest.approx(np.array([[0, 0], [3, 0], [0, 2]]))
    assert shares == pytest.approx([9 / 14, 4 / 14])


TRACE = {
    "step": np.array([10, 80, 100]),
    "loss": np.array([0.3, 0.2, 0.1]),
    "counts": np.array([[8, 0, 0, 0], [2, 6, 0, 0], [2, 2, 2, 2]]),
    "counts_equal": np.array([[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 2, 0]]),
}


def test_codes_used_in_each_step():
    curves = traces.curves(TRACE)
    assert curves["used_all"].tolist() == [0.25, 0.5, 1]
    assert curves["used_equal"].tolist() == [0.25] * 3


def test_usage_is_ranked_within_each_settled_step():
    usage = dict(list(traces.usage(TRACE).groupby("counting")))
    assert usage["all"]["share"].tolist() == [0.5, 0.25, 0.125, 0.125]
    assert usage["equal"]["share"].tolist() == [1, 0, 0, 0]
    assert set(usage["all"]["share_variance"]) == {3 / 64}  # the mean of 3/32 and 0
    assert set(usage["equal"]["look_ups"]) == {2}
