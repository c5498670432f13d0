"""Beyond the paper: a handshake between strangers, and what it lets us measure."""

from collections.abc import Iterable, Sequence
from typing import Any

from isolect.experiments.paper_strangers import CODEBOOK_SIZES
from isolect.experiments.sweeps import LOW_OVERLAP, labelled, token_channels
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task

RING = 4  # agents in the sweeps; three seeds then visit all twelve of their pairs
SWEEP_SAMPLES = 250
SHARES = (1 / 32, 1 / 8, 1 / 2, 1.0)  # of the usual anchors: 4, 16, 64 and 128 images
VALUE_BITS = (1, 2, 4, 8)
NARROW_LATENTS = (2, 4, 8, 16)
FLIP_RATES = (0.0, 0.001, 0.01, 0.03, 0.1)
BETAS = (0.01, 0.1, 1.0, 10.0)
LONGER = 5  # times the scale's steps

Trials = Sequence[dict[str, Any]]  # the fields of evaluation.handshake.trials.Trial
DEFAULT: Trials = [{}]


def _tried(
    plan: Plan,
    dataset: str,
    channels: Iterable[str],
    trials: Trials,
    *,
    overlap: float = LOW_OVERLAP,
    everyone: bool = False,
    thorough: bool = False,
    shared: bool = True,
    **changes: Any,
) -> list[Task]:
    """The trials for each channel and seed: on all agents and samples, or on a few of each.

    `shared` populations are the paper's figures' too; of the others, only the ring is trained.
    """
    agents = None if shared else RING
    scope = {} if everyone else {"agents": 2 if plan.smoke else RING, "most_samples": SWEEP_SAMPLES}
    return [
        plan.evaluate(
            "isolect.translation.trials:try_handshakes",
            plan.population(dataset, channel, overlap, seed, agents, **changes),
            trials=[{"share": 1 / 8, **trial} for trial in trials] if plan.smoke else list(trials),
            seed=seed,
            thorough=thorough,
            **scope,
        )
        for channel in channels
        for seed in plan.seeds
    ]


def _against_baselines(shares: Sequence[float], retrained: Iterable[float]) -> Trials:
    """Ours and Procrustes at each share; relative representations, which cost most, at a few."""
    methods: Trials = [{}, {"method": "procrustes"}, {"method": "procrustes", "source": "real"}]
    return [
        *({**method, "share": share} for method in methods for share in shares),
        *({"method": "relative", "source": "real", "share": share} for share in retrained),
    ]


def _headline_trials(plan: Plan) -> Trials:
    shares = SHARES[:2] if plan.smoke else SHARES[1::2]
    return _against_baselines(shares, shares[-1:])


def _extremes(plan: Plan) -> list[str]:
    """The first and last channel compared: `ae` and `vq32`, unless the config names others."""
    return list(dict.fromkeys([plan.channels[0], plan.channels[-1]]))


def understanding_table(plan: Plan, dataset: str) -> Task:
    tasks = [
        _tried(plan, dataset, plan.channels, DEFAULT, overlap=p, everyone=True, thorough=True)
        for p in plan.overlaps(dataset)
    ]
    return plan.collect(f"understanding_{dataset}", [task for some in tasks for task in some])


def summary_table(plan: Plan, dataset: str) -> Task:
    trials = _headline_trials(plan)
    tasks = _tried(plan, dataset, _extremes(plan), trials, everyone=True, thorough=True)
    return plan.collect(f"handshake_summary_{dataset}", tasks)


def longer_table(plan: Plan, dataset: str) -> Task:
    trials, steps = _headline_trials(plan), LONGER * plan.settings(dataset, "ae").steps
    scope = {"everyone": True, "thorough": True, "shared": False}
    tasks = _tried(plan, dataset, _extremes(plan), trials, **scope, steps=steps)
    return plan.collect(f"handshake_longer_{dataset}", tasks)


def picture_table(plan: Plan, dataset: str) -> Task:
    population = plan.population(dataset, plan.channels[-1], LOW_OVERLAP, plan.seeds[0])
    task = plan.evaluate("isolect.translation.pictures:picture_handshake", population)
    return plan.collect(f"handshake_pictures_{dataset}", [task])


def handshake_table(plan: Plan, dataset: str) -> Task:
    shares = SHARES[:2] if plan.smoke else SHARES
    variants: Trials = [{"source": "real"}, {"method": "ridge"}, {"method": "ridge", "reach": 1}]
    trials = [
        *_against_baselines(shares, shares[1::2]),
        *({**variant, "share": share} for variant in variants for share in shares),
    ]
    return plan.collect(f"handshake_{dataset}", _tried(plan, dataset, plan.channels, trials))


def controls_table(plan: Plan, dataset: str) -> Task:
    apart = _tried(plan, dataset, plan.channels, DEFAULT)
    alike = _tried(plan, dataset, plan.channels, DEFAULT, shared=False, common_init=True)
    return plan.collect(f"controls_{dataset}", apart + alike)


def rate_table(plan: Plan, dataset: str) -> Task:
    rounded = [{"value_bits": bits} for bits in plan.thin(VALUE_BITS)]
    tasks = labelled(_tried(plan, dataset, ["ae"], rounded, thorough=True), sweep="rounding")
    # Rounding a wide latent is a wasteful way to save bits; a narrow one is the fair rival.
    for dim in plan.thin(NARROW_LATENTS):
        scope: dict[str, Any] = {"thorough": True, "shared": False, "latent_dim": dim}
        narrow = _tried(plan, dataset, ["ae"], [{"value_bits": 4}], **scope)
        tasks += labelled(narrow, sweep="narrowing")
    by_tokens = _tried(plan, dataset, token_channels(plan, dataset), DEFAULT, thorough=True)
    tasks += labelled(by_tokens, sweep="tokens")
    for size in plan.thin(CODEBOOK_SIZES):
        sized = _tried(plan, dataset, ["vq1"], DEFAULT, thorough=True, codebook_size=size)
        tasks += labelled(sized, sweep="codebook")
    return plan.collect(f"rate_distortion_{dataset}", tasks)


def noise_table(plan: Plan, dataset: str) -> Task:
    tasks = []
    for channel in plan.channels:
        # At 4 bits a value, `ae` sends about as many bits as `vq32` does.
        precisions = (8, 4) if channel == "ae" else (8,)
        rates = plan.thin(FLIP_RATES)
        trials = [{"value_bits": bits, "flip_rate": rate} for bits in precisions for rate in rates]
        tasks += _tried(plan, dataset, [channel], trials)
    return plan.collect(f"noise_{dataset}", tasks)


def beta_table(plan: Plan, dataset: str) -> Task:
    tasks = _tried(plan, dataset, [name for name in plan.channels if name != "vae"], DEFAULT)
    for beta in plan.thin(BETAS):
        tasks += _tried(plan, dataset, ["vae"], DEFAULT, shared=False, beta=beta)
    return plan.collect(f"why_vae_{dataset}", tasks)


_DRAW = "isolect.figures.handshake"
_SCOPE = (
    f"At overlap 0.1, among the first {RING} agents, each speaking to one other, on up to "
    f"{SWEEP_SAMPLES} validation samples."
)
_SUMMARY = (
    "Each agent speaks to one other. (a) Loss between strangers as a multiple of the speakers' "
    "loss with their own listeners, beside published baselines on the same agents. Dots are "
    "seeds. (b) How often a listener's picture is nearer the right sample than the distractors."
)

FIGURES = [
    Figure(
        "handshake_pictures",
        picture_table,
        f"{_DRAW}.pictures:draw",
        "A stranger, before and after the handshake",
        "The first agent describes the first validation sample of each class to the second. They "
        "were trained apart, at overlap 0.1, and shared no real data during the handshake.",
    ),
    Figure(
        "handshake_summary",
        summary_table,
        f"{_DRAW}.summary:draw",
        "The handshake in short",
        f"At overlap 0.1. {_SUMMARY}",
    ),
    Figure(
        "handshake",
        handshake_table,
        f"{_DRAW}.methods:draw",
        "The handshake, by method and cost",
        f"{_SCOPE} Above, loss against anchors; below, against all the bits that the handshake "
        "sent. The band is the cost of sending the speaker's decoder instead, from 8 to 32 bits a "
        "weight. Relative representations need a retrained decoder; the others change no agent.",
    ),
    Figure(
        "controls",
        controls_table,
        f"{_DRAW}.starts:draw",
        "Controls: independent against common initial weights",
        f"{_SCOPE} Common initial weights are not the paper's protocol. They show how much "
        "understanding a slip in seeding would fake.",
    ),
    Figure(
        "rate_distortion",
        rate_table,
        f"{_DRAW}.rates:draw",
        "Rate and distortion after the handshake",
        f"{_SCOPE} (a) Bits as sent. (b) With an ideal code for each token or value, which ignores "
        "how neighbours depend on each other. ae is rounded after training. The upright line is "
        "the sample itself, sent without loss. Handshake bits are not included.",
    ),
    Figure(
        "noise",
        noise_table,
        f"{_DRAW}.noise:draw",
        "Bits that flip in transit",
        f"{_SCOPE} Every bit of every index or rounded value flips independently, during the "
        "handshake and after it. Codebooks and value ranges arrive intact.",
    ),
    Figure(
        "why_vae",
        beta_table,
        f"{_DRAW}.why_vae:draw",
        "Where the loss of vae comes from",
        f"{_SCOPE} (a) The sweep of the KL weight. (b, c) A loss is that of the listener's mean "
        "picture, which it would have drawn anyway, plus what the messages add to it or take away.",
    ),
    Figure(
        "understanding",
        understanding_table,
        f"{_DRAW}.understanding:draw",
        "Strangers before and after the handshake",
        "Each agent speaks to one other. (a, b) Loss against overlap, before and after a handshake "
        "that shares no real data. (c) The loss afterwards against the size of one message.",
        default=False,
    ),
    Figure(
        "handshake_longer",
        longer_table,
        f"{_DRAW}.summary:draw",
        "The handshake between agents trained five times as long",
        f"At overlap 0.1, among the first {RING} agents. {_SUMMARY}",
        default=False,
    ),
]

SUMMARIES = {
    "understanding": f"{_DRAW}.summaries:by_channel",
    "handshake_summary": f"{_DRAW}.summaries:by_channel",
    "handshake_longer": f"{_DRAW}.summaries:by_channel",
}
