"""Beyond the paper: a handshake between strangers, and what it lets us measure."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from isolect.experiments.sweeps import (
    CODEBOOK_SIZES,
    LOW_OVERLAP,
    labelled,
    token_channels,
    with_chosen,
)
from isolect.pipeline.figure import Figure
from isolect.pipeline.plan import Plan
from isolect.pipeline.tasks import Task
from isolect.translation.methods.registry import METHODS

RING, SUMMARY_RING = 3, 5  # agents, each of which speaks to one other
SWEEP_SAMPLES = 250
SHARES = (1 / 32, 1 / 8, 1.0)  # of the usual anchors: 4, 16 and 128 images
QUICK = {"share": 1 / 2, "effort": 0.5}  # the handshake of sweeps and studies
VALUE_BITS = (1, 2, 4, 8)
NARROW_LATENTS = (2, 4, 8, 16)
OTHER_CODES = ("fsq8", "rvq4", "gumbel1")
RADIOS = ("awgn10", "rayleigh10")
FLIP_RATES = (0.0, 0.001, 0.01, 0.1)
BETAS = (0.01, 0.1, 1.0, 10.0)
LONGER = 5  # times the scale's steps

Trials = Sequence[dict[str, Any]]  # the fields of translation.trials.Trial


def _evaluate(
    plan: Plan, step: str, population: Task, methods: Iterable[str], **params: Any
) -> Task:
    task = plan.evaluate(f"isolect.translation.trials:{step}", population, **params)
    return replace(task, code=[*task.code, *sorted({METHODS[name] for name in methods})])


def _tried(
    plan: Plan,
    dataset: str,
    channels: Iterable[str],
    trials: Trials = (QUICK,),
    *,
    overlap: float = LOW_OVERLAP,
    agents: int | None = RING,
    most_samples: int = SWEEP_SAMPLES,
    thorough: bool = False,
    **changes: Any,
) -> list[Task]:
    """The trials for each channel and seed, among the first `agents`."""
    if plan.smoke:
        trials = [{**trial, "share": min(trial.get("share", 1), 1 / 8)} for trial in trials]
    return [
        _evaluate(
            plan,
            "try_handshakes",
            _population(plan, dataset, channel, seed, overlap, agents, **changes),
            [trial.get("method", "refined") for trial in trials],
            trials=list(trials),
            seed=seed,
            most_samples=most_samples,
            thorough=thorough,
        )
        for channel in channels
        for seed in plan.seeds
    ]


def _population(
    plan: Plan,
    dataset: str,
    channel: str,
    seed: int,
    overlap: float,
    agents: int | None,
    **changes: Any,
) -> Task:
    agents = 2 if plan.smoke and agents else agents
    changes = {"optimiser": plan.own_optimiser, **changes}
    return plan.population(dataset, channel, overlap, seed, agents, **changes)


def _shares(plan: Plan, shares: Sequence[float]) -> Sequence[float]:
    return SHARES[:2] if plan.smoke else shares


def _against_baselines(shares: Sequence[float], **ours: Any) -> Trials:
    """Ours and Procrustes at each share; the baselines that cost most at the largest."""
    methods = [ours, {"method": "procrustes"}, {"method": "procrustes", "source": "real"}]
    return [
        *({**method, "share": share} for method in methods for share in shares),
        *({"method": m, "source": "real", "share": shares[-1]} for m in ("conv1", "relative")),
    ]


def _headline(plan: Plan, dataset: str, **changes: Any) -> list[Task]:
    trials = _against_baselines(_shares(plan, SHARES[1:]))
    return _tried(plan, dataset, plan.channels, trials, most_samples=500, thorough=True, **changes)


def understanding_table(plan: Plan, dataset: str) -> Task:
    """On the very agents of Fig. 5, so that a study's columns describe the same pairs."""
    optimiser = plan.settings(dataset, "ae").optimiser
    scope: dict[str, Any] = {"agents": None, "most_samples": 500, "optimiser": optimiser}
    tasks = [
        task
        for overlap in plan.overlaps(dataset)
        for task in _tried(plan, dataset, plan.channels, overlap=overlap, thorough=True, **scope)
    ]
    return plan.collect(f"understanding_{dataset}", tasks)


def summary_table(plan: Plan, dataset: str) -> Task:
    return plan.collect(
        f"handshake_summary_{dataset}", _headline(plan, dataset, agents=SUMMARY_RING)
    )


def longer_table(plan: Plan, dataset: str) -> Task:
    tasks = _headline(plan, dataset, agents=2, steps=LONGER * plan.settings(dataset, "ae").steps)
    return plan.collect(f"handshake_longer_{dataset}", tasks)


def picture_table(plan: Plan, dataset: str) -> Task:
    """On Fig. 5's agents too, beside which a report shows it."""
    effort = QUICK["effort"] if plan.smoke else 1.0
    overlaps = plan.overlaps(dataset)
    overlap = LOW_OVERLAP if LOW_OVERLAP in overlaps else overlaps[0]
    populations = [plan.population(dataset, c, overlap, plan.seeds[0]) for c in plan.channels]
    tasks = [
        _evaluate(plan, "picture_handshake", p, ["refined"], effort=effort) for p in populations
    ]
    return plan.collect(f"handshake_pictures_{dataset}", tasks)


def handshake_table(plan: Plan, dataset: str) -> Task:
    shares, effort = _shares(plan, SHARES), QUICK["effort"]
    ours: Trials = [
        {"source": "real", "effort": effort},
        {"method": "ridge"},
        {"method": "ridge", "reach": 1},
    ]
    trials = [
        *_against_baselines(shares, effort=effort),
        *({**variant, "share": share} for variant in ours for share in shares),
    ]
    return plan.collect(f"handshake_{dataset}", _tried(plan, dataset, plan.channels, trials))


def controls_table(plan: Plan, dataset: str) -> Task:
    apart = _tried(plan, dataset, plan.channels, thorough=True)
    alike = _tried(plan, dataset, plan.channels, common_init=True)
    return plan.collect(f"controls_{dataset}", apart + alike)


def _image_formats(plan: Plan, dataset: str, **params: Any) -> list[Task]:
    partitions = {seed: plan.partition(dataset, LOW_OVERLAP, seed) for seed in plan.seeds}
    return [
        Task(
            rule="evaluate",
            step="isolect.evaluation.image_formats:measure_formats",
            output=f"evaluations/{dataset}/image_formats/p{LOW_OVERLAP}/seed{seed}/{{key}}.parquet",
            inputs={**partition.inputs, "partition": partition},
            params={"seed": seed, "most_samples": SWEEP_SAMPLES, **params},
            labels={**partition.labels, "sweep": "formats"},
        )
        for seed, partition in partitions.items()
    ]


def rate_table(plan: Plan, dataset: str) -> Task:
    def sweep(name: str, channels: Iterable[str], *bits: int, **changes: Any) -> list[Task]:
        trials = [{**QUICK, "value_bits": each} for each in bits] or [QUICK]
        return labelled(
            _tried(plan, dataset, channels, trials, thorough=True, **changes), sweep=name
        )

    tokens = token_channels(plan, dataset)
    others = with_chosen(plan, *plan.thin(OTHER_CODES), *RADIOS[: 1 if plan.smoke else 2])
    tasks = sweep("channels", [name for name in others if name not in tokens])
    tasks += sweep("tokens", tokens) + sweep("rounding", ["ae"], *plan.thin(VALUE_BITS))
    # Rounding a wide latent is a wasteful way to save bits; a narrow one is the fair rival.
    for dim in plan.thin(NARROW_LATENTS):
        tasks += sweep("narrowing", ["ae"], 4, latent_dim=dim)
    for size in plan.thin(CODEBOOK_SIZES):
        tasks += sweep("codebook", ["vq1"], codebook_size=size)
    return plan.collect(f"rate_distortion_{dataset}", tasks + _image_formats(plan, dataset))


def noise_table(plan: Plan, dataset: str) -> Task:
    tasks, rates = [], plan.thin(FLIP_RATES)
    for channel in with_chosen(plan, *plan.thin(OTHER_CODES)):
        # At 4 bits a value, `ae` sends about as many bits as `vq32` does.
        precisions = (8, 4) if channel == "ae" else (8,)
        trials = [{**QUICK, "value_bits": b, "flip_rate": r} for b in precisions for r in rates]
        tasks += _tried(plan, dataset, [channel], trials)
    formats = _image_formats(plan, dataset, flip_rates=rates)
    return plan.collect(f"noise_{dataset}", labelled(tasks, sweep="channels") + formats)


def beta_table(plan: Plan, dataset: str) -> Task:
    tasks = _tried(plan, dataset, [name for name in plan.channels if name != "vae"], thorough=True)
    for beta in plan.thin(BETAS):
        tasks += _tried(plan, dataset, ["vae"], beta=beta)
    return plan.collect(f"why_vae_{dataset}", tasks)


_DRAW = "isolect.figures.handshake"
_RING = f"At overlap 0.1, among the first {RING} agents, each speaking to one other"
_SCOPE = (
    f"{_RING}, on up to {SWEEP_SAMPLES} validation samples, after a quick handshake (half the "
    "anchors, half the effort)."
)
_SUMMARY = (
    "(a) Loss between strangers as a multiple of the speakers' "
    "loss with their own listeners, beside published baselines on the same agents. Dots are "
    "seeds. (b) How often a listener's picture is nearer the right sample than the distractors."
)

FIGURES = [
    Figure(
        "handshake_pictures",
        picture_table,
        f"{_DRAW}.pictures:draw",
        "A stranger, before and after the handshake",
        "For each channel, the pair of strangers whose loss is the median. They were trained "
        "apart, at overlap 0.1 (or else the lowest), and shared no real data during the handshake.",
    ),
    Figure(
        "handshake_summary",
        summary_table,
        f"{_DRAW}.summary:draw",
        "The handshake in short",
        f"At overlap 0.1, among the first {SUMMARY_RING} agents, each speaking to one other. "
        f"{_SUMMARY}",
    ),
    Figure(
        "handshake",
        handshake_table,
        f"{_DRAW}.methods:draw",
        "The handshake, by method and cost",
        f"{_RING}; refined at half effort. Above, loss against anchors; below, against the "
        "packet's bits. The band is the cost of sending the speaker's decoder instead, from 8 to "
        "32 bits a weight. Relative representations need a retrained decoder; the others change "
        "no agent.",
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
        f"{_SCOPE} (a) Bits as sent. (b) The real size of entropy-coded bytes, with a code for "
        "each token or value that ignores its neighbours; unrounded values stay float32. An "
        "analogue channel stands at its capacity. The upright line is the sample itself, sent "
        "without loss. The packet's bits are not included. PNG, JPEG and WebP need no handshake. "
        "In (a) each image is a file, and in (b) all are one sheet, which shares the header.",
    ),
    Figure(
        "noise",
        noise_table,
        f"{_DRAW}.noise:draw",
        "Bits that flip in transit",
        f"{_SCOPE} Every bit of every index or rounded value flips independently, during the "
        "handshake and after it. Codebooks and value ranges arrive intact. So do the bytes "
        "that all files of an image format share. For a file that no longer opens, the mean image "
        "is drawn.",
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
        "Each agent speaks to one other. (a, b) Loss against overlap, before and after a quick "
        "handshake that shares no real data. (c) The loss afterwards against the size of one "
        "message; an analogue channel stands at its capacity.",
        default=False,
    ),
    Figure(
        "handshake_longer",
        longer_table,
        f"{_DRAW}.summary:draw",
        "The handshake between agents trained five times as long",
        f"At overlap 0.1, between the first two agents, both ways. {_SUMMARY}",
        default=False,
    ),
]

SUMMARIES = {
    "understanding": f"{_DRAW}.summary:by_channel",
    "handshake_summary": f"{_DRAW}.summary:by_channel",
    "handshake_longer": f"{_DRAW}.summary:by_channel",
}
