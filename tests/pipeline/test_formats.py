"""Files from format version 1, which every later release must open. Never write them anew."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import isolect
from isolect import storage
from isolect.provenance.manifest import read_manifest
from isolect.tables import read_table, write_table

FIRST = Path(__file__).parent / "formats/1"


def test_an_old_checkpoint_hears_what_it_heard_then():
    agent = isolect.load_agent(FIRST / "agent.safetensors")
    images = (np.arange(2 * 8 * 8).reshape(2, 8, 8) * 7 % 256).astype(np.uint8)
    heard = agent.listen(agent.speak(images))
    np.testing.assert_allclose(heard.reshape(-1, 8), np.loadtxt(FIRST / "heard.txt"), atol=1e-4)


def test_an_old_table_opens():
    expected = {"channel": ["ae", "vq2"], "speaker": [0, 1], "loss": [0.125, 0.25]}
    assert read_table(FIRST / "table.parquet").to_dict("list") == expected


def test_an_old_manifest_still_says_what_made_a_checkpoint():
    manifest = read_manifest(FIRST / "manifest.json")
    artifact = manifest["artifacts"]["results/models/mnist/59fa51f178eb/agent0.safetensors"]
    job = manifest["jobs"][artifact["job"]]
    assert (job["settings"]["settings"]["channel"], job["settings"]["seed"]) == ("ae", 0)
    assert job["environment"]["libraries"]["torch"] == "2.14.1"


def test_files_from_a_later_release_are_refused(tmp_path, monkeypatch):
    later = storage.FORMAT_VERSION + 1
    manifest = json.loads((FIRST / "manifest.json").read_text()) | {"format_version": later}
    (tmp_path / "manifest").write_text(json.dumps(manifest))
    agent = isolect.load_agent(FIRST / "agent.safetensors")
    with monkeypatch.context() as future:
        future.setattr(storage, "FORMAT_VERSION", later)
        write_table(pd.DataFrame({"loss": [0.1]}), tmp_path / "table")
        isolect.save_agent(agent, tmp_path / "agent")
    readers = {"manifest": read_manifest, "table": read_table, "agent": isolect.load_agent}
    for name, read in readers.items():
        with pytest.raises(isolect.IsolectError, match=f"version {later}.* Upgrade isolect"):
            read(tmp_path / name)
