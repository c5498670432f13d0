"""Settings, keys and targets, without running anything."""

import json
import subprocess
import sys

import jsonschema
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from isolect.cli import main
from isolect.errors import IsolectError
from isolect.pipeline.config import check_config
from isolect.pipeline.plan import Plan
from isolect.pipeline.project import FOLDERS, TEMPLATE
from isolect.pipeline.targets import Targets
from isolect.pipeline.tasks import closure


def plan_of(**config):
    return Plan(check_config(config))


def key(dataset="mnist", channel="vq32", **config):
    return plan_of(**config).population(dataset, channel, 0.1, 0).key


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"scael": "smoke"}, "Unknown setting scael. Did you mean scale?"),
        ({"per_dataset": {"mnist": {"x": 1}}}, "Unknown setting per_dataset.mnist.x. Use one of"),
        ({"overlaps": [0.5, 1.5]}, "overlaps=1.5: use less than or equal to 1"),
        ({"overlaps": [float("nan")]}, "overlaps=nan: use a finite number"),
        ({"seeds": [1, 1]}, "seeds=.*: use a list of one or more different values"),
        ({"training": {"steps": 2.5}}, "training.steps=2.5: use a valid integer"),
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
    }
    assert json.dumps(check_config(typed), sort_keys=True) == json.dumps(
        {
            "seeds": [0, 1],
            "datasets": ["mnist"],
            "training": {"learning_rate": 0.001, "steps": 1000, "beta": 1.0, "common_init": False},
        },
        sort_keys=True,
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


def test_our_own_experiments_use_muon_unless_the_config_names_an_optimiser():
    def optimiser(**config):
        plan = plan_of(**config)
        return plan.settings("mnist", "ae", optimiser=plan.own_optimiser).optimiser

    assert plan_of().settings("mnist", "ae").optimiser == "adam"
    assert optimiser() == "muon"
    assert optimiser(training={"learning_rate": 0.001}) == "adam"
    assert optimiser(per_dataset={"mnist": {"training": {"optimiser": "adam"}}}) == "adam"


def test_the_schema_accepts_the_usual_settings_and_refuses_a_typo():
    schema = json.loads(CliRunner().invoke(main, ["schema"]).output)
    usual = yaml.safe_load((TEMPLATE / "config.yaml").read_text())
    jsonschema.validate(usual, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"training": {"stpes": 3}}, schema)
