"""Fig. 16, the comparisons that the appendix only describes, and the paper's own network."""

from isolect.experiments.sweeps import LOW_OVERLAP, labelled, pair_tables
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task
from isolect.training.scales import SCALES

# Half a latent vector in 16 tokens has the segments of a whole one in 32.
_HYBRID = "hybrid_vae_vq16"
_HALVED = ("masked_ae", "masked_vq16", "masked_vae", "hybrid_ae_vq16", _HYBRID)


def _overlaps_up_to_all(plan: Plan, dataset: str) -> list[float]:
    usual = plan.overlaps(dataset) if plan.scale == "paper" else [LOW_OVERLAP, 0.9]
    return plan.thin(sorted({*usual, LOW_OVERLAP, 0.95, 0.99}))


def hybrid_table(plan: Plan, dataset: str) -> Task:
    tables = pair_tables(plan, dataset, [_HYBRID], _overlaps_up_to_all(plan, dataset))
    return plan.collect(f"fig16_{dataset}", tables)


def vae_table(plan: Plan, dataset: str) -> Task:
    tables = pair_tables(plan, dataset, ["ae", "vq32", "vae"], _overlaps_up_to_all(plan, dataset))
    return plan.collect(f"figA1_{dataset}", tables)


def halves_table(plan: Plan, dataset: str) -> Task:
    return plan.collect(f"figA2_{dataset}", pair_tables(plan, dataset, _HALVED))


def paper_network_table(plan: Plan, dataset: str) -> Task:
    """The same few agents twice: at the paper's size and recipe, and at the laptop's."""
    chosen = {
        "agents": 4,
        "steps": SCALES["paper"]["steps"],
        **plan.config.get("paper_network", {}),
    }
    sizes = {scale: Plan({**plan.config, "scale": scale}) for scale in ("laptop", "paper")}
    tables = []
    for network, sized in sizes.items():
        settings = sized.settings(dataset, "ae")
        changes = {name: getattr(settings, name) for name in ("width", "batch_size", "recipe")}
        steps = chosen["steps"] if network == "paper" else settings.steps
        changes |= {"agents": chosen["agents"], "steps": 2 if plan.smoke else steps}
        channels = ["ae", "vq1", "vq32"]
        tables += labelled(pair_tables(plan, dataset, channels, **changes), network=network)
    return plan.collect(f"paper_network_{dataset}", tables)


FIGURES = [
    Figure(
        "fig16",
        hybrid_table,
        "isolect.figures.paper.halves:draw_hybrid",
        "Fig. 16. A message that is half continuous and half discrete",
        "Agents train with a vae half and a quantised half (Eq. 7), and are then validated with "
        "either half zeroed, or with both. The panels are those of Fig. 5; the overlaps are evenly "
        "spaced to keep the highest apart.",
    ),
    Figure(
        "figA1",
        vae_table,
        "isolect.figures.paper.halves:draw_with_vae",
        "Fig. A1. Continuous, discrete and variational channels",
        "The comparison that the paper's appendix reports in words. The panels are those of "
        "Fig. 5; the overlaps are evenly spaced to keep the highest apart.",
    ),
    Figure(
        "figA2",
        halves_table,
        "isolect.figures.paper.comparisons:draw_halves",
        "Fig. A2. Masked and hybrid channels",
        "The designs of the paper's Fig. 15, at overlap 0.1. A masked channel trains with half of "
        "its latent vector zeroed. A hybrid trains with both halves, and is validated three ways.",
    ),
    Figure(
        "paper_network",
        paper_network_table,
        "isolect.figures.paper.comparisons:draw_networks",
        "Does the small network mislead?",
        "The same agents and data at overlap 0.1, trained at the laptop's size and with the "
        "paper's width, batch and codebook recipe. The setting paper_network in config.yaml "
        "gives the number of agents and the larger network's steps.",
        default=False,
    ),
]

_JUDGES = "isolect.claims.strangers"
CLAIMS = {
    "fig16": f"{_JUDGES}:hybrid_claims",
    "figA1": f"{_JUDGES}:vae_claims",
    "figA2": f"{_JUDGES}:masked_claims",
    "paper_network": f"{_JUDGES}:paper_network_claims",
}
