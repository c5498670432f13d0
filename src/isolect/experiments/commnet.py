"""CommNet's tasks, and its messages through this project's channels and among strangers."""

import re
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

from isolect.channels.lookup import channel_modules
from isolect.commnet.presets import commnet_settings
from isolect.commnet.published import SCORES
from isolect.commnet.settings import registration
from isolect.commnet.tasks.registry import TASKS
from isolect.errors import IsolectError
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

Variant = dict[str, Any]

EASY, MEDIUM, HARD = "traffic_easy", "traffic_medium", "traffic_hard"
CHANNELS = ("vq1", "vq4", "vq16")
LOCAL_REACH = 5
# In the config these add runs to a task's figure. Any other setting applies to all its runs.
CONTENDER = ("controller", "channel", "reach", "build_model")
COMMNET: Variant = {"controller": "commnet"}
INDEPENDENT: Variant = {"controller": "independent"}
DISCRETE: Variant = {"controller": "discrete"}
TARMAC: Variant = {"controller": "tarmac"}
SMALL_TARMAC = {"rounds": 1, "key_dim": 8, "message_dim": 8}
SIGHTED: Variant = {"vision": 1}
LOCAL: Variant = {"controller": "commnet", "reach": LOCAL_REACH}


def _configured(plan: Plan, task: str) -> dict[str, Any]:
    for name in [*plan.commnet, *plan.own_tasks]:
        registration(name, plan.own_tasks.get(name))
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise IsolectError(f"Name the task {name!r} with letters, digits and underscores.")
    return plan.commnet.get(task, {})


def _run(plan: Plan, task: str, variant: Variant, seed: int) -> Task:
    shared = {name: v for name, v in _configured(plan, task).items() if name not in CONTENDER}
    chosen = shared | variant | {"make_env": plan.own_tasks.get(task)}
    build_model = chosen.pop("build_model", None)
    settings = commnet_settings(task, plan.scale, **chosen)
    words = ["own" * bool(build_model), settings.controller, settings.channel]
    code = [settings.entry["environment"], settings.make_env, build_model]
    title = settings.entry.get("title", task)
    return Task(
        rule="train_commnet",
        step="isolect.commnet.trainer:train_run",
        output=f"commnet/{task}/{'_'.join(filter(None, words))}/seed{seed}/{{key}}/run.safetensors",
        params={"settings": asdict(settings), "seed": seed, "build_model": build_model},
        code=[
            *filter(None, code),
            *(channel_modules(settings.channel) if settings.channel else ()),
        ],
        labels={"dataset": task, "dataset_title": title, "scale": plan.scale, "seed": seed},
    )


def _measure(step: str, runs: dict[str, Task], **params: Any) -> Task:
    run = runs["run"]
    own = {"make_env": run.params["settings"]["make_env"], "build_model": run.params["build_model"]}
    return Task(
        rule="evaluate_commnet",
        step=f"isolect.commnet.{step}",
        output="/".join(["evaluations", *run.output.split("/")[1:4], "{key}.parquet"]),
        inputs=runs,
        params=params | {keyword: name for keyword, name in own.items() if name},
        code=run.code,
        labels=run.labels,
    )


def _curves(plan: Plan, task: str, variants: Iterable[Variant]) -> list[Task]:
    runs = [_run(plan, task, variant, seed) for variant in variants for seed in plan.seeds]
    distinct = {run.key: run for run in runs}
    return [_measure("tables:write_curve", {"run": run}) for run in distinct.values()]


def _contenders(plan: Plan, task: str) -> list[Variant]:
    """The config's own ways of talking: one for each controller that it names."""
    chosen = {name: v for name, v in _configured(plan, task).items() if name in CONTENDER}
    if not chosen:
        return []
    named = chosen.get("controller", "commnet")
    return [chosen | {"controller": c} for c in (named if isinstance(named, list) else [named])]


def _variants(plan: Plan, task: str) -> list[Variant]:
    """At the paper's scale, all that it reports. Otherwise the comparison that matters most."""
    if plan.scale == "paper":
        return [
            {"module": module, "training": training}
            | (LOCAL if controller == "commnet_local" else {"controller": controller})
            for reported, module, training, controller in SCORES
            if reported == task
        ]
    if task == "levers":
        return [
            v | {"training": t} for t in ("supervised", "reinforce") for v in (INDEPENDENT, COMMNET)
        ]
    if task == EASY:  # the code's cars see only their own cell; the paper's may have seen more
        return [INDEPENDENT, COMMNET, INDEPENDENT | SIGHTED, COMMNET | SIGHTED]
    if task == HARD and TARMAC not in _contenders(plan, task):  # two would share a name
        sizes = {name: _configured(plan, task).get(name, n) for name, n in SMALL_TARMAC.items()}
        return [INDEPENDENT, COMMNET, TARMAC | sizes]
    return [INDEPENDENT, COMMNET]


def _task_table(task: str, plan: Plan, _: str) -> Task:
    variants = _variants(plan, task) + _contenders(plan, task)
    return plan.collect(f"commnet_{task}", _curves(plan, task, variants))


def _own_table(plan: Plan, _: str) -> Task:
    if not plan.own_tasks:
        raise IsolectError('commnet_own has no tasks. Add own_tasks: {NAME: "module:function"}.')
    curves = []
    for task in plan.own_tasks:
        curves += _curves(plan, task, [INDEPENDENT, COMMNET, *_contenders(plan, task)])
    return plan.collect("commnet_own", curves)


def _every_channel(plan: Plan) -> list[Variant]:
    quantised = [COMMNET | {"channel": channel} for channel in plan.thin(CHANNELS)]
    return [INDEPENDENT, DISCRETE, *quantised, COMMNET]


def _bits_table(plan: Plan, _: str) -> Task:
    return plan.collect("commnet_bits", _curves(plan, EASY, _every_channel(plan)))


def _strangers_table(plan: Plan, _: str) -> Task:
    # A ring: each seed's partner is the next one.
    partners = [*plan.seeds[1:], plan.seeds[0]] if len(plan.seeds) > 1 else [plan.seeds[0] + 1]
    teams = [
        _measure(
            "strangers:write_teams",
            {"run": _run(plan, EASY, variant, seed), "partner": _run(plan, EASY, variant, partner)},
            episodes=16 if plan.smoke else 2000,
        )
        for variant in _every_channel(plan)
        for seed, partner in zip(plan.seeds, partners, strict=True)
    ]
    return plan.collect("commnet_strangers", teams)


def _messages_table(plan: Plan, _: str) -> Task:
    run = _run(plan, MEDIUM, COMMNET, plan.seeds[0])
    log = _measure("tables:write_messages", {"run": run}, episodes=2 if plan.smoke else 25)
    return plan.collect("commnet_messages", [log])


_figure = partial(Figure, per_dataset=False, default=False)
FIGURES = [
    *(
        _figure(
            f"commnet_{task}",
            partial(_task_table, task),
            "isolect.figures.commnet.scores:draw",
            f"CommNet: {entry['title']}",
            "Scores on fresh episodes at the task's full difficulty, during training and at its "
            "end, beside the published ones. The panel's title names the training method.",
            default=task == "levers",
        )
        for task, entry in TASKS.items()
    ),
    _figure(
        "commnet_own",
        _own_table,
        "isolect.figures.commnet.scores:draw_own",
        "CommNet on your tasks",
        "An agent's mean return on fresh episodes during training, with and without messages.",
    ),
    _figure(
        "commnet_bits",
        _bits_table,
        "isolect.figures.commnet.scores:draw_bits",
        "CommNet through a narrow channel",
        "Failures on the easy junction when each message passes through the multi-token "
        "quantiser, against the bits that a message holds.",
    ),
    _figure(
        "commnet_strangers",
        _strangers_table,
        "isolect.figures.commnet.scores:draw_strangers",
        "CommNet among strangers",
        "Failures on the easy junction when each car comes at random from one of two separately "
        "trained runs. Independent cars send nothing, so they show the cost of mismatched habits "
        "alone; muted cars hear only their own kind. The handshake translates messages by a "
        "map fitted on random play. With ideal translation a car hears exactly what its own kind "
        "would have sent, so what it still loses is habit.",
    ),
    _figure(
        "commnet_messages",
        _messages_table,
        "isolect.figures.commnet.messages:draw",
        "What cars say",
        "Messages on the medium junction, less the mean message: their first two principal "
        "components, and in each cell their mean norm and the rate of braking. "
        "The GIF shows the first logged episode.",
        extras=[(".gif", "isolect.figures.commnet.messages:animate")],
    ),
]

CLAIMS = {
    **{f"commnet_{task}": "isolect.claims.commnet:task_claims" for task in TASKS},
    "commnet_bits": "isolect.claims.commnet:bits_claims",
    "commnet_strangers": "isolect.claims.commnet:stranger_claims",
}
