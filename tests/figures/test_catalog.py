import pkgutil

import pytest

from isolect.errors import IsolectError
from isolect.pipeline import catalog
from isolect.pipeline.plan import Plan

FIGURES = {figure.name: figure for figure in catalog.FIGURES}


def populations(name, **config):
    def below(task):
        return [task] if task.rule == "train" else [t for up in task.upstream() for t in below(up)]

    return {task.key: task for task in below(FIGURES[name].table(Plan(config), "mnist"))}


def test_the_papers_figures_come_first_and_in_order():
    numbers = [2, *range(4, 15), 16, "A1", "A2"]
    assert list(FIGURES)[: len(numbers)] == [f"fig{number}" for number in numbers]
    assert len(FIGURES) == len(catalog.FIGURES)


def test_every_named_function_exists():
    assert set(catalog.CLAIMS) <= set(FIGURES)
    for name in [*catalog.CLAIMS.values(), *(figure.draw for figure in catalog.FIGURES)]:
        assert callable(pkgutil.resolve_name(name))


def test_figures_share_their_agents():
    fig5, fig6 = populations("fig5").keys(), populations("fig6").keys()
    assert (len(fig5), len(fig6 - fig5)) == (30, 4)
    assert populations("fig8").keys() == fig5 | fig6
    assert populations("fig4").keys() | populations("fig7").keys() <= fig5
    assert populations("fig10").keys() == populations("fig11").keys() == populations("fig12").keys()


@pytest.mark.parametrize("name", ["fig10", "fig13"])
@pytest.mark.parametrize("scale", ["smoke", "paper"])
def test_codebook_figures_use_both_recipes(name, scale):
    recipes = {task.labels["recipe"] for task in populations(name, scale=scale).values()}
    assert recipes == {"robust", "reference"}


def test_the_papers_network_stands_beside_the_laptops():
    tasks = populations("paper_network", paper_network={"agents": 2, "steps": 50}).values()
    sizes = {tuple(t.labels[k] for k in ("width", "batch_size", "recipe", "steps")) for t in tasks}
    assert sizes == {(128, 256, "reference", 50), (32, 32, "robust", 300)}
    assert {task.params["agents"] for task in tasks} == {2}


def test_each_dataset_can_have_its_own_figures():
    config = {"datasets": ["mnist", "cifar10"], "per_dataset": {"cifar10": {"figures": ["fig6"]}}}
    stems = [figure.stem(dataset) for figure, dataset in catalog.chosen(Plan(config))]
    assert [stem for stem in stems if "cifar10" in stem] == ["fig6_cifar10"]
    assert "fig16_mnist" in stems
    assert "paper_network_mnist" not in stems
    with pytest.raises(IsolectError, match="Unknown figure 'fig3'"):
        catalog.chosen(Plan({"figures": ["fig3"]}))


@pytest.mark.parametrize(
    "name", ["fig4", "fig5", "fig6", "fig8", "fig14", "figA1", "training", "shared_start"]
)
def test_figures_that_compare_channels_train_all_that_are_chosen(name):
    chosen = ["vq8", "fsq8", "awgn10"]
    tasks = populations(name, scale="smoke", channels=chosen).values()
    assert set(chosen) <= {task.labels["channel"] for task in tasks}


def test_a_shared_start_stands_beside_the_agents_of_figs_5_and_6_unless_cut_down():
    both = populations("shared_start", shared_start={"sweeps": ["overlap", "tokens"]})
    apart = {key for key, task in both.items() if not task.labels["common_init"]}
    assert 2 * len(apart) == len(both) == 2 * (3 * 3 + 4)
    assert apart <= populations("fig8").keys()
    few = populations("shared_start", shared_start={"sweeps": ["overlap"], "independent": False})
    assert [task.labels["common_init"] for task in few.values()] == [True] * 9


def test_the_hybrid_has_its_own_beta_unless_one_is_given():
    for config, beta in [({}, 0.001), ({"training": {"beta": 2.0}}, 2)]:
        assert {task.labels["beta"] for task in populations("fig16", **config).values()} == {beta}
    assert len(populations("fig16").keys() & populations("figA2").keys()) == 1
