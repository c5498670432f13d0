import re
from pathlib import Path

import numpy as np

MANUAL = Path(__file__).parents[2] / "docs/handshake.md"


def test_the_examples_run_and_reach_the_own_listeners_loss(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)), names)
    agents, held_out = [names["speaker"], names["listener"]], names["held_out"]

    def loss(pictures):
        return np.square(pictures - held_out / 255).mean()

    weaker = max(loss(agent.listen(agent.speak(held_out))) for agent in agents)
    assert loss(names["pictures"]) < 1.1 * weaker < loss(names["baseline"])
    assert names["game"].accuracy > 0.9
