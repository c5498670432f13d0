"""The plans, claims and figures of the CommNet targets."""

import pandas as pd
import pytest
from PIL import Image

import isolect
from isolect.claims.commnet import bits_claims, stranger_claims, task_claims
from isolect.claims.verdicts import as_row
from isolect.commnet.strangers import write_teams
from isolect.commnet.tables import write_curve, write_messages
from isolect.commnet.trainer import train_run
from isolect.experiments.commnet import FIGURES
from isolect.figures.commnet import messages as commnet_messages
from isolect.figures.commnet import scores as commnet_scores
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import closure
from isolect.tables import read_table


def runs_behind(name, **config):
    figure = next(figure for figure in FIGURES if figure.name == name)
    tasks = closure([figure.table(Plan(config), "")]).values()
    return [task for task in tasks if task.rule == "train_commnet"]


def results(**scores):
    """Final rows on the easy junction, from each variant's score for each seed."""
    shared = {"task": "traffic_easy", "module": "mlp", "training": "reinforce", "vision": 0}
    shared |= {"optimiser": "adam", "returns": "own", "budget": 4_000_000, "env_steps": 4_000_000}
    rows = [
        shared
        | {"controller": "commnet" if name[:2] == "vq" else name, "seed": seed, "score": score}
        | {"channel": name * (name[:2] == "vq"), "bits": bits, "final": True, "episodes": 100}
        for bits, (name, by_seed) in enumerate(scores.items())
        for seed, score in enumerate(by_seed)
    ]
    return pd.DataFrame(rows)


def verdicts(claims):
    return [(round(row["measured"], 4), row["verdict"]) for row in map(as_row, claims)]


def test_claims_follow_the_final_scores():
    table = results(independent=[0.5, 0.52, 0.54], commnet=[0.04, 0.05, 0.06])
    early = table.assign(final=False, score=0.9)
    found = verdicts(task_claims(pd.concat([early, table], ignore_index=True)))
    assert found == [(0.47, "reproduced"), (0.05, "not reproduced")]
    assert next(task_claims(table)).paper == pytest.approx(0.158 - 0.003)


def test_channel_claims_compare_within_a_seed():
    table = results(independent=[0.5] * 3, vq1=[0.7, 0.71, 0.72], vq4=[0.1] * 3, commnet=[0.3] * 3)
    assert verdicts(bits_claims(table)) == [(-0.21, "not reproduced"), (0.4, "reproduced")]
    assert verdicts(stranger_claims(table.assign(team="strangers"))) == [(0.2, "reproduced")]


def test_figures_show_our_means_and_mark_the_published_ones():
    table = results(independent=[0.5, 0.7], vq4=[0.1, 0.1], commnet=[0.0, 0.02])
    finals = commnet_scores.draw(table).axes[1]
    assert [text.get_text() for text in finals.texts] == ["60%", "15.8%†", "10%", "1%", "0.3%†"]
    legend = commnet_scores.draw_bits(table).legends[0]
    assert "vq4: 10%" in [text.get_text() for text in legend.texts]
    teams = commnet_scores.draw_strangers(table.assign(team="strangers")).axes[0]
    assert [text.get_text() for text in teams.texts] == ["60", "10", "1.0"]


def test_the_paper_scale_plans_every_published_run_with_the_published_method():
    runs = [run.params["settings"] for run in runs_behind("commnet_traffic_medium", scale="paper")]
    assert len({(run["controller"], run["module"]) for run in runs}) == 12
    names = ("env_steps", "batch_size", "optimiser", "returns", "reset_on_join", "entropy")
    expected = (300 * 100 * 288 * 40, 288, "rmsprop", "team", False, 0)
    assert {tuple(run[name] for name in names) for run in runs} == {expected}


def test_strangers_reuse_the_runs_of_the_bits_figure():
    bits, strangers = (
        {run.key for run in runs_behind(name, seeds=[0, 1, 2])}
        for name in ("commnet_bits", "commnet_strangers")
    )
    assert bits == strangers


@pytest.mark.parametrize(
    ("configured", "message"),
    [
        ({"traffic_easy": {"arrival": [0.3, 0.1]}}, "no lower than"),
        ({"trafic": {}}, "Unknown task"),
    ],
)
def test_impossible_settings_are_refused_while_planning(configured, message):
    with pytest.raises(isolect.IsolectError, match=message):
        runs_behind("commnet_traffic_easy", commnet=configured)


def test_the_steps_lead_from_settings_to_tables_and_a_gif(tmp_path):
    settings = runs_behind("commnet_traffic_easy", scale="smoke")[0].params["settings"]
    run, partner, table = (tmp_path / name for name in ("run", "partner", "table"))
    for seed, path in enumerate([run, partner]):
        train_run(path, settings | {"controller": "commnet"}, seed)
    write_curve(table, run)
    assert {"controller", "module", "training", "seed", "env_steps", "score"} < set(
        read_table(table)
    )
    write_teams(table, run, partner, episodes=4)
    assert read_table(table).partner_seed.tolist() == [1] * 5
    assert (read_table(table).cars_through > 0).all()
    write_messages(table, run, episodes=3)
    points = commnet_messages.draw(read_table(table)).axes[0].collections
    assert sum(len(group.get_offsets()) for group in points) == len(read_table(table))
    commnet_messages.animate(tmp_path / "episode.gif", table)
    with Image.open(tmp_path / "episode.gif") as gif:
        assert gif.n_frames == 20


def test_translation_is_held_to_twice_the_failures_of_one_run():
    failures = {
        "familiar": 0.1,
        "strangers": 0.7,
        "strangers_handshake": 0.5,
        "strangers_ideal": 0.15,
    }
    table = pd.concat(
        results(vq4=[0.1] * 3, commnet=[score] * 3).assign(team=team)
        for team, score in failures.items()
    )
    assert verdicts(stranger_claims(table))[1:] == [(0.3, "not reproduced"), (-0.05, "reproduced")]


def test_cars_through_stand_beside_failures():
    table = results(independent=[0.5, 0.7], commnet=[0.0, 0.02]).assign(cars_through=[8, 7, 1, 2])
    labels = [text.get_text() for text in commnet_scores.draw(table).axes[1].get_xticklabels()]
    assert labels == ["independent\nMLP\n7.5 cars", "CommNet\nMLP\n1.5 cars"]
    assert "1.5 cars get through, and 7.5 if silent" in next(task_claims(table)).flags


@pytest.mark.parametrize(("tarmac", "verdict"), [(0.02, "reproduced"), (0.04, "not reproduced")])
def test_tarmac_is_held_to_its_own_published_figure(tarmac, verdict):
    table = results(independent=[0.5] * 3, commnet=[0.1] * 3, tarmac=[tarmac] * 3)
    claims = list(task_claims(table.assign(task="traffic_hard", cars_through=range(9))))
    assert verdicts(claims)[-1] == (tarmac, verdict)
    assert "7.0 cars get through, and 1.0 if silent" in claims[-1].flags


@pytest.mark.parametrize("chosen", [{"rounds": 2}, {"controller": "tarmac"}])
def test_the_config_decides_about_the_hard_junctions_one_tarmac(chosen):
    runs = runs_behind("commnet_traffic_hard", commnet={"traffic_hard": chosen}, seeds=[0])
    settings = [run.params["settings"] for run in runs]
    assert [run["rounds"] for run in settings if run["controller"] == "tarmac"] == [2]


def test_configured_controllers_join_the_baselines():
    chosen = {"controller": ["tarmac", "ic3net"], "channel": "vq4", "hidden": 20}
    runs = runs_behind("commnet_traffic_hard", commnet={"traffic_hard": chosen}, seeds=[7])
    assert sorted(run.output for run in runs) == [
        f"commnet/traffic_hard/{name}/seed7/{{key}}/run.safetensors"
        for name in ("commnet", "ic3net_vq4", "independent", "tarmac", "tarmac_vq4")
    ]
    assert {run.params["settings"]["hidden"] for run in runs} == {20}


@pytest.mark.parametrize(
    ("tasks", "message"),
    [({}, "Add own_tasks"), ({"levers": "m:f"}, "another name"), ({"a/b": "m:f"}, "letters")],
)
def test_bad_own_tasks_are_refused_while_planning(tasks, message):
    with pytest.raises(isolect.IsolectError, match=message):
        runs_behind("commnet_own", own_tasks=tasks)


def test_own_tasks_and_models_go_from_the_config_to_one_figure(own, tmp_path):
    config = {
        "scale": "smoke",
        "own_tasks": {"signal": "own_code:Signal", "relay": "own_code:Relay"},
        "commnet": {"signal": {"build_model": "own_code:Tiny", "env_steps": 64}},
    }
    figure = next(figure for figure in FIGURES if figure.name == "commnet_own")
    tables = []
    for measure in figure.table(Plan(config), "").inputs["tables"]:
        run = measure.inputs["run"]
        assert config["own_tasks"][run.labels["dataset"]] in run.code
        assert ("own_code:Tiny" in run.code) == ("own_commnet" in run.output)
        train_run(tmp_path / run.key, **run.params)
        write_curve(tmp_path / "table", tmp_path / run.key, **measure.params)
        tables.append(read_table(tmp_path / "table"))
    axes = commnet_scores.draw_own(pd.concat(tables, ignore_index=True)).axes
    names = [[text.get_text().rpartition(":")[0] for text in ax.get_legend().texts] for ax in axes]
    assert names == [["independent", "CommNet", "own_code:Tiny"], ["independent", "CommNet"]]
