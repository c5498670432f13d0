"""The paper's figures, and the comparisons that its appendix only describes."""

from functools import partial

from isolect.channels.settings import RECIPES
from isolect.experiments.sweeps import (
    CODEBOOK_SIZES,
    LOW_OVERLAP,
    labelled,
    pair_tables,
    populations,
    token_channels,
    with_chosen,
)
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task
from isolect.training.settings import SCALES

HIGH_OVERLAP = 0.9
# The reference recipe's unused codes need some 700 updates to return: longer than a laptop run.
_SINGLE_MODEL_STRETCH = 3
_CROSS_TRAINED_TOKENS = (1, 4, 32)
# Ten agents that must agree on one language learn more slowly than one agent does.
_CROSS_TRAINING_STRETCH = 2
# Half a latent vector in 16 tokens has the segments of a whole one in 32.
_HYBRID = "hybrid_vae_vq16"
_HALVED = ("masked_ae", "masked_vq16", "masked_vae", "hybrid_ae_vq16")
# Beside a discrete half, the vae half carries nothing at a beta of 0.1, and barely any at 0.01.
HYBRID_BETA = 0.001
_TRACES = "traces:tabulate_traces"


def _stretched(plan: Plan, dataset: str, times: int) -> int:
    """The steps of a run that is too short at `laptop` scale."""
    return plan.settings(dataset, "ae").steps * (times if plan.scale == "laptop" else 1)


def _by_overlap(plan: Plan, dataset: str) -> list[Task]:
    return pair_tables(plan, dataset, plan.channels, plan.overlaps(dataset))


def _by_tokens(plan: Plan, dataset: str) -> list[Task]:
    return pair_tables(plan, dataset, with_chosen(plan, "ae", *token_channels(plan, dataset)))


def overlap_table(plan: Plan, dataset: str) -> Task:
    return plan.collect(f"fig5_{dataset}", _by_overlap(plan, dataset))


def token_table(plan: Plan, dataset: str) -> Task:
    return plan.collect(f"fig6_{dataset}", _by_tokens(plan, dataset))


def overlap_and_token_table(plan: Plan, dataset: str) -> Task:
    left = labelled(_by_overlap(plan, dataset), sweep="overlap")
    right = labelled(_by_tokens(plan, dataset), sweep="tokens")
    return plan.collect(f"fig8_{dataset}", left + right)


def codebook_size_table(plan: Plan, dataset: str) -> Task:
    sizes = plan.thin(CODEBOOK_SIZES)
    tables = [t for n in sizes for t in pair_tables(plan, dataset, ["vq1"], codebook_size=n)]
    return plan.collect(f"fig9_{dataset}", tables)


def _evaluated(plan: Plan, name: str, step: str, trained: list[Task], **params: str) -> Task:
    tables = [plan.evaluate(f"isolect.evaluation.{step}", p, **params) for p in trained]
    return plan.collect(f"{name}_{trained[0].labels['dataset']}", tables)


def picture_table(name: str, overlap: float, plan: Plan, dataset: str) -> Task:
    trained = [plan.population(dataset, c, overlap, plan.seeds[0]) for c in plan.channels]
    return _evaluated(plan, name, "reconstructions:reconstruct_samples", trained)


def training_table(plan: Plan, dataset: str) -> Task:
    trained = populations(plan, dataset, plan.channels, LOW_OVERLAP, agents=4, validate=True)
    return _evaluated(plan, "training", _TRACES, trained, of="training")


def embedding_table(plan: Plan, dataset: str) -> Task:
    trained = populations(plan, dataset, ["vq1"], None)
    return _evaluated(plan, "fig2", "codebooks:compare_codebooks", trained)


def single_model_table(name: str, of: str, plan: Plan, dataset: str) -> Task:
    """One agent on all the data, for every number of tokens and both recipes."""
    steps = _stretched(plan, dataset, _SINGLE_MODEL_STRETCH)
    sweep = partial(populations, plan, dataset, token_channels(plan, dataset), None, agents=1)
    trained = [model for recipe in RECIPES for model in sweep(recipe=recipe, steps=steps)]
    return _evaluated(plan, name, _TRACES, trained, of=of)


def distance_table(plan: Plan, dataset: str) -> Task:
    fewest, *more = token_channels(plan, dataset)
    sweep = partial(populations, plan, dataset, [fewest, *more[-1:]], LOW_OVERLAP)
    trained = [population for recipe in RECIPES for population in sweep(recipe=recipe)]
    return _evaluated(plan, "fig13", "codebooks:track_distances", trained)


def cross_training_table(plan: Plan, dataset: str) -> Task:
    steps = _stretched(plan, dataset, _CROSS_TRAINING_STRETCH)
    channels = with_chosen(plan, "ae", *token_channels(plan, dataset, _CROSS_TRAINED_TOKENS))
    trained = populations(plan, dataset, channels, None, together=True, steps=steps)
    return _evaluated(plan, "fig14", _TRACES, trained, of="curves")


def _overlaps_up_to_all(plan: Plan, dataset: str) -> list[float]:
    usual = plan.overlaps(dataset) if plan.scale == "paper" else [LOW_OVERLAP, 0.9]
    return plan.thin(sorted({*usual, LOW_OVERLAP, 0.95, 0.99}))


def _hybrid_pairs(plan: Plan, dataset: str, overlaps: list[float]) -> list[Task]:
    """At `HYBRID_BETA`, unless the config gives a beta."""
    places = [plan.config, plan.config.get("per_dataset", {}).get(dataset, {})]
    given = any("beta" in place.get("training", {}) for place in places)
    return pair_tables(plan, dataset, [_HYBRID], overlaps, **{} if given else {"beta": HYBRID_BETA})


def hybrid_table(plan: Plan, dataset: str) -> Task:
    tables = _hybrid_pairs(plan, dataset, _overlaps_up_to_all(plan, dataset))
    return plan.collect(f"fig16_{dataset}", tables)


def vae_table(plan: Plan, dataset: str) -> Task:
    channels = with_chosen(plan, "ae", "vq32", "vae")
    tables = pair_tables(plan, dataset, channels, _overlaps_up_to_all(plan, dataset))
    return plan.collect(f"figA1_{dataset}", tables)


def halves_table(plan: Plan, dataset: str) -> Task:
    tables = pair_tables(plan, dataset, _HALVED) + _hybrid_pairs(plan, dataset, [LOW_OVERLAP])
    return plan.collect(f"figA2_{dataset}", tables)


def paper_network_table(plan: Plan, dataset: str) -> Task:
    """The same few agents twice: at the paper's size and recipe, and at the laptop's."""
    chosen, tables = {"agents": 4, **plan.config.get("paper_network", {})}, []
    for size in ("laptop", "paper"):
        settings = Plan({**plan.config, "scale": size}).settings(dataset, "ae")
        changes = {name: getattr(settings, name) for name in ("width", "batch_size", "recipe")}
        steps = chosen.get("steps", SCALES[size]["steps"]) if size == "paper" else settings.steps
        changes |= {"agents": chosen["agents"], "steps": 2 if plan.smoke else steps}
        channels = with_chosen(plan, "ae", "vq1", "vq32")
        pairs = pair_tables(plan, dataset, channels, network="paper", **changes)
        tables += labelled(pairs, size=size)
    return plan.collect(f"paper_network_{dataset}", tables)


_CONTROLS = (
    "Crosses mark the same strangers sent a wrong sample's message, open circles the speaker's own "
    "listener, and the dashed line the blind guess, which needs no message."
)

_NEEDS_CODES = "It needs a codebook, so it is about vqN whatever `channels` lists."

FIGURES = [
    Figure(
        "fig2",
        embedding_table,
        "isolect.figures.paper.codebooks:draw_embedding",
        "Fig. 2. The codebooks of agents that each learned alone on all the data",
        "One token, first seed. (a) Every code, on the first two principal axes of all codebooks "
        "together. (b) The mean cosine between an agent's codes and their closest matches in "
        "another's codebook. On the diagonal, the closest other code of the same agent. "
        + _NEEDS_CODES,
    ),
    Figure(
        "fig4",
        partial(picture_table, "fig4", LOW_OVERLAP),
        "isolect.figures.paper.reconstructions:draw",
        "Fig. 4. One message, two listeners",
        "A speaker describes validation samples. Its own listener and a stranger receive the very "
        "same messages. The agents share about a tenth of their training data. Pairs vary widely, "
        "so each channel shows its median pair on these samples, under the first seed. Each row "
        "gives its loss; Fig. 5 has the mean over all pairs.",
    ),
    Figure(
        "fig5",
        overlap_table,
        "isolect.figures.paper.overlap:draw",
        "Fig. 5. Loss between strangers against the overlap of their data",
        "The mean over ordered pairs of different agents. Given several overlaps, (a) is the "
        f"paper's magnified view and the rest start from zero. {_CONTROLS} “Understood” is how "
        "far the right message takes a stranger from the wrong message's loss to the own "
        "listener's. Points stand at the overlap that the partition reached.",
    ),
    Figure(
        "fig6",
        token_table,
        "isolect.figures.paper.sweeps:draw_tokens",
        "Fig. 6. Loss against the number of tokens",
        "At overlap 0.1. (a) Boxes span the quartiles of the losses of all pairs of strangers, and "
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
        f"One token, at overlap 0.1. The panels are those of Fig. 6. {_NEEDS_CODES}",
    ),
    Figure(
        "fig10",
        partial(single_model_table, "fig10", "usage"),
        "isolect.figures.paper.codebooks:draw_evenness",
        "Fig. 10. How evenly the codebook is used",
        "One model on all the data, over the last quarter of training, under each codebook recipe: "
        "reference is that of the code that the paper credits, and robust restarts dead codes. "
        "Left, each code's share of a step's look-ups, most used first. Right, the variance of "
        "those shares. N tokens make N times as many look-ups, which alone evens the shares out, "
        f"so the control counts equally many for every N. {_NEEDS_CODES}",
    ),
    Figure(
        "fig11",
        partial(single_model_table, "fig11", "curves"),
        "isolect.figures.paper.codebooks:draw_codes_used",
        "Fig. 11. The share of the codebook used in one training step",
        "The models of Fig. 10. Left, all of a step's look-ups. Right, the control with equally "
        f"many look-ups for every number of tokens. {_NEEDS_CODES}",
    ),
    Figure(
        "fig12",
        partial(single_model_table, "fig12", "curves"),
        "isolect.figures.paper.curves:draw_quantisation",
        "Fig. 12. Quantisation loss during training",
        "The models of Fig. 10: the mean squared distance, per latent value, from a segment to "
        "its code. (c) Where it settles, averaged over tokens as in Eq. 3, which the verdict "
        "follows. (d) The same summed over tokens, as an implementation might report it. "
        + _NEEDS_CODES,
    ),
    Figure(
        "fig13",
        distance_table,
        "isolect.figures.paper.codebooks:draw_distances",
        "Fig. 13. The distance between agents' codebooks during training",
        "At overlap 0.1, under each codebook recipe. From the left: the paper's Eq. 5, which "
        "compares code i with code i and shrinks whenever the codes do; its change once the "
        "codebook's start has worn off, which the verdict follows; the size of the codes; and a "
        "distance that ignores order and scale. The reference recipe first blows unused codes up "
        f"by 100,000, and their return is no convergence. {_NEEDS_CODES}",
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
    Figure(
        "fig16",
        hybrid_table,
        "isolect.figures.paper.overlap:draw_hybrid",
        "Fig. 16. A message that is half continuous and half discrete",
        "Agents train with a vae half and a quantised half (Eq. 7), and are then validated with "
        "either half zeroed, or with both. The panels are those of Fig. 5; the overlaps are evenly "
        f"spaced to keep the highest apart. Unless config.yaml gives one, beta is {HYBRID_BETA}: "
        "with a heavier KL term the vae half falls silent, and there is nothing to compare.",
    ),
    Figure(
        "figA1",
        vae_table,
        "isolect.figures.paper.overlap:draw_with_vae",
        "Fig. A1. Continuous, discrete and variational channels",
        "The comparison that the paper's appendix reports in words. The panels are those of "
        "Fig. 5; the overlaps are evenly spaced to keep the highest apart.",
    ),
    Figure(
        "figA2",
        halves_table,
        "isolect.figures.paper.overlap:draw_halves",
        "Fig. A2. Masked and hybrid channels",
        "The designs of the paper's Fig. 15, at overlap 0.1. A masked channel trains with half of "
        "its latent vector zeroed. A hybrid trains with both halves, and is validated three ways. "
        "The hybrid with vae is that of Fig. 16, with its beta.",
    ),
    Figure(
        "training",
        training_table,
        "isolect.figures.paper.curves:draw_training",
        "Losses during training",
        "The first four agents at overlap 0.1, each with its own listener. The "
        "training loss is on an agent's own data, averaged since the record before. The validation "
        "loss is on held-out samples of all classes, and never feeds training. If it is still "
        "falling at the end, more steps would help.",
    ),
    Figure(
        "paper_network",
        paper_network_table,
        "isolect.figures.paper.overlap:draw_networks",
        "Does the small network mislead?",
        "The same agents and data at overlap 0.1, trained at the laptop's size and with the "
        "paper's width, batch and codebook recipe. The setting paper_network in config.yaml "
        "gives the number of agents and the larger network's steps. Both are the paper's "
        "architecture, whatever `network` is set to.",
        default=False,
    ),
]

SUMMARIES = {"fig5": "isolect.figures.paper.overlap:summary"}
CLAIMS = {
    "fig5": "isolect.claims.strangers:channel_claims",
    "fig6": "isolect.claims.strangers:token_claims",
    "fig8": "isolect.claims.strangers:channel_and_token_claims",
    "fig9": "isolect.claims.strangers:codebook_size_claims",
    "fig2": "isolect.claims.training:difference_claims",
    "fig10": "isolect.claims.training:evenness_claims",
    "fig11": "isolect.claims.training:full_use_claims",
    "fig12": "isolect.claims.training:quantisation_claims",
    "fig13": "isolect.claims.training:distance_claims",
    "fig14": "isolect.claims.training:speed_claims",
    "fig16": "isolect.claims.strangers:hybrid_claims",
    "figA1": "isolect.claims.strangers:vae_claims",
    "figA2": "isolect.claims.strangers:masked_claims",
    "paper_network": "isolect.claims.strangers:paper_network_claims",
}
