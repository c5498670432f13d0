"""From real, tiny populations to tables."""

import re
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
import torch
from torch import nn

import isolect
from isolect.claims.trends import transient_steps
from isolect.data.dataset import Dataset, save_dataset
from isolect.data.experiment import load_experiment, partition_dataset
from isolect.evaluation.codebooks import track_distances
from isolect.evaluation.pairs import cross_validate_population
from isolect.evaluation.reconstructions import median_pair, reconstruct_samples, shown_rows
from isolect.evaluation.traces import tabulate_traces
from isolect.tables import read_table
from isolect.training.population import train_population
from isolect.training.settings import settings_at


def build_network(sample_shape, settings):
    (columns,), dim = sample_shape, settings.latent_dim
    return nn.Sequential(nn.Linear(columns, dim), nn.Dropout(0.1)), nn.Linear(dim, columns)


@pytest.fixture
def train(tmp_path):
    """Train three agents with a network of our own, and give the inputs of an evaluation step."""
    isolect.register_network("linear", build_network)
    rows = np.random.default_rng(0).random((90, 4), dtype=np.float32)
    save_dataset(Dataset.from_samples(rows, list("abc") * 30), dataset := tmp_path / "data")
    partition_dataset(partition := tmp_path / "partition", dataset, 0.3, 5, 0)

    def trained(channel, **options):
        settings = settings_at("smoke", channel=channel, network="linear", steps=3, latent_dim=8)
        index = tmp_path / channel / "population.json"
        train_population(index, dataset, partition, asdict(settings), 0, **options)
        return {"population": index, "dataset": dataset, "partition": partition}

    return trained


@pytest.mark.parametrize(
    ("channel", "counts_codes"), [("fsq2", False), ("awgn10", False), ("rvq2", True)]
)
def test_any_network_and_channel_give_tables_that_repeat(train, tmp_path, channel, counts_codes):
    inputs = train(channel)
    for step in (reconstruct_samples, cross_validate_population):
        for name in "ab":
            step(tmp_path / name, **inputs)
        assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    pairs = read_table(tmp_path / "a")
    assert (len(pairs), "codes_used" in pairs) == (9, counts_codes)


def test_the_training_table_ends_at_the_agents_validation_loss(train, tmp_path):
    inputs = train("ae", validate=True)
    tabulate_traces(tmp_path / "table", **inputs, of="training")
    last = read_table(tmp_path / "table").query("step == 3 and agent == 1").iloc[0]
    samples, split = load_experiment(inputs["dataset"], inputs["partition"])
    agent, held_out = isolect.load_population(inputs["population"])[1], samples[split.validation]
    errors = np.square(agent.listen(agent.speak(held_out)) - held_out)
    assert last["validation_loss"] == pytest.approx(errors.mean(), rel=1e-4)
    assert last["blind_loss"] == pytest.approx(held_out.var(axis=0).mean())


def test_a_step_that_needs_a_codebook_says_so(train, tmp_path):
    inputs = train("ae", snapshots=True)
    for step, params in [(track_distances, {}), (tabulate_traces, {"of": "usage"})]:
        with pytest.raises(isolect.IsolectError, match="needs a channel with a codebook"):
            step(tmp_path / "table", **inputs, **params)


def test_the_pair_shown_is_the_median_one():
    def scaling(factor):
        layer = nn.Linear(1, 1, bias=False)
        nn.init.constant_(layer.weight, factor)
        return layer

    # Agent k hears j's x as x * f[j] / f[k], and errs by 1/2, 4/5, 9/10, 1, 4 or 9 times x.
    agents = [isolect.Agent.from_modules(scaling(f), scaling(1 / f), (1,)) for f in (1, 2, 10)]
    assert median_pair(agents, np.array([[0.5], [1.0]])) == (1, 0)


def test_the_samples_shown_take_turns_among_the_classes():
    labels = np.array([9, 1, 1, 0, 0, 1])
    assert shown_rows(labels, np.arange(1, 6)).tolist() == [3, 1, 4, 2, 5]


def test_the_transient_ends_when_the_quantisers_unused_codes_are_back():
    quantizer = isolect.MultiTokenQuantizer(4, 4, codebook_size=64, decay=0.9, recipe="reference")
    start, ratios = quantizer.sums.clone(), []
    for _ in range(int(transient_steps("reference", 4, 0.9)) + 1):
        quantizer(torch.zeros(256, 4))
        ratios.append(float((quantizer.codebook / start).median()))
    assert ratios[0] > 1000
    assert ratios[-2] > 0.01 > ratios[-1]


@pytest.mark.slow
def test_tables_depend_on_no_drawing_or_claim():
    steps = ", ".join(f"isolect.evaluation.{m}" for m in ("pairs", "codebooks", "reconstructions"))
    code = f"import sys, {steps}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "isolect.evaluation.traces" in loaded
    assert not re.findall(r"isolect\.(?:figures|claims|experiments|evaluation\.losses)", loaded)
