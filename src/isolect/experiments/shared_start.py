"""The paper does not say how its agents were seeded. What if they began from the same weights?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from isolect.experiments.sweeps import labelled, pair_tables, token_channels, with_chosen
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

SHARES = (0.25, 0.5, 0.75)
FEW_AGENTS = 4
_APART: dict[str, Any] = {"common_init": False, "common_share": 1.0, "common_part": "all"}
_ALIKE: dict[str, Any] = _APART | {"common_init": True}


def _sweeps(plan: Plan, dataset: str, independent: bool) -> Iterator[tuple[str, list[Task]]]:
    pairs = partial(pair_tables, plan, dataset)
    start: dict[str, Any]
    ends = [_APART, _ALIKE] if independent else [_ALIKE]
    tokens = token_channels(plan, dataset)
    for start in ends:
        yield "overlap", pairs(plan.channels, plan.overlaps(dataset, few=True), **start)
        yield "tokens", pairs(with_chosen(plan, "ae", *tokens), **start)
        # This recipe draws its codes from the first batch, so it has no codebook to share.
        yield "recipe", pairs(tokens[-1:], agents=FEW_AGENTS, recipe="robust", **start)
    for start in [*ends, *(_ALIKE | {"common_part": part} for part in ("networks", "channel"))]:
        yield "recipe", pairs(tokens[-1:], agents=FEW_AGENTS, recipe="reference", **start)
    yield "recipe", pairs(["ae"], agents=FEW_AGENTS, **_ALIKE)
    shares = SHARES[1:2] if plan.smoke else SHARES
    for start in [*ends, *(_ALIKE | {"common_share": share} for share in shares)]:
        yield "share", pairs(plan.channels, agents=FEW_AGENTS, **start)


def shared_start_table(plan: Plan, dataset: str) -> Task:
    chosen = plan.config.get("shared_start", {})
    tables = [
        table
        for sweep, tasks in _sweeps(plan, dataset, chosen.get("independent", True))
        if sweep in chosen.get("sweeps", [sweep])
        for table in labelled(tasks, sweep=sweep)
    ]
    return plan.collect(f"shared_start_{dataset}", tables)


FIGURES = [
    Figure(
        "shared_start",
        shared_start_table,
        "isolect.figures.paper.shared_start:draw",
        "Strangers who began from the same weights",
        "The paper does not say how its agents were seeded. Figs. 5 and 6 are shown under both "
        "readings, from zero. Crosses mark strangers sent a wrong sample's message, open circles "
        "the speaker's own listener, and the dashed line the blind guess. “Understood” is how far "
        "the right message takes a stranger from the wrong message's loss to the own listener's. "
        f"It is measured at overlap 0.1 among the first {FEW_AGENTS} agents, when only a random "
        "share of the first weights is common, and when only the codebook or the networks are.",
    )
]

CLAIMS = {"shared_start": "isolect.claims.strangers:shared_start_claims"}
