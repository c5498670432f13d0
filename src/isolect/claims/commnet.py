"""What the CommNet tables are held to. Imports no torch."""

import re
from collections.abc import Iterator
from functools import partial

import pandas as pd

from isolect.claims.verdicts import Claim
from isolect.commnet.published import BUDGETS, NOTE, TARMAC_FAILURES, published_score
from isolect.commnet.tasks.registry import TASKS

# What counts as solving a task.
LEVER_TARGETS = {"supervised": 0.98, "reinforce": 0.90}
FAILURE_TARGETS = {("traffic_easy", "mlp"): 0.01, ("traffic_medium", "lstm"): 0.016}


def variant_names(table: pd.DataFrame) -> pd.Series:
    """A row's controller and channel; for CommNet with a channel, that alone."""
    return (table.controller + " " + table.channel).str.strip().str.removeprefix("commnet ")


def families(table: pd.DataFrame) -> pd.Series:
    """What, besides the controller, tells a task's runs apart."""
    names = table.training if table.task.iloc[0] == "levers" else table.module.str.upper()
    if table.vision.nunique() == 1:
        return names
    side = (2 * table.vision + 1).astype(str)
    return names + ", sees " + side + "x" + side


def method(rows: pd.DataFrame) -> str:
    """How the rows' runs were trained, in a few words."""
    first = rows.iloc[0]
    words = [{"adam": "Adam", "rmsprop": "RMSProp"}[first.optimiser]]
    if (rows.training == "reinforce").any():
        words.append(f"{first.returns} return")
    steps = f"{first.budget / 1e6:g}M" if first.budget >= 1e5 else f"{first.budget:,}"
    return ", ".join([*words, f"{steps} steps"])


def _by_seed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(name=variant_names(rows)).pivot(index="seed", columns="name", values="score")


def _through(rows: pd.DataFrame, variant: str) -> list[str]:
    if "cars_through" not in rows:
        return []
    cars = rows.groupby(variant_names(rows)).cars_through.mean()
    return [f"{cars[variant]:.1f} cars get through, and {cars.independent:.1f} if silent"]


def task_claims(table: pd.DataFrame) -> Iterator[Claim]:
    for family, rows in table[table.final].groupby(families(table)):
        task, module, training = rows.iloc[0][["task", "module", "training"]]
        scores, metric = _by_seed(rows), TASKS[task]["metric"]
        if not {"commnet", "independent"} <= set(scores):
            continue
        ours, alone = (
            published_score(task, module, training, c) for c in ("commnet", "independent")
        )
        name = "_".join(["commnet", task, *re.findall(r"\w+", str(family).lower())])
        who = f"CommNet ({family})"
        budget = f" of the published {BUDGETS[task] / 1e6:g}M" if task in BUDGETS else ""
        flags = [method(rows) + budget, NOTE]
        claim = partial(Claim, evidence=rows, percent=True, flags=flags + _through(rows, "commnet"))
        sign = -1 if metric == "failure rate" else 1
        yield claim(
            name=f"{name}_beats_independent",
            statement=f"{who} does better than independent agents.",
            measure=f"{'fall' if sign < 0 else 'rise'} in {metric}, in points",
            per_seed=sign * (scores.commnet - scores.independent),
            above=0,
            paper=sign * (ours - alone),
        )
        level = partial(claim, name=f"{name}_level", measure=metric, per_seed=scores.commnet)
        if task == "levers":
            least = LEVER_TARGETS[training]
            yield level(statement=f"{who} scores over {least:.0%}.", above=least, paper=ours)
        elif most := FAILURE_TARGETS.get((task, module)):
            statement = f"{who} fails under {most:.1%} of episodes."
            yield level(statement=statement, below=most, paper=ours)
        if task == "traffic_hard" and "tarmac" in scores:
            yield level(
                name=f"{name}_tarmac_level",
                statement=f"TarMAC ({family}) fails under {TARMAC_FAILURES:.1%} of episodes.",
                per_seed=scores.tarmac,
                below=TARMAC_FAILURES,
                paper=TARMAC_FAILURES,
                flags=flags + _through(rows, "tarmac"),
            )


def bits_claims(table: pd.DataFrame) -> Iterator[Claim]:
    rows = table[table.final]
    scores = _by_seed(rows)
    quantised = rows[rows.channel != ""].sort_values("bits").channel
    for channel in quantised.iloc[[0, -1]].unique():
        yield Claim(
            name=f"commnet_{channel}_beats_independent",
            statement=f"Cars that talk through {channel} fail less often than silent ones.",
            measure="fall in failure rate, in points",
            per_seed=scores.independent - scores[channel],
            evidence=rows,
            above=0,
            percent=True,
            flags=[method(rows), "our question, not a paper's claim"],
        )


def stranger_claims(table: pd.DataFrame) -> Iterator[Claim]:
    teams = {team: _by_seed(rows) for team, rows in table.groupby("team")}
    richest = table[table.channel != ""].sort_values("bits").channel.iloc[-1]
    flags = [method(table), "our question, not a paper's claim", "neighbouring teams share a run"]
    claim = partial(Claim, evidence=table, percent=True, flags=flags)
    yield claim(
        name="commnet_discrete_helps_strangers",
        statement=f"Among strangers, cars that talk through {richest} fail less often than cars "
        "that send continuous messages.",
        measure="fall in failure rate, in points",
        per_seed=teams["strangers"].commnet - teams["strangers"][richest],
        above=0,
    )
    for name, words in [("handshake", "the handshake"), ("ideal", "ideal translation")]:
        if f"strangers_{name}" in teams:
            yield claim(
                name=f"commnet_{name}_mends_teams",
                statement=f"With {words}, strangers fail at most twice as often as one run's cars.",
                measure="failure rate less twice that of one run, in points",
                per_seed=teams[f"strangers_{name}"].commnet - 2 * teams["familiar"].commnet,
                below=0,
            )
