"""Rules of one's own, and Snakemake's options."""

import json
import re
import zipfile
from itertools import pairwise

import pytest

from isolect.pipeline import catalog
from isolect.pipeline.keys import PACKAGE
from isolect.pipeline.project import TEMPLATE

slow = pytest.mark.slow


@slow
def test_an_own_rule_that_fails_half_way_runs_again(empty):
    empty.add_rules("""
        rule mine:
            output: "results/tables/mine.parquet"
            shell: "echo half > {output} && test -e mended && echo whole > {output}"
    """)
    empty.run("snakemake", "mine", exits=1)
    assert not (empty / "results/tables/mine.parquet").exists()
    (empty / "mended").touch()
    empty.run("snakemake", "mine")
    assert (empty / "results/tables/mine.parquet").read_text() == "whole\n"


@slow
def test_an_own_rule_runs_again_when_its_params_code_or_inputs_change(empty):
    empty.add_rules("""
        rule mine:
            input: "first"
            output: "mine.txt"
            params: word=config["own_settings"]["word"]
            shell: "echo {params.word} {input} > {output}"
    """)
    for name in ("first", "second"):
        (empty / name).touch()
    for word, old, new, expected in [
        ("a", "", "", "a first"),
        ("b", "", "", "b first"),
        ("b", "echo", "echo new", "new b first"),
        ("b", '"first"', '"second"', "new b second"),
    ]:
        empty.configure(own_settings={"word": word})
        (empty / "Snakefile").write_text((empty / "Snakefile").read_text().replace(old, new))
        empty.run("snakemake", "mine")
        assert (empty / "mine.txt").read_text().strip() == expected


@slow
def test_an_own_rule_gets_agents_of_any_settings_and_clean_keeps_them(built):
    built.add_rules("""
        rule found:
            input: agents("mnist", channel="vq32", overlap=0.1, seed=0)
            output: "found.json"
            shell: "cp {input} {output}"

        rule trained:
            input: agents("mnist", channel="vq4", overlap=0.35, seed="{seed}", steps=3)
            output: "trained{seed}.json"
            shell: "cp {input} {output}"
    """)
    assert built.work("snakemake", "found", "trained7.json") == {"partition": 1, "train": 1}
    index = json.loads((built / "trained7.json").read_text())
    described = [index["labels"]["overlap"], index["seed"], index["settings"]["steps"]]
    assert described == [0.35, 7, 3]
    assert (built / index["labels"]["partition_file"]).exists()
    assert built.files("results/models/mnist/vq4/p0.35/seed7/*/agent2.safetensors")
    assert "Every result is in use" in built.run("isolect", "clean")

    built.add_rules('agents("mnist", stpes=3)')
    assert "Did you mean steps?" in built.refusal("snakemake", "--dry-run")


@slow
def test_a_dry_run_and_the_graphs_name_the_settings(empty):
    assert "results/models/mnist/vq32/p0.1/seed0/" in empty.run("snakemake", "fig5", "--dry-run")
    graph = empty.run("snakemake", "fig5", "--dag")
    assert all(word in graph for word in ("dataset: mnist", "channel: vq32", "p0.9", "seed: 0"))
    chain = ["download", "partition", "train", "cross_validate", "collect", "draw", "copy_figure"]
    rules = empty.run("snakemake", "fig5", "--rulegraph")
    number = {name: n for n, name in re.findall(r'(\d+)\[label = "(\w+)"', rules)}
    assert all(f"{number[a]} -> {number[b]}" in rules for a, b in pairwise(chain))
    assert not (empty / "results").exists()


def test_each_figure_has_a_rule_with_a_docstring(empty):
    described = re.findall(r"^(\w+) \(.+\)$", empty.run("snakemake", "--list-target-rules"), re.M)
    assert set(described) == {"all", "data", *(figure.name for figure in catalog.FIGURES)}


@slow
def test_forcing_covers_finished_work_and_all_after_it(built):
    assert built.planned(built.FIG5, "--forceall").total() == 1 + 2 + 4 + 4 + 3
    forced = built.planned(built.FIG5, "--forcerun", "cross_validate")
    assert forced == {"cross_validate": 4, "collect": 1, "draw": 1, "copy_figure": 1}


@slow
@pytest.mark.parametrize(
    ("options", "at_once"),
    [([], 4), (["--resources", "mem_mb=2000"], 1), (["--set-threads", "train=2"], 2)],
)
def test_snakemake_alone_decides_what_runs_at_once(empty, options, at_once):
    # Each training waits until as many have begun as are expected, and notes how many it sees.
    (empty / "waiting.py").write_text(f"""
import os, pathlib, time, isolect
from isolect.channels.continuous import build as plain

def build(settings):
    (mine := pathlib.Path(f"{{os.getpid()}}.running")).touch()
    while len(list(pathlib.Path().glob("*.seen"))) == 0 and count() < {at_once}:
        time.sleep(0.05)
    time.sleep(1)
    pathlib.Path(f"{{count()}}.seen").touch()
    time.sleep(0.2)
    mine.unlink()
    return plain(settings)

def count():
    return len(list(pathlib.Path().glob("*.running")))
""")
    empty.configure(channels=["w"], own_channels={"w": "waiting:build"}, seeds=[0, 1], agents=2)
    empty.run("snakemake", "fig5", "--cores", "4", "--until", "train", *options)
    assert max(int(file.stem) for file in empty.files("*.seen")) == at_once


@slow
def test_snakemakes_report_holds_the_figure_with_its_caption(built):
    built.run("snakemake", "fig5", "--report", "report.zip")
    with zipfile.ZipFile(built / "report.zip") as archive:
        assert any(name.endswith("fig5_mnist.png") for name in archive.namelist())
        assert b"mean over ordered pairs" in archive.read("report/report.html")


def test_only_documented_parts_of_snakemake_are_used():
    files = [TEMPLATE / "Snakefile", *TEMPLATE.glob("workflow/**/*.smk"), *PACKAGE.rglob("*.py")]
    text = "\n".join(file.read_text() for file in files)
    assert set(re.findall(r"(?<![/\w])workflow\.(\w+)", text)) == {"basedir"}
    assert set(re.findall(r"(?:from|import) snakemake.*", text)) == {
        "from snakemake.io import ancient"
    }
