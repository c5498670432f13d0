"""Nothing is trained twice, and nothing stale is left standing."""

import json
import os
import random
import shutil

import pytest

from isolect.tables import read_table

TABLE = "results/tables/fig5_mnist.parquet"
slow = pytest.mark.slow


def test_the_first_build_trains_each_setting_once(original):
    jobs = original.jobs()
    assert [jobs[r] for r in ("download", "partition", "train", "cross_validate")] == [1, 2, 4, 4]
    assert (original / original.FIG5).read_bytes().startswith(b"%PDF")
    pairs = read_table(original / TABLE)
    assert len(pairs) == 2 * 2 * 3 * 3  # channels, overlaps, speakers, listeners
    assert set(pairs.scale) == {"smoke"}
    assert pairs[["loss", "shuffled_loss", "blind_loss"]].gt(0).all(axis=None)


def test_snakemake_after_dvc_repeats_nothing(built):
    assert not built.work("snakemake")


@slow
@pytest.mark.parametrize("with_history", [True, False])
def test_dates_and_snakemakes_history_do_not_matter(built, with_history):
    if not with_history:
        shutil.rmtree(built / ".snakemake")
    dice = random.Random(0)
    for file in built.files("**/*"):
        os.utime(file, (0, dice.uniform(1e9, 3e9)))
    assert not built.work("snakemake")
    forced = built.planned(built.FIG5, "--forcerun", "partition", "--config", "channels=[ae,vq1]")
    assert (forced["train"], forced["copy_figure"]) == (4, 1)


@slow
def test_only_what_is_new_is_planned(built):
    def trainings(*arguments):
        return built.planned(*arguments)["train"]

    (built / "mine.py").write_text("def build(shape, settings): ...")
    assert trainings("fig5", "--config", "seeds=[0,1]") == 4
    assert trainings("fig5", "--config", "channels=[ae,vq32,vq1]") == 2
    assert trainings("fig5", "--config", "datasets=[mnist,pendigits]") == 4
    assert trainings("fig4", "--config", "own_networks={mine: 'mine:build'}") == 0


@slow
def test_a_setting_changed_and_changed_back(built, original):
    shutil.rmtree(built / ".snakemake")
    for file in built.files("results/*/fig5_mnist.*"):
        os.utime(file, (0, 3e9))  # a date in the future must not keep the old figure either
    slower = "per_dataset={mnist: {training: {learning_rate: 1e-4}}}"
    work = built.work("snakemake", built.FIG5, "--config", slower)
    assert work == {"train": 4, "cross_validate": 4, "collect": 1, "draw": 1, "copy": 1}
    assert set(read_table(built / TABLE).learning_rate) == {1e-4}
    assert not built.planned(built.FIG5, "--config", slower)

    assert built.work("snakemake", TABLE) == {"copy": 1}
    assert original.hashes().items() <= built.hashes().items()

    lines = built.run("isolect", "clean").splitlines()
    listed = {line for line in lines if line.startswith("results/")}
    assert listed == built.hashes().keys() - original.hashes().keys()
    built.run("isolect", "clean", "--delete")
    assert built.hashes() == original.hashes()


@slow
def test_several_stale_results_are_replaced_in_one_run(built):
    shutil.rmtree(built / ".snakemake")
    targets = [built.FIG5, "results/tables/pairs.parquet", "results/metrics.json"]
    assert built.work("snakemake", *targets, "--config", "channels=[ae]")["copy"] == 3
    for table in (TABLE, targets[1]):
        assert set(read_table(built / table).channel) == {"ae"}


@slow
def test_changed_code_redoes_only_what_follows_from_it(built):
    built.edit_code("training/population.py", '# A comment.\n"""And a docstring."""')
    built.edit_code("accelerators/gpu/__init__.py")
    built.edit_code("channels/variational.py")
    built.edit_code("channels/registry.py", 'BUILT_IN["new"] = "isolect.channels.new:build"')
    built.edit_code("data/registry.py", 'DATASETS["new"] = DATASETS["pendigits"]')
    assert not built.planned(built.FIG5)
    built.edit_code("figures/paper/overlap.py")
    assert built.work("snakemake", built.FIG5) == {"draw": 1, "copy": 1}
    built.edit_code("channels/lookup.py")
    planned = built.planned(built.FIG5)
    assert (planned["partition"], planned["train"], planned["draw"]) == (0, 4, 1)


@slow
def test_what_came_from_other_bytes_is_made_again(built):
    """As after a forced training on a GPU that was interrupted before the evaluation."""
    index = built.files("results/models/**/population.json")[0]
    record = built / f"results/records/{index.parent.name}.json"
    content = json.loads(record.read_text())
    content["files"][content["output"]] = "other bytes"
    record.write_text(json.dumps(content))
    planned = built.planned(built.FIG5)
    assert planned == {"cross_validate": 1, "collect": 1, "draw": 1, "copy_figure": 1}


@slow
def test_a_failed_run_leaves_the_standing_results(built, original):
    built.refusal("snakemake", built.FIG5, "--config", "validation_per_class=5000")
    assert built.hashes() == original.hashes()
