import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from isolect.channels.search import nearest_codes, nearest_codes_in_torch


def squared_distances(segments, codebook):
    return np.square(segments.double().numpy()[:, None] - codebook.double().numpy()).sum(axis=2)


@pytest.mark.parametrize("search", [nearest_codes, nearest_codes_in_torch])
@given(
    count=st.integers(1, 200),
    size=st.integers(1, 70),
    dim=st.sampled_from([1, 2, 3, 4, 8, 17, 64]),
    offset=st.sampled_from([0.0, 1000.0]),
    seed=st.integers(0, 1000),
)
def test_search_equals_brute_force(search, count, size, dim, offset, seed):
    generator = torch.Generator().manual_seed(seed)
    segments = torch.randn(count, dim, generator=generator) + offset
    codebook = torch.randn(size, dim, generator=generator) + offset
    nearest = squared_distances(segments, codebook).argmin(axis=1)
    one_hot = np.eye(size)[nearest]

    found = search(segments, codebook)

    assert found.indices.tolist() == nearest.tolist()
    assert torch.equal(found.quantized, codebook[nearest])
    assert found.counts.tolist() == one_hot.sum(axis=0).tolist()
    np.testing.assert_allclose(found.sums, one_hot.T @ segments.numpy(), rtol=1e-4, atol=1e-4)


def test_a_tie_goes_to_the_first_code():
    codebook = torch.tensor([[9.0], [1.0], [5.0], [7.0], [-1.0], [1.0]])
    assert nearest_codes(torch.tensor([[0.0], [1.0]]), codebook).indices.tolist() == [1, 1]


def test_codes_flung_far_away_do_not_blur_the_near_ones():
    codebook = torch.tensor([[1e5, -1e5], [0.1001, 0.0], [0.1, 0.0]])
    assert nearest_codes(torch.tensor([[0.1, 0.0]]), codebook).indices.item() == 2


def test_segments_that_are_not_numbers_get_a_valid_index():
    segments = torch.tensor([[float("nan"), 0.0], [float("inf"), 0.0]])
    assert nearest_codes(segments, torch.randn(5, 2)).indices.tolist() == [0, 0]
