"""Figs. 4 to 9: what strangers make of each other's messages."""

from functools import partial

from isolect.experiments.sweeps import (
    CODEBOOK_SIZES,
    LOW_OVERLAP,
    labelled,
    pair_tables,
    token_channels,
)
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

HIGH_OVERLAP = 0.9


def _by_overlap(plan: Plan, dataset: str) -> list[Task]:
    return pair_tables(plan, dataset, plan.channels, plan.overlaps(dataset))


def _by_tokens(plan: Plan, dataset: str) -> list[Task]:
    return pair_tables(plan, dataset, ["ae", *token_channels(plan, dataset)])


def overlap_table(plan: Plan, dataset: str) -> Task:
    return plan.collect(f"fig5_{dataset}", _by_overlap(plan, dataset))


def token_table(plan: Plan, dataset: str) -> Task:
    return plan.collect(f"fig6_{dataset}", _by_tokens(plan, dataset))


def overlap_and_token_table(plan: Plan, dataset: str) -> Task:
    left = labelled(_by_overlap(plan, dataset), sweep="overlap")
    right = labelled(_by_tokens(plan, dataset), sweep="tokens")
    return plan.collect(f"fig8_{dataset}", left + right)


def codebook_size_table(plan: Plan, dataset: str) -> Task:
    sweep = [
        pair_tables(plan, dataset, ["vq1"], codebook_size=n) for n in plan.thin(CODEBOOK_SIZES)
    ]
    return plan.collect(f"fig9_{dataset}", [task for tasks in sweep for task in tasks])


def picture_table(name: str, overlap: float, plan: Plan, dataset: str) -> Task:
    populations = [plan.population(dataset, c, overlap, plan.seeds[0]) for c in plan.channels]
    step = "isolect.evaluation.reconstructions:reconstruct_samples"
    return plan.collect(f"{name}_{dataset}", [plan.evaluate(step, p) for p in populations])


_CONTROLS = (
    "Crosses mark the same strangers sent a wrong sample's message, open circles the speaker's own "
    "listener, and the dashed line the blind guess, which needs no message."
)

FIGURES = [
    Figure(
        "fig4",
        partial(picture_table, "fig4", LOW_OVERLAP),
        "isolect.figures.paper.reconstructions:draw",
        "Fig. 4. One message, two listeners",
        "The first agent describes validation samples. Its own listener and the second agent's "
        "receive the very same messages. The agents share a tenth of their training data. The "
        "samples are the first of each class, under the first seed; each row gives its loss. "
        "Pairs vary widely: Fig. 5 has the mean over all of them.",
    ),
    Figure(
        "fig5",
        overlap_table,
        "isolect.figures.paper.overlap:draw",
        "Fig. 5. Loss between strangers against the overlap of their data",
        "The mean over ordered pairs of different agents. Given several overlaps, (a) is the "
        f"paper's magnified view and the rest start from zero. {_CONTROLS} “Understood” is how "
        "far the right message takes a stranger from the wrong message's loss to the own "
        "listener's. Each overlap has new initial weights, which all channels share, so their "
        "lines move together.",
    ),
    Figure(
        "fig6",
        token_table,
        "isolect.figures.paper.sweeps:draw_tokens",
        "Fig. 6. Loss against the number of tokens",
        "At overlap 0.1. (a) Boxes span the quartiles of the speakers' losses with strangers, and "
        f"lines join each seed's means. (b) The same from zero. {_CONTROLS} (c) The own listener, "
        "magnified.",
    ),
    Figure(
        "fig7",
        partial(picture_table, "fig7", HIGH_OVERLAP),
        "isolect.figures.paper.reconstructions:draw",
        "Fig. 7. One message, two listeners who saw nearly the same data",
        "As Fig. 4, for agents that share nine tenths of their training data. The paper shows "
        "this figure for retinopathy.",
    ),
    Figure(
        "fig8",
        overlap_and_token_table,
        "isolect.figures.paper.sweeps:draw_overlap_and_tokens",
        "Fig. 8. Overlap and tokens, side by side",
        "The experiments of Figs. 5 and 6, as the paper sets them out for retinopathy. Above, the "
        f"strangers' loss magnified; below, the same from zero. {_CONTROLS}",
    ),
    Figure(
        "fig9",
        codebook_size_table,
        "isolect.figures.paper.sweeps:draw_codebook_sizes",
        "Fig. 9. Loss against the size of the codebook",
        "One token, at overlap 0.1. The panels are those of Fig. 6.",
    ),
]

SUMMARIES = {"fig5": "isolect.figures.paper.summaries:by_channel"}

_JUDGES = "isolect.claims.strangers"
CLAIMS = {
    "fig5": f"{_JUDGES}:channel_claims",
    "fig6": f"{_JUDGES}:token_claims",
    "fig8": f"{_JUDGES}:channel_and_token_claims",
    "fig9": f"{_JUDGES}:codebook_size_claims",
}
