import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from isolect import IsolectError, MultiTokenQuantizer
from isolect.channels import quantizer as module
from isolect.channels.kmeans import PATIENCE


@pytest.fixture(autouse=True, params=[True, False], ids=["kernels", "torch"])
def on_both_paths(request, monkeypatch):
    monkeypatch.setattr(MultiTokenQuantizer, "use_kernels", request.param)


def with_codes(codes, tokens, recipe="robust", counts=1.0):
    """A quantizer that has begun to learn, with one-value codes and a decay of one half."""
    codes = torch.tensor(codes)[:, None]
    quantizer = MultiTokenQuantizer(tokens, tokens, len(codes), decay=0.5, recipe=recipe)
    quantizer.codebook.copy_(codes)
    quantizer.counts.fill_(counts)
    quantizer.sums.copy_(codes * counts)
    quantizer.updates.fill_(1)
    return quantizer


def test_robust_searches_all_tokens_before_one_update():
    quantizer = with_codes([0.0, 10.0], tokens=2)
    quantized, indices, loss = quantizer(torch.tensor([[4.0, 5.5]]))
    assert indices.tolist() == [[0, 1]]
    assert quantized.tolist() == [[0.0, 10.0]]
    assert loss.item() == pytest.approx(0.25 * (4**2 + 4.5**2) / 2)
    # Counts stay (1 + 1) / 2, and the sums become (0 + 4) / 2 and (10 + 5.5) / 2.
    assert quantizer.codebook.flatten().tolist() == pytest.approx([2.0, 7.75], rel=1e-4)


def test_reference_updates_after_each_token_in_order():
    quantizer = with_codes([0.0, 10.0], tokens=2, recipe="reference")
    quantized, indices, _ = quantizer(torch.tensor([[4.0, 5.5]]))
    # The first token moves code 0 to 2, which then is nearer to 5.5 than 10 is.
    assert indices.tolist() == [[0, 0]]
    assert quantized[0].tolist() == pytest.approx([0.0, 2.0], rel=1e-4)
    assert quantizer.counts.tolist() == pytest.approx([1.0, 0.25], rel=1e-4)
    assert quantizer.codebook.flatten().tolist() == pytest.approx([3.75, 10.0], rel=1e-4)


def test_reference_flings_an_unused_code_away_on_the_first_update():
    quantizer = with_codes([0.0, 10.0], tokens=1, recipe="reference", counts=0.0)
    quantizer.sums.fill_(1.0)
    quantizer(torch.tensor([[3.0]]))
    # (1 + 3) / 2 over a count of 1 / 2, and 1 / 2 over Laplace's 1e-5.
    assert quantizer.codebook.flatten().tolist() == pytest.approx([4.0, 5e4], rel=1e-3)


def test_robust_starts_from_the_data():
    latents = torch.randn(50, 4) + 100
    quantized, _, _ = MultiTokenQuantizer(4, 2, 16)(latents)
    assert set(map(tuple, quantized.view(-1, 2).tolist())) <= set(
        map(tuple, latents.view(-1, 2).tolist())
    )


@pytest.mark.parametrize(("recipe", "expected"), [("robust", 1.0), ("reference", 1000.0)])
def test_only_robust_restarts_a_dead_code(recipe, expected):
    quantizer = with_codes([0.0, 1000.0], tokens=1, recipe=recipe)
    for _ in range(PATIENCE):
        assert quantizer.codebook[1].item() > 900
        quantizer(torch.ones(4, 1))
    assert quantizer.codebook[1].item() == pytest.approx(expected, rel=1e-2)


def test_an_unused_code_never_becomes_denormal():
    quantizer = with_codes([0.0, 1e6], tokens=1, recipe="reference")
    for _ in range(160):
        quantizer(torch.zeros(1, 1))
        assert not 0 < quantizer.sums[1].item() < torch.finfo(torch.float32).tiny
    assert quantizer.sums[1].item() == 0


@pytest.mark.parametrize("recipe", ["robust", "reference"])
@pytest.mark.parametrize("at_once", [7, 1 << 22])
def test_gradients_pass_straight_through_and_the_loss_pulls_toward_the_codes(
    recipe, at_once, monkeypatch
):
    monkeypatch.setattr(module, "_VALUES_AT_ONCE", at_once)
    latents, upstream = torch.randn(3, 5, 8, requires_grad=True), torch.randn(3, 5, 8)
    quantized, _, loss = MultiTokenQuantizer(8, 4, 6, commitment=0.5, recipe=recipe)(latents)
    gap = (latents - quantized).detach()
    assert loss.item() == pytest.approx(0.5 * gap.square().mean().item(), rel=1e-5)
    assert torch.equal(torch.autograd.grad(quantized, latents, upstream, True)[0], upstream)
    torch.testing.assert_close(torch.autograd.grad(loss, latents)[0], gap / 120)


def test_the_output_may_be_changed_in_place():
    latents = torch.randn(4, 8, requires_grad=True)
    quantized, _, _ = MultiTokenQuantizer(8, 2, 4)(latents)
    quantized.mul_(3).sum().backward()
    assert torch.equal(latents.grad, torch.full((4, 8), 3.0))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    leading=st.lists(st.integers(0, 4), max_size=3),
    tokens=st.sampled_from([1, 2, 4]),
    dtype=st.sampled_from([torch.float32, torch.float64, torch.bfloat16]),
)
def test_evaluation_changes_nothing_and_indices_decode_to_the_output(leading, tokens, dtype):
    quantizer = MultiTokenQuantizer(4, tokens, 9).eval()
    before = {name: value.clone() for name, value in quantizer.state_dict().items()}
    quantized, indices, loss = quantizer(torch.randn(*leading, 4, dtype=dtype))
    assert indices.shape == (*leading, tokens)
    assert loss.shape == () and loss.isfinite()
    assert torch.equal(quantizer.decode(indices).to(dtype), quantized)
    torch.testing.assert_close(dict(quantizer.state_dict()), before, rtol=0, atol=0)


def test_a_loaded_quantizer_does_not_start_again_from_data():
    loaded = MultiTokenQuantizer(1, 1, 2)
    loaded.load_state_dict(with_codes([0.0, 10.0], tokens=1).state_dict())
    assert loaded(torch.tensor([[8.0]]))[0].item() == 10.0


def test_the_equal_count_takes_one_token_of_each_vector():
    quantizer = with_codes([0.0, 10.0], tokens=2)
    quantizer(torch.tensor([[0.0, 10.0], [0.0, 0.0], [0.0, 10.0]]))
    assert quantizer.statistics()["counts"].tolist() == [4, 2]
    assert quantizer.statistics()["counts_equal"].tolist() == [3, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultiTokenQuantizer(64, 5), "does not split into 5"),
        (lambda: MultiTokenQuantizer(64, 0), "tokens=0"),
        (lambda: MultiTokenQuantizer(64, decay=1.0), "decay=1.0"),
        (lambda: MultiTokenQuantizer(64, recipe="fast"), "robust. or .reference"),
        (lambda: MultiTokenQuantizer(64)(torch.zeros(2, 64, 7, 7)), "channel axis last"),
        (lambda: MultiTokenQuantizer(4, 2).decode(torch.zeros(3, 4)), "takes 2 indices"),
        (lambda: MultiTokenQuantizer(4).half()(torch.zeros(3, 4)), "stay float32"),
    ],
)
def test_bad_use_names_its_cause(call, message):
    with pytest.raises(IsolectError, match=message):
        call()
