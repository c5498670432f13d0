"""Nothing is trained twice, and nothing stale is left standing."""

import os
import random
import shutil

import pytest

from isolect.tables import read_table

pytestmark = pytest.mark.slow

TABLE = "results/tables/fig5_mnist.parquet"


def test_the_first_build_trains_each_setting_once(original):
    jobs = original.jobs()
    assert (jobs["fetch"], jobs["partition"], jobs["train"], jobs["cross_validate"]) == (1, 2, 4, 4)
    pairs = read_table(original / TABLE)
    assert len(pairs) == 2 * 2 * 3 * 3  # channels, overlaps, speakers, listeners
    assert set(pairs.scale) == {"smoke"}
    assert pairs[["loss", "shuffled_loss", "blind_loss"]].gt(0).all(axis=None)


def test_dates_and_snakemakes_history_do_not_matter(built):
    shutil.rmtree(built / ".snakemake")
    dice = random.Random(0)
    for file in built.files("**/*"):
        os.utime(file, (0, dice.uniform(1e9, 3e9)))
    assert not built.work("snakemake")


def test_a_setting_changed_and_changed_back(built, original):
    for file in built.files("results/figures/*"):
        os.utime(file, (0, 3e9))  # a date in the future must not keep the old figure either
    slower = "per_dataset={mnist: {training: {learning_rate: 1e-4}}}"
    assert built.work("snakemake", built.FIG5, "--config", slower) == {
        "train": 4,
        "cross_validate": 4,
        "collect": 1,
        "draw": 1,
        "publish": 1,
    }
    assert set(read_table(built / TABLE).learning_rate) == {1e-4}

    assert built.work("snakemake", TABLE) == {"publish": 1}
    assert original.hashes().items() <= built.hashes().items()

    lines = built.run("isolect", "clean").splitlines()
    listed = {line for line in lines if line.startswith("results/")}
    assert listed == built.hashes().keys() - original.hashes().keys()
    built.run("isolect", "clean", "--delete")
    assert built.hashes() == original.hashes()


def test_several_stale_results_are_replaced_in_one_run(built):
    targets = [built.FIG5, "results/tables/pairs.parquet", "results/metrics.json"]
    built.run("snakemake", *targets)
    assert built.work("snakemake", *targets, "--config", "channels=[ae]")["publish"] == 3
    for table in (TABLE, targets[1]):
        assert set(read_table(built / table).channel) == {"ae"}


def test_changed_code_redoes_only_what_follows_from_it(built):
    built.edit_code("figures/overlap.py")
    assert built.work("snakemake", built.FIG5) == {"draw": 1, "publish": 1}
    built.edit_code("channels/variational.py")
    assert not built.planned(built.FIG5)
    built.edit_code("training/population.py")
    planned = built.planned(built.FIG5)
    assert (planned["partition"], planned["train"], planned["draw"]) == (0, 4, 1)


def test_a_deleted_partition_retrains_nothing_that_is_finished(built):
    shutil.rmtree(built / "results/partitions")
    assert built.planned(built.FIG5, "--config", "channels=[ae,vq32,vq1]")["train"] == 2


def test_forcing_and_graphs_cover_finished_work(built):
    assert built.planned(built.FIG5, "--forceall").total() == 1 + 2 + 4 + 4 + 3
    forced = built.planned(built.FIG5, "--forcerun", "cross_validate")
    assert forced == {"cross_validate": 4, "collect": 1, "draw": 1, "publish": 1}
    assert built.run("snakemake", built.FIG5, "--dag").count('label = "train') == 4
    assert '"fetch"' in built.run("snakemake", "--rulegraph")


def test_a_figure_of_other_settings_does_not_outlive_a_failed_run(built):
    built.refusal("snakemake", built.FIG5, "--config", "validation_per_class=5000")
    assert not built.files("results/*/fig5_mnist.*")
