import re
from pathlib import Path

import numpy as np
import pytest
import torch

import isolect

MANUAL = Path(__file__).parents[2] / "docs/channels.md"


@pytest.fixture(scope="module")
def names():
    found = {"__name__": __name__}
    with torch.random.fork_rng(devices=[]):
        for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL):
            exec(example, found)
    return found


@pytest.mark.parametrize("who", ["speaker", "radio"])
def test_the_examples_agents_hear_their_own_bytes_and_no_others(names, who):
    agent, other = names[who], names["radio" if who == "speaker" else "speaker"]
    message = agent.speak(names["held_out"][:4])
    heard = agent.listen(isolect.Message.from_bytes(message.to_bytes(), agent))
    np.testing.assert_allclose(heard, agent.listen(message), atol=0.01)
    with pytest.raises(isolect.IsolectError, match="another speaker"):
        isolect.Message.from_bytes(message.to_bytes(), other)
