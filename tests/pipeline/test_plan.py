"""Settings, keys and targets, without running anything."""

import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from isolect.errors import IsolectError
from isolect.pipeline import code
from isolect.pipeline.config import check_config
from isolect.pipeline.folder import FOLDERS
from isolect.pipeline.plan import Plan
from isolect.pipeline.project import SCHEMA, TEMPLATE
from isolect.pipeline.targets import Targets
from isolect.pipeline.tasks import closure


def plan_of(**config):
    return Plan(check_config(config, SCHEMA))


def key(dataset="mnist", channel="vq32", **config):
    return plan_of(**config).population(dataset, channel, 0.1, 0).key


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"scael": "smoke"}, "Unknown setting scael. Did you mean scale?"),
        ({"per_dataset": {"mnist": {"x": 1}}}, "Unknown setting per_dataset.mnist.x. Use one of"),
        ({"overlaps": [0.5, 1.5]}, "overlaps: 1.5 is greater .* Use shares from 0 to 1"),
        ({"overlaps": [float("nan")]}, "overlaps: 'nan' is not of type"),
        ({"seeds": [1, 1]}, "seeds: .* Use a list of one or more different values"),
        ({"training": {"steps": 2.5}}, "training.steps: 2.5 is not of type 'integer'"),
        ({"sources": {"my birds": {"path": "x"}}}, "letters, digits and underscores"),
        ({"datasets": ["cifar"]}, "Unknown dataset 'cifar'. Use one of mnist"),
        ({"per_dataset": {"cifar": {}}}, "Unknown dataset 'cifar'"),
        ({"sources": {"mnist": {"path": "x"}}}, "built-in dataset's name"),
        ({"figures": ["fig55"]}, "Unknown figure 'fig55'"),
    ],
)
def test_bad_settings_name_cause_and_cure(config, message):
    with pytest.raises(IsolectError, match=message):
        Targets(plan_of(**config))


def test_settings_mean_the_same_however_they_are_typed():
    typed = {
        "seeds": ["0", "1"],
        "datasets": "mnist",
        "sources": None,
        "training": {"learning_rate": "1e-3", "steps": "1e3", "beta": 1, "common_init": "False"},
        "commnet": {"levers": {"batches": "20", "learning_rate": "3e-3", "module": "lstm"}},
    }
    assert repr(check_config(typed, SCHEMA)) == repr(
        {
            "seeds": [0, 1],
            "datasets": ["mnist"],
            "training": {"learning_rate": 0.001, "steps": 1000, "beta": 1.0, "common_init": False},
            "commnet": {"levers": {"batches": 20, "learning_rate": 0.003, "module": "lstm"}},
        }
    )


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.floats(1e-8, 1), st.floats(1e-8, 1))
def test_keys_are_equal_exactly_when_settings_are(first, second):
    keys = key(training={"learning_rate": first}), key(training={"learning_rate": str(second)})
    assert (keys[0] == keys[1]) == (first == second)


def test_a_key_ignores_what_cannot_change_its_result():
    elsewhere = {"cifar10": {"training": {"learning_rate": 0.01}}}
    assert key() == key(per_dataset=elsewhere, seeds=[0, 1], channels=["vae"], overlaps=[0.1])
    assert key("cifar10") != key("cifar10", per_dataset=elsewhere)
    assert key("cifar10") == key("cifar10", data_folder="/another/place")


@pytest.mark.parametrize(
    ("scale", "dataset", "sizes"),
    [
        ("laptop", "cifar10", (64, 512, 32)),
        ("laptop", "celeba", (64, 512, 16)),
        ("paper", "mnist", (64, 512, 256)),
        ("paper", "cifar10", (256, 1024, 256)),
        ("paper", "retinopathy", (128, 512, 64)),
    ],
)
def test_only_paper_scale_takes_each_datasets_own_sizes(scale, dataset, sizes, monkeypatch):
    monkeypatch.delenv("ISOLECT_DATA", raising=False)
    found = plan_of(scale=scale).settings(dataset, "vq1")
    assert (found.latent_dim, found.codebook_size, found.batch_size) == sizes


def test_figures_share_their_agents():
    targets = Targets(plan_of())

    def trainings(name):
        tasks = closure(c.task for c in targets.copies(f"results/figures/{name}_mnist.pdf"))
        return {key for key, task in tasks.items() if task.rule == "train"}

    assert len(trainings("fig5")) == 3 * 10
    assert len(trainings("fig5") & trainings("fig6")) == 3


def test_the_bare_build_trains_only_for_the_figures_that_it_names():
    targets = Targets(plan_of(figures=["fig9"]))
    tasks = closure(copy.task for name in targets.default() for copy in targets.copies(name))
    assert {task.labels["channel"] for task in tasks.values() if task.rule == "train"} == {"vq1"}


def test_own_code_is_keyed_with_what_it_imports_from_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text("import torch\nfrom helper import NOISE\n")
    keys = []
    for noise, function in [(1, "a"), (2, "a"), (2, "b"), (1, "a")]:
        (tmp_path / "helper.py").write_text(f"NOISE = {noise}\n")
        code.hash_code.cache_clear()
        code._read.cache_clear()
        keys.append(key(channel="keyed", own_channels={"keyed": f"mine:{function}"}))
    assert len(set(keys)) == 3
    assert keys[0] == keys[3]
    assert set(code.source_files("mine")) == {"mine", "helper"}


def test_the_package_imports_itself_only_in_the_form_that_keys_follow():
    for file in code.PACKAGE.rglob("*.py"):
        for line in map(str.strip, file.read_text().splitlines()):
            assert not line.startswith(("from .", "import isolect")), file


def test_planning_imports_no_heavy_library():
    script = (
        "import sys; from isolect.pipeline.build import Plan, Targets\n"
        "[copy.task.key for copy in Targets(Plan({'scale': 'smoke'})).everything()]\n"
        "print(*{'torch', 'numpy', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_dvc_keeps_every_folder_that_the_workflow_writes():
    outs = yaml.safe_load((TEMPLATE / "dvc.yaml").read_text())["stages"]["paper"]["outs"]
    for folder in FOLDERS:
        assert {folder.as_posix(): {"persist": True}} in outs
