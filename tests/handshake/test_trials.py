import pkgutil
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import isolect
from isolect.data.experiment import load_experiment, partition_dataset
from isolect.data.fetch import fetch_dataset
from isolect.data.lookup import source
from isolect.experiments import handshake as strangers
from isolect.figures.handshake.summary import by_channel
from isolect.pipeline.plan import Plan
from isolect.tables import read_table
from isolect.training.population import train_population
from isolect.training.settings import settings_at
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

    def watched(speaker, anchors, *arguments, **options):
        used.extend(anchors)
        return isolect.introduce(speaker, anchors[:4])

    monkeypatch.setattr(trials, "introduce", watched)
    trials.try_handshakes(tmp_path / "table", *files, [{"source": "real", "share": 100}], 0)
    samples, split = load_experiment(*files[1:])
    assert len(used) > 8_000
    assert not {a.tobytes() for a in used} & {s.tobytes() for s in samples[split.validation]}


@pytest.mark.parametrize("figure", strangers.FIGURES, ids=lambda figure: figure.name)
def test_every_experiment_asks_for_trials_that_exist(figure):
    tasks = figure.table(Plan({}), "mnist").inputs["tables"]
    asked = [trials.Trial(**trial) for task in tasks for trial in task.params.get("trials", [{}])]
    assert {trial.source for trial in asked} <= {"synthetic", "real"}
    # The methods are loaded by name.
    assert all(task.code for task in tasks if "population" in task.inputs)
    assert callable(pkgutil.resolve_name(figure.draw))


CHANNELS = ["ae", "vq8", "fsq4", "rvq2", "awgn10"]


def test_our_experiments_train_with_muon_unless_the_config_names_an_optimiser():
    for config, wanted in [({}, "muon"), ({"training": {"optimiser": "adam"}}, "adam")]:
        tasks = strangers.summary_table(Plan(config), "mnist").inputs["tables"]
        assert {task.labels["optimiser"] for task in tasks} == {wanted}


@pytest.fixture(scope="module")
def rows_by_channel(files, tmp_path_factory):
    """One real row for each channel, digital or analogue."""
    folder, rows = tmp_path_factory.mktemp("channels"), {}
    for channel in CHANNELS:
        settings = asdict(settings_at("smoke", channel=channel, steps=2, latent_dim=8))
        population = folder / channel / "population.json"
        train_population(population, *files[1:], settings, seed=0, agents=2)
        asked = [{"share": 1 / 64, "value_bits": 8, "flip_rate": 0.01}]
        trials.try_handshakes(folder / "table", population, *files[1:], asked, 0, thorough=True)
        rows[channel] = read_table(folder / "table").iloc[0].to_dict()
    return rows


def test_each_channel_has_its_own_rate(rows_by_channel):
    table = pd.DataFrame(rows_by_channel).T
    assert table["bits_per_sample"][:4].tolist() == [49 * bits for bits in (64, 72, 12, 18)]
    assert table.at["awgn10", "capacity_bits"] == pytest.approx(49 * 4 * np.log2(11))


@pytest.mark.parametrize(
    "figure",
    [f for f in strangers.FIGURES[1:] if f.name != "handshake_longer"],
    ids=lambda f: f.name,
)
def test_every_figure_plans_and_names_every_channel(figure, rows_by_channel):
    tasks = figure.table(Plan({"channels": CHANNELS, "scale": "smoke"}), "mnist").inputs["tables"]
    tasks = [task for task in tasks if "population" in task.inputs]
    assert {task.labels["channel"] for task in tasks} >= set(CHANNELS)
    rows = [
        rows_by_channel.get(task.labels["channel"], rows_by_channel["ae"])
        | task.labels
        | asdict(trials.Trial(**trial))
        for task in tasks
        for trial in task.params["trials"]
    ]
    drawn = pkgutil.resolve_name(figure.draw)(pd.DataFrame(rows))
    texts = " ".join(text.get_text() for text in drawn.findobj(Text))
    assert all(channel in texts for channel in CHANNELS)


def test_the_summary_divides_mean_losses_not_mean_ratios():
    from isolect.figures.handshake.summary import draw

    rows = pd.DataFrame({"loss": [3.0, 3.0], "own_loss": [1.0, 3.0], "seed": [0, 1]})
    games = {f"{who}lewis_accuracy": 0.5 for who in ("", "own_", "stranger_")}
    labels = {"method": "refined", "source": "synthetic", "channel": "ae", "reach": 3}
    figure = draw(rows.assign(share=1.0, anchors=128, lewis_chance=0.01, **games, **labels))
    assert np.isclose(figure.axes[0].patches[0].get_height(), 1.5)
