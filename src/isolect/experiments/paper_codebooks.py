"""Figs. 2 and 10 to 14: what happens during training."""

from functools import partial

from isolect.channels.settings import RECIPES
from isolect.experiments.sweeps import LOW_OVERLAP, token_channels
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

# The reference recipe's unused codes need some 700 updates to return: longer than a laptop run.
_LAPTOP_STRETCH = 3
_CROSS_TRAINED_TOKENS = (1, 4, 32)


def embedding_table(plan: Plan, dataset: str) -> Task:
    populations = [plan.population(dataset, "vq1", None, seed) for seed in plan.seeds]
    step = "isolect.evaluation.codebooks:compare_codebooks"
    return plan.collect(f"fig2_{dataset}", [plan.evaluate(step, p) for p in populations])


def single_model_table(name: str, step: str, plan: Plan, dataset: str) -> Task:
    """One agent on all the data, for every number of tokens and both recipes."""
    steps = plan.settings(dataset, "ae").steps * (_LAPTOP_STRETCH if plan.scale == "laptop" else 1)
    models = [
        plan.population(dataset, channel, None, seed, agents=1, recipe=recipe, steps=steps)
        for recipe in RECIPES
        for channel in token_channels(plan, dataset)
        for seed in plan.seeds
    ]
    return plan.collect(f"{name}_{dataset}", [plan.evaluate(step, model) for model in models])


def distance_table(plan: Plan, dataset: str) -> Task:
    channels = token_channels(plan, dataset)
    populations = [
        plan.population(dataset, channel, LOW_OVERLAP, seed, recipe=recipe)
        for recipe in RECIPES
        for channel in dict.fromkeys([channels[0], channels[-1]])
        for seed in plan.seeds
    ]
    step = "isolect.evaluation.codebooks:track_distances"
    return plan.collect(f"fig13_{dataset}", [plan.evaluate(step, p) for p in populations])


def cross_training_table(plan: Plan, dataset: str) -> Task:
    populations = [
        plan.population(dataset, channel, None, seed, together=True)
        for channel in ["ae", *token_channels(plan, dataset, _CROSS_TRAINED_TOKENS)]
        for seed in plan.seeds
    ]
    return plan.collect(f"fig14_{dataset}", [plan.evaluate(_CURVES, p) for p in populations])


_CURVES = "isolect.evaluation.traces:tabulate_curves"

FIGURES = [
    Figure(
        "fig2",
        embedding_table,
        "isolect.figures.paper.codebooks:draw_embedding",
        "Fig. 2. The codebooks of agents that each learned alone on all the data",
        "One token, first seed. (a) Every code, on the first two principal axes of all codebooks "
        "together. (b) The mean cosine between an agent's codes and their closest matches in "
        "another's codebook. On the diagonal, the closest other code of the same agent.",
    ),
    Figure(
        "fig10",
        partial(single_model_table, "fig10", "isolect.evaluation.traces:tabulate_usage"),
        "isolect.figures.paper.usage:draw_evenness",
        "Fig. 10. How evenly the codebook is used",
        "One model on all the data, over the last quarter of training, under each codebook recipe: "
        "reference is that of the code that the paper credits, and robust restarts dead codes. "
        "Left, each code's share of a step's look-ups, most used first. Right, the variance of "
        "those shares. N tokens make N times as many look-ups, which alone evens the shares out, "
        "so the control counts equally many for every N.",
    ),
    Figure(
        "fig11",
        partial(single_model_table, "fig11", _CURVES),
        "isolect.figures.paper.usage:draw_codes_used",
        "Fig. 11. The share of the codebook used in one training step",
        "The models of Fig. 10. Left, all of a step's look-ups. Right, the control with equally "
        "many look-ups for every number of tokens.",
    ),
    Figure(
        "fig12",
        partial(single_model_table, "fig12", _CURVES),
        "isolect.figures.paper.curves:draw_quantisation",
        "Fig. 12. Quantisation loss during training",
        "The models of Fig. 10: the mean squared distance, per latent value, from a segment to "
        "its code. (c) Where it settles, averaged over tokens as in Eq. 3, which the verdict "
        "follows. (d) The same summed over tokens, as an implementation might report it.",
    ),
    Figure(
        "fig13",
        distance_table,
        "isolect.figures.paper.codebooks:draw_distances",
        "Fig. 13. The distance between agents' codebooks during training",
        "At overlap 0.1, under each codebook recipe. Left, the paper's Eq. 5, which compares code "
        "i with code i and shrinks whenever the codes do. Middle, the size of the codes. Right, a "
        "distance that ignores order and scale: from each code to the nearest in the other "
        "codebook, once both have a root-mean-square length of 1.",
    ),
    Figure(
        "fig14",
        cross_training_table,
        "isolect.figures.paper.curves:draw_cross_training",
        "Fig. 14. Learning together",
        "Algorithm 2: all agents see all the data, and each step trains random speakers with "
        "other agents' listeners. (a) The loss on the test split between an agent's own speaker "
        "and listener, which never train as a pair. (b) Its mean over training: lower is faster.",
    ),
]

_JUDGES = "isolect.claims.training"
CLAIMS = {
    "fig2": f"{_JUDGES}:difference_claims",
    "fig10": f"{_JUDGES}:evenness_claims",
    "fig11": f"{_JUDGES}:full_use_claims",
    "fig12": f"{_JUDGES}:quantisation_claims",
    "fig13": f"{_JUDGES}:distance_claims",
    "fig14": f"{_JUDGES}:speed_claims",
}
