"""What only a real GPU can show. These skip without one."""

import numpy as np
import pytest
import torch

import isolect
from isolect import IsolectError

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SETS = [range(first, first + 100) for first in range(0, 900, 20)]  # more than one stack holds


@pytest.fixture
def limit_memory():
    def limit(gigabytes):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, gigabytes * 2**30 / total))

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.slow
@pytest.mark.parametrize("compile", [False, True])
def test_default_stacks_at_paper_scale_fit_eight_gigabytes(digits, limit_memory, compile):
    limit_memory(7)  # the driver takes up to one more
    call = {"steps": 3, "device": "cuda", "compile": compile}
    assert len(isolect.train_isolated(digits[0], SETS, "vq32", "paper", **call)) == len(SETS)


def test_too_large_a_stack_names_the_setting(digits, limit_memory):
    limit_memory(1)
    call = {"steps": 1, "device": "cuda", "compile": False, "agents_at_once": len(SETS)}
    with pytest.raises(IsolectError, match="Set agents_at_once to 22"):
        isolect.train_isolated(digits[0], SETS, "vq32", "paper", **call)


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["ae", "vq1", "vq32"])
def test_losses_agree_with_float32_on_the_cpu_within_the_spread_over_seeds(digits, channel):
    def losses(**changes):
        for seed in range(5):
            agents = isolect.train_isolated(digits[0], SETS[:1], channel, seed=seed, **changes)
            yield isolect.cross_validate(agents, digits[0][900:])["loss"].item()

    exact = list(losses(device="cpu", precision="float32"))
    assert abs(np.mean(list(losses(device="cuda", compile=True))) - np.mean(exact)) < np.ptp(exact)
