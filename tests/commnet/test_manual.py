import re
from pathlib import Path

import pytest
import torch

MANUAL = Path(__file__).parents[2] / "docs/commnet.md"


def test_the_examples_run(tmp_path, monkeypatch):
    pytest.importorskip("mpe2")
    monkeypatch.chdir(tmp_path)
    names = {}
    with torch.random.fork_rng():
        for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL):
            exec(example, names)
    assert names["actions"].shape == (8, 5)
    assert all(names["truncations"].values())
    assert [run.curve[-1]["episodes"] for run in names["runs"]] == [500, 500]
    assert names["own"].curve[-1]["score"] < 0
    assert names["changed"].model.endswith("StraightThrough")
