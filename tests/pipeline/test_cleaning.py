"""No command deletes a file that isolect did not make, or that a standing result came from."""

import os

import pytest
from click.testing import CliRunner

from isolect.cli import main
from isolect.pipeline.plan import Plan
from isolect.provenance.manifest import write_record
from isolect.storage import write_text


def clean(folder, monkeypatch, *options):
    monkeypatch.chdir(folder)
    return CliRunner().invoke(main, ["clean", *options])


def test_all_that_the_standing_figures_came_from_is_kept(built, original, monkeypatch):
    built.configure(seeds=[1, 2])
    result = clean(built.folder, monkeypatch, "--delete")
    assert f"not of the present settings: {built.FIG5}" in result.output
    assert built.hashes() == original.hashes()


def test_only_recorded_files_that_are_as_they_were_made_are_deleted(built, monkeypatch):
    built.configure(seeds=[1, 2])
    (built / "results/manifest.json").unlink()  # nothing stands any more
    edited, *others = built.files("results/models/**/agent0.safetensors")
    edited.write_text("fine-tuned by hand")
    notes = [edited.with_name(name) for name in ("notes.txt", "agent7.safetensors", "a.1.tmp")]
    for file in notes:
        file.write_text("mine")
    assert clean(built.folder, monkeypatch, "--delete").exit_code == 0
    assert built.files("results/models/**/*.*/*/*/*") == sorted([edited, *notes])
    assert not any(file.parent.exists() for file in others)


def test_results_of_local_data_that_is_not_named_now_are_kept(empty, monkeypatch, tmp_path):
    monkeypatch.chdir(empty.folder)
    write_text(tmp_path / "data/celeba/faces.zip", "faces")
    monkeypatch.setenv("ISOLECT_DATA", str(tmp_path / "data"))
    partition = Plan({}).partition("celeba", 0.1, 5)
    for task in [*partition.upstream(), partition]:
        write_text(task.path, "a result")
        write_record(task.job)
    assert partition.path in clean(empty.folder, monkeypatch).output  # seed 5 is not in the config
    del os.environ["ISOLECT_DATA"]
    assert "Every result is in use" in clean(empty.folder, monkeypatch).output


@pytest.mark.parametrize(("text", "cause"), [("a:\n\tb: 1", "line 2"), ("- 1", "no settings")])
def test_a_broken_config_is_named(empty, monkeypatch, text, cause):
    (empty / "results/records").mkdir(parents=True)
    (empty / "config.yaml").write_text(text)
    result = clean(empty.folder, monkeypatch)
    assert (result.exit_code, cause in result.output) == (1, True)


def test_a_damaged_record_comes_back_from_the_manifest(built, original, monkeypatch):
    built.files("results/records/*.json")[0].write_text("{")
    monkeypatch.chdir(built.folder)
    assert CliRunner().invoke(main, ["verify"]).exit_code == 1
    assert CliRunner().invoke(main, ["verify", "--rebuild"]).exit_code == 0
    assert built.hashes() == original.hashes()


def test_a_table_is_rebuilt_with_its_old_bytes(built, original, monkeypatch):
    built.files("results/collected/fig5_mnist/*")[0].write_text("damaged")
    monkeypatch.chdir(built.folder)
    assert CliRunner().invoke(main, ["verify", "--rebuild"]).exit_code == 0
    assert built.hashes() == original.hashes()
