"""Files that version 0.1 wrote, with the values that it gave for them."""

import json
from pathlib import Path

import numpy as np
import pytest

import isolect
from isolect.evaluation.traces import tabulate_traces
from isolect.tables import read_table

FOLDER = Path(__file__).parent / "format1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ROWS = np.float32(EXPECTED["all_rows"])


def test_a_population_speaks_listens_and_has_its_history(tmp_path):
    images, agents = np.uint8(EXPECTED["images"]), isolect.load_population(FOLDER / "population")
    assert [agent.speak(images).indices.tolist() for agent in agents] == EXPECTED["indices"]
    heard = [agent.listen(agent.speak(images)) for agent in agents]
    np.testing.assert_allclose(heard, EXPECTED["heard"], atol=1e-5)
    assert agents[0].settings == EXPECTED["settings"]
    assert [*agents[0].history["loss"], *agents[1].history["loss"]] == EXPECTED["curves"]["loss"]
    isolect.save_agent(agents[0], tmp_path / "again.safetensors")
    assert isolect.load_agent(tmp_path / "again.safetensors").fingerprint == agents[0].fingerprint


def test_an_agent_for_tables_does():
    agent = isolect.load_agent(FOLDER / "table_agent.safetensors")
    heard = agent.listen(agent.speak(ROWS[:2]))
    np.testing.assert_allclose(heard, EXPECTED["table_heard"], atol=1e-5)
    assert agent.history.empty


def test_its_traces_give_the_same_tables(tmp_path):
    inputs = [FOLDER / n for n in ("population", "dataset.safetensors", "partition.safetensors")]
    for table in ("curves", "usage"):
        tabulate_traces(tmp_path / f"{table}.parquet", *inputs, of=table)
    curves = read_table(tmp_path / "curves.parquet")
    for name, values in EXPECTED["curves"].items():
        np.testing.assert_allclose(curves[name], values, rtol=1e-6, err_msg=name)
    assert read_table(tmp_path / "usage.parquet")["share"].tolist() == EXPECTED["usage_share"]


@pytest.mark.parametrize("name", ["ae", "vae", "table"])
def test_a_seed_still_gives_its_first_weights_and_batches(digits, name):
    samples, channel = (ROWS, "ae") if name == "table" else (digits[0], name)
    call = {"seed": 3, "steps": 6, "precision": "float32"}
    (agent,) = isolect.train_isolated(samples, [range(len(samples))], channel, "smoke", **call)
    assert agent.history["loss"].tolist() == pytest.approx(EXPECTED["losses"][name], rel=1e-3)
