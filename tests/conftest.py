import numpy as np
import pytest
from hypothesis import settings

import isolect

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def digits():
    """Every tenth bundled digit as (n, 28, 28), with their labels."""
    data = isolect.load_dataset("mnist")
    return np.ascontiguousarray(data.samples[::10, ..., 0]), data.labels[::10]


@pytest.fixture(scope="session", autouse=True)
def on_the_cpu_unless_a_device_is_named():
    """Only a CPU repeats its bytes. The tests for GPUs are in tests/devices."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("isolect.agents.devices.usual_device", lambda: "cpu")
        yield
