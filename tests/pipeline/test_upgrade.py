"""A project made by release 0.1, with a rule of the user's and a finished population."""

import tarfile
from pathlib import Path

import pytest
import yaml

import isolect

pytestmark = pytest.mark.slow


def test_an_old_project_works_after_one_step_and_loses_nothing(projects, tmp_path):
    with tarfile.open(Path(__file__).parent / "formats/1/project.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    old = projects(tmp_path)
    old.add_rules('rule mine:\n    output: "mine.txt"\n    shell: "touch {output}"')
    before, snakefile = old.hashes(), (old / "Snakefile").read_text()

    old.run("isolect", "upgrade")
    assert (old / "before-upgrade/Snakefile").read_text() == snakefile
    assert "keep-incomplete" not in yaml.safe_load(
        (old / "profiles/default/config.yaml").read_text()
    )
    assert "up to date" in old.run("isolect", "upgrade")
    old.run("isolect", "verify")
    old.run("isolect", "clean", "--delete")
    assert old.hashes() == before

    old.run("git", "init")
    old.run("snakemake", "mine")
    assert old.work("dvc", "repro")["train"] == 1
    old.run("isolect", "verify")
    (index,) = old.files("results/models/*/*/population.json")
    assert len(isolect.load_population(index)) == 2
