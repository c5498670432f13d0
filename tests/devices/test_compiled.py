"""A stack's step under torch.compile: as C++ on the CPU and, given a GPU, as a CUDA graph."""

import numpy as np
import pytest
import torch
from torch._inductor.utils import run_and_get_code

import isolect
from isolect import IsolectError
from isolect.accelerators.gpu.compiling import compiled
from isolect.training.loop import run_trainers
from isolect.training.preparation import prepare_trainers
from isolect.training.settings import settings_at

SETS = [range(0, 100), range(100, 200), range(200, 300)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("channel", "recipe"), [("vq2", "reference"), ("hybrid_vae_vq4", "robust")]
)
def test_compiling_changes_no_result_and_stores_no_distances(
    either_device, digits, channel, recipe
):
    def trained(compile):
        sizes = {"latent_dim": 16, "codebook_size": 37, "steps": 4, "agents_at_once": 3}
        chosen = {"channel": channel, "recipe": recipe, "precision": "float32", "compile": compile}
        settings = settings_at("smoke", **sizes, **chosen)
        (stack,) = prepare_trainers(
            digits[0], SETS, settings, 0, snapshots=True, device=either_device
        )
        run_trainers([stack])
        return stack.traces

    # On a GPU, a step that cannot be captured as a CUDA graph is then an error.
    strict = {"triton.cudagraph_or_error": either_device.type == "cuda"}
    with torch._inductor.config.patch(strict):
        found, (code,) = run_and_get_code(trained, True)
    for trace, expected in zip(found, trained(False), strict=True):
        # On the first step only a near tie between codes can go the other way.
        assert trace["loss"][0] == pytest.approx(expected["loss"][0], rel=1e-4)
        assert trace["counts"][0].argmax() == expected["counts"][0].argmax()
        for name in ("loss", "channel_loss", "quantisation_loss"):
            np.testing.assert_allclose(trace[name], expected[name], rtol=0.01)
        assert np.median(np.abs(trace["codebook"] / expected["codebook"] - 1)) < 1e-3
    allocated = [line for line in code.splitlines() if "= empty_strided" in line]
    assert any("37" in line for line in allocated)
    # A matrix of distances would have a row for each of 16 x 49 vectors' segments.
    assert not [line for line in allocated if "784, 37)" in line or "3136, 37)" in line]


@pytest.mark.slow
def test_one_process_can_compile_more_stacks_than_torch_would_recompile(monkeypatch):
    compile = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda step, options, **rest: compile(step, backend="eager", **rest)
    )
    sums = [compiled(torch.sum)(torch.ones(size)).item() for size in range(2, 14)]
    assert sums == list(range(2, 14))


def test_a_missing_compiler_names_the_setting(digits, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no compiler\nand a page of detail")

    monkeypatch.setattr(torch, "compile", fail)
    with pytest.raises(IsolectError, match=r"\(no compiler\).*set compile to false"):
        isolect.train_isolated(digits[0], SETS, "ae", "smoke", agents_at_once=3, compile=True)
