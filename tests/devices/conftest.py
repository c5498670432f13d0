import sys

import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="session")
def device():
    """A GPU or, in the process that test_simulated.py starts, its stand-in."""
    if simulated := sys.modules.get("simulated"):
        return simulated.DEVICE
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.device("cuda", 0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def either_device(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def true_float32(monkeypatch):
    """By default cuDNN rounds float32 factors to 10 bits, which would loosen every comparison."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
