"""CommNet's tasks, and its messages through this project's channels and among strangers."""

from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

from isolect.channels.lookup import channel_modules
from isolect.commnet.presets import commnet_settings
from isolect.commnet.published import SCORES
from isolect.commnet.settings import registration
from isolect.commnet.tasks.registry import TASKS
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

Variant = dict[str, Any]

EASY, MEDIUM = "traffic_easy", "traffic_medium"
CHANNELS = ("vq1", "vq4", "vq16")
LOCAL_REACH = 5
COMMNET: Variant = {"controller": "commnet"}
INDEPENDENT: Variant = {"controller": "independent"}
DISCRETE: Variant = {"controller": "discrete"}
SIGHTED: Variant = {"vision": 1}
LOCAL: Variant = {"controller": "commnet", "reach": LOCAL_REACH}


def _run(plan: Plan, task: str, variant: Variant, seed: int) -> Task:
    configured = plan.config.get("commnet", {})
    for name in configured:
        registration(name)
    settings = commnet_settings(task, plan.scale, **configured.get(task, {}) | variant)
    title, environment = TASKS[task]["title"], TASKS[task]["environment"]
    return Task(
        rule="train_commnet",
        step="isolect.commnet.trainer:train_run",
        output=f"commnet/{task}/{{key}}/run.safetensors",
        params={"settings": asdict(settings), "seed": seed},
        code=[environment, *(channel_modules(settings.channel) if settings.channel else ())],
        labels={"dataset": task, "dataset_title": title, "scale": plan.scale, "seed": seed},
    )


def _measure(step: str, runs: dict[str, Task], **params: Any) -> Task:
    labels = runs["run"].labels
    return Task(
        rule="evaluate",
        step=f"isolect.commnet.{step}",
        output=f"evaluations/{labels['dataset']}/{{key}}.parquet",
        inputs=runs,
        params=params,
        code=runs["run"].code,
        labels=labels,
    )


def _curves(plan: Plan, name: str, task: str, variants: Iterable[Variant]) -> Task:
    runs = [_run(plan, task, variant, seed) for variant in variants for seed in plan.seeds]
    return plan.collect(name, [_measure("tables:write_curve", {"run": run}) for run in runs])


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
    return [INDEPENDENT, COMMNET]


def _task_table(task: str, plan: Plan, _: str) -> Task:
    return _curves(plan, f"commnet_{task}", task, _variants(plan, task))


def _every_channel(plan: Plan) -> list[Variant]:
    quantised = [COMMNET | {"channel": channel} for channel in plan.thin(CHANNELS)]
    return [INDEPENDENT, DISCRETE, *quantised, COMMNET]


def _bits_table(plan: Plan, _: str) -> Task:
    return _curves(plan, "commnet_bits", EASY, _every_channel(plan))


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


FIGURES = [
    *(
        Figure(
            f"commnet_{task}",
            partial(_task_table, task),
            "isolect.figures.commnet.scores:draw",
            f"CommNet: {entry['title']}",
            "Scores on fresh episodes at the task's full difficulty, during training and at its "
            "end, beside the published ones. The panel's title names the training method.",
            per_dataset=False,
            default=task == "levers",
        )
        for task, entry in TASKS.items()
    ),
    Figure(
        "commnet_bits",
        _bits_table,
        "isolect.figures.commnet.scores:draw_bits",
        "CommNet through a narrow channel",
        "Failures on the easy junction when each message passes through the multi-token "
        "quantiser, against the bits that a message holds.",
        per_dataset=False,
        default=False,
    ),
    Figure(
        "commnet_strangers",
        _strangers_table,
        "isolect.figures.commnet.scores:draw_strangers",
        "CommNet among strangers",
        "Failures on the easy junction when each car comes at random from one of two separately "
        "trained runs. Independent cars send nothing, so they show the cost of mismatched habits "
        "alone; muted cars hear only their own kind.",
        per_dataset=False,
        default=False,
    ),
    Figure(
        "commnet_messages",
        _messages_table,
        "isolect.figures.commnet.messages:draw",
        "What cars say",
        "Messages on the medium junction, less the mean message: their first two principal "
        "components, and in each cell their mean norm and the rate of braking. "
        "The GIF shows the first logged episode.",
        per_dataset=False,
        default=False,
        extras=[(".gif", "isolect.figures.commnet.messages:animate")],
    ),
]

CLAIMS = {
    **{f"commnet_{task}": "isolect.claims.commnet:task_claims" for task in TASKS},
    "commnet_bits": "isolect.claims.commnet:bits_claims",
    "commnet_strangers": "isolect.claims.commnet:stranger_claims",
}
