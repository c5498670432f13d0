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
    assert [text.get_text() for text in teams.texts] == ["60.0", "10.0", "1.0"]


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
    assert read_table(table).partner_seed.tolist() == [1, 1, 1]
    write_messages(table, run, episodes=3)
    points = commnet_messages.draw(read_table(table)).axes[0].collections
    assert sum(len(group.get_offsets()) for group in points) == len(read_table(table))
    commnet_messages.animate(tmp_path / "episode.gif", table)
    with Image.open(tmp_path / "episode.gif") as gif:
        assert gif.n_frames == 20
