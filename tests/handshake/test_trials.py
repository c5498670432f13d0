import pkgutil
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import isolect
from isolect.data.experiment import load_experiment, partition_dataset
from isolect.data.fetch import fetch_dataset
from isolect.data.lookup import source
from isolect.experiments import handshake as strangers
from isolect.figures.handshake.summaries import by_channel
from isolect.pipeline.plan import Plan
from isolect.tables import read_table
from isolect.training.population import train_population
from isolect.training.scales import settings_at
from isolect.translation import trials


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, mnist = tmp_path_factory.mktemp("trials"), source("mnist", "smoke")
    dataset, partition, population = (folder / n for n in ("data", "split", "population.json"))
    fetch_dataset(dataset, **mnist.params, **mnist.unkeyed)
    partition_dataset(partition, dataset, 0.1, 3, 0)
    settings = asdict(settings_at("smoke", channel="vq4", codebook_size=16))
    train_population(population, dataset, partition, settings, seed=0, agents=2)
    return population, dataset, partition


def test_rings_are_fair_to_every_agent_and_three_seeds_visit_every_pair_of_four():
    rings = [trials.ring(4, seed) for seed in range(3)]
    assert all(sorted(side) == [0, 1, 2, 3] for ring in rings for side in zip(*ring, strict=True))
    everyone = [(j, k) for j in range(4) for k in range(4) if j != k]
    assert sorted(pair for ring in rings for pair in ring) == everyone


def test_the_table_agrees_with_cross_validation(files, tmp_path):
    trials.try_handshakes(tmp_path / "table", *files, [{"share": 1 / 16}], 0, thorough=True)
    table = read_table(tmp_path / "table")
    samples, split = load_experiment(*files[1:])
    agents, held_out = isolect.load_population(files[0]), samples[split.validation]
    bare = isolect.cross_validate(agents, held_out)
    shaken = isolect.cross_validate(agents, held_out, lambda *pair: isolect.handshake(*pair, 8))
    expected = {
        "own_loss": bare["loss"][[0, 3]],
        "stranger_loss": bare["loss"][[1, 2]],
        "stranger_shuffled_loss": bare["shuffled_loss"][[1, 2]],
        "blind_loss": bare["blind_loss"][[1, 2]],
        "loss": shaken["loss"][[1, 2]],
        "bits_per_sample": [7 * 7 * 4 * 4] * 2,
        "raw_bits": [28 * 28 * 8] * 2,
    }
    for column, values in expected.items():
        assert table[column].tolist() == pytest.approx(list(values), rel=1e-4), column
    assert (table["coded_bits"] < table["bits_per_sample"]).all()
    shown = by_channel(table.assign(channel="vq4"))
    assert shown[["Bits a sample", "Chance"]].to_numpy().tolist() == [["784", "3.3%"]]


def test_real_anchors_are_never_validation_samples(files, tmp_path, monkeypatch):
    used = []

    def watched(speaker, listener, anchors, *arguments, **options):
        used.extend(anchors)
        return isolect.handshake(speaker, listener, anchors[:4], "ridge")

    monkeypatch.setattr(trials, "handshake", watched)
    trials.try_handshakes(tmp_path / "table", *files, [{"source": "real", "share": 100}], 0)
    samples, split = load_experiment(*files[1:])
    assert len(used) > 10_000
    assert not {a.tobytes() for a in used} & {s.tobytes() for s in samples[split.validation]}


@pytest.mark.parametrize("figure", strangers.FIGURES, ids=lambda figure: figure.name)
def test_every_experiment_asks_for_trials_that_exist(figure):
    tasks = figure.table(Plan({}), "mnist").inputs["tables"]
    asked = [trials.Trial(**trial) for task in tasks for trial in task.params.get("trials", [{}])]
    assert {trial.source for trial in asked} <= {"synthetic", "real"}
    assert callable(pkgutil.resolve_name(figure.draw))


def test_the_summary_divides_mean_losses_not_mean_ratios():
    from isolect.figures.handshake.summary import draw

    rows = pd.DataFrame({"loss": [3.0, 3.0], "own_loss": [1.0, 3.0], "seed": [0, 1]})
    games = {f"{who}lewis_accuracy": 0.5 for who in ("", "own_", "stranger_")}
    labels = {"method": "refined", "source": "synthetic", "channel": "ae", "reach": 3}
    figure = draw(rows.assign(share=1.0, anchors=128, lewis_chance=0.01, **games, **labels))
    assert np.isclose(figure.axes[0].patches[0].get_height(), 1.5)
