"""The examples of docs/library.md and docs/networks.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import isolect

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def run(examples):
    names = {"__name__": __name__}
    for example in examples:
        exec(example, names)
    return names


def test_the_examples_run_and_the_handshake_beats_the_bare_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run(blocks("library.md", "python"))
    error = ((names["pictures"] - names["held_out"][:8] / 255) ** 2).mean()
    assert error < names["pairs"].query("speaker == 0 and listener == 1")["loss"].item() / 3
    assert names["history"]["loss"].iloc[-1] < names["agents"][0].history["loss"].iloc[-1] / 2


@pytest.fixture
def folder(digits, tmp_path, monkeypatch):
    """With photos/ and my_networks.py."""
    for label in range(3):
        (tmp_path / f"photos/{label}").mkdir(parents=True)
        for number, image in enumerate(digits[0][digits[1] == label][:40]):
            Image.fromarray(image).resize((16, 16)).save(tmp_path / f"photos/{label}/{number}.png")
    (tmp_path / "my_networks.py").write_text(blocks("networks.md", "python")[0])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_an_own_network_learns_through_an_own_channel(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("isolect.channels.lookup._registered", {})
    names = run(blocks("networks.md", "python")[1:])
    del sys.modules["my_networks"]
    agent, held_out = names["agents"][0], names["held_out"]
    assert agent.speak(held_out).bits == (held_out.shape[1] // 4) ** 2 * 12 * 3
    assert agent.history["validation_loss"].iloc[-1] < (held_out / 255).var(axis=0).mean() / 2
    message = agent.speak(held_out[:4])
    heard = agent.listen(isolect.Message.from_bytes(message.to_bytes(), agent))
    np.testing.assert_allclose(heard, agent.listen(message), atol=0.01)
    with pytest.raises(isolect.IsolectError, match="another speaker"):
        isolect.Message.from_bytes(message.to_bytes(), names["agents"][1])


@pytest.mark.slow
def test_they_reach_the_report(folder):
    def study(command):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(
            [*command.split(), "--scale", "smoke", "--overlaps", "0.5"],
            check=True,
            env=os.environ | {"PATH": path},
        )
        return {file: file.stat().st_mtime_ns for file in folder.rglob("agent0.safetensors")}

    first, second = blocks("networks.md", "sh")
    trained = study(first)
    with (folder / "study/config.yaml").open("a") as config:
        config.write(blocks("networks.md", "yaml")[0])
    assert study(second).items() > trained.items() and trained
    pairs = pd.read_parquet(folder / "study/results/tables/pairs.parquet")
    assert set(pairs["channel"]) == {"ae", "my_fsq"} and set(pairs["network"]) == {
        "my_networks:build"
    }
    assert "my_fsq" in (folder / "study/results/report.html").read_text()
