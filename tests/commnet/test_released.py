"""Files in released/ were written by isolect 0.1.0, and values.json holds what it made of them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import isolect
from isolect.commnet.runs import load_run
from isolect.commnet.strangers import score_team
from isolect.commnet.tables import curve_table

RELEASED = Path(__file__).parent / "released"
VALUES = json.loads((RELEASED / "values.json").read_text("utf-8"))


@pytest.mark.parametrize("name", VALUES)
def test_a_released_run_opens_and_plays_as_it_did(name):
    run, then = load_run(RELEASED / f"{name}.safetensors"), VALUES[name]
    seen = torch.tensor([[[0, 7], [3, -1], [5, 9]]])
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        logits = run.net(seen, run.net(seen).state).logits
    np.testing.assert_allclose(logits.flatten(), then["logits"], atol=1e-5)
    assert score_team([run], 200) == then["score_team"]
    assert curve_table(run).bits[0] == np.ceil(then["bits"])  # an index takes whole bits


@pytest.mark.parametrize(
    ("name", "stopped"), [("lstm", False), ("lstm", True), ("symbols", False), ("pairs", False)]
)
def test_training_gives_the_released_weights(name, stopped, tmp_path):
    then = load_run(RELEASED / f"{name}.safetensors")
    if stopped:
        shutil.copy(RELEASED / "lstm_stopped.safetensors", tmp_path / "checkpoint")
    now = isolect.train_commnet(then.settings, then.seed, tmp_path / "checkpoint", progress=False)
    torch.testing.assert_close(now.net.state_dict(), then.net.state_dict(), atol=1e-4, rtol=0)
    assert [point["score"] for point in now.curve] == [point["score"] for point in then.curve]
