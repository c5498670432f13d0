"""Comparing with published tables, and what may be published."""

import itertools
import json
from pathlib import Path

import pandas as pd
import pytest

from isolect.errors import IsolectError
from isolect.pipeline.joining import write_metrics
from isolect.provenance.agreement import compare_tables, compare_with_published
from isolect.provenance.manifest import MANIFEST
from isolect.provenance.publish import publish
from isolect.storage import sha256, write_json
from isolect.tables import write_table


def pairs(own=0.01, stranger=0.1, seeds=(0, 1, 2), per_seed=0.0, scale="laptop"):
    return pd.DataFrame(
        {
            "dataset": "mnist",
            "scale": scale,
            "channel": channel,
            "part": "both",
            "seed": seed,
            "speaker": speaker,
            "listener": listener,
            "loss": own if speaker == listener else stranger + per_seed * seed,
            "shuffled_loss": 0.2,
            "blind_loss": 0.07,
        }
        for channel, seed, speaker, listener in itertools.product(
            ["ae", "vq1"], seeds, range(3), range(3)
        )
    )


def test_seeds_that_drew_other_first_weights_are_not_compared():
    found = compare_tables(pairs(stranger=0.2).assign(common_share=1.0), pairs())
    assert found.agrees is None and "other first weights" in found.text


@pytest.mark.parametrize(
    ("ours", "published", "agrees", "text"),
    [
        (pairs(seeds=[0]), pairs(per_seed=0.001), True, "identical means (4 of 4 published"),
        (pairs(stranger=0.1075), pairs(), True, "using 50% of it"),
        (pairs(stranger=0.116), pairs(), False, "mean loss is 0.116, published 0.1 ± 0.015"),
        (pairs(stranger=0.12, seeds=[0]), pairs(per_seed=0.02), True, "using 25% of it"),
        (pairs(own=0.02), pairs(), False, "own_listener True"),
        (pairs(own=float("nan")), pairs(), False, "mean loss is nan"),
        (pairs(stranger=0.101, seeds=[7]), pairs(), None, "other seeds"),
        (pairs(scale="smoke"), pairs(), None, "other settings (scale)"),
    ],
)
def test_agreement_is_judged_per_setting(ours, published, agrees, text):
    agreement = compare_tables(ours, published)
    assert agreement.agrees is agrees
    assert text in agreement.text


def test_the_metrics_keep_own_listeners_apart(tmp_path):
    write_table(pairs(), tmp_path / "pairs")
    write_metrics(tmp_path / "metrics", tmp_path / "pairs")
    found = json.loads((tmp_path / "metrics").read_text())["mnist"]["vq1"]
    assert found == pytest.approx({"own": 0.01, "stranger": 0.1, "shuffled": 0.2, "blind": 0.07})


@pytest.mark.parametrize("dataset", ["celeba", "retinopathy", "my_family"])
def test_pictures_that_may_show_people_are_not_published(dataset, tmp_path):
    name = f"results/tables/fig4_{dataset}.parquet"
    write_table(pd.DataFrame({"dataset": [dataset], "values": [[0.5, 0.5]]}), tmp_path / name)
    write_json(
        tmp_path / MANIFEST, "manifest", {"names": {name: {"sha256": sha256(tmp_path / name)}}}
    )
    with pytest.raises(IsolectError, match=f"holds pictures of {dataset}"):
        publish(tmp_path, [f"fig4_{dataset}"], tmp_path / "kept")
    assert not (tmp_path / "kept").exists()


def test_each_scale_is_published_and_compared_apart(tmp_path, monkeypatch):
    def build(scale):
        name = "results/tables/fig5_mnist.parquet"
        write_table(pairs(scale=scale), Path(name))
        entry = {"sha256": sha256(name), "job": "a", "commit": None, "config": {"scale": scale}}
        jobs = {"a": {"environment": {}, "inputs": []}}
        write_json(MANIFEST, "manifest", {"names": {name: entry}, "jobs": jobs})

    monkeypatch.chdir(tmp_path)
    for scale, folder in [("laptop", "results/published"), ("paper", "results/published/paper")]:
        build(scale)
        assert publish(Path(), ["fig5_mnist"])[0] == Path(folder, "fig5_mnist.parquet")
    for scale in ("laptop", "paper"):
        build(scale)
        assert dict(compare_with_published())["fig5_mnist"].text == "identical bytes"
