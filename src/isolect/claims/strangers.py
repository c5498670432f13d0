"""The paper's claims about the loss between strangers, each from one table of pairs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from isolect.claims.flags import agent_flags, is_echoed
from isolect.claims.labels import network_size
from isolect.claims.trends import change_per_doubling, with_tokens
from isolect.claims.verdicts import Claim
from isolect.evaluation.losses import mean_losses, whole_messages

# By how much vq32's loss is lower than ae's, in the paper's sections IV-A and IV-B.
PAPER_MARGINS = {"mnist": 0.321, "cifar10": 0.106, "celeba": 0.037, "retinopathy": 0.071}
COMPARABLE = 0.05
LOW_OVERLAP, HIGH_OVERLAP = 0.1, 0.9

# From one row of losses per condition and seed, and the loss to use, to one number per seed.
Measure = Callable[[pd.DataFrame, str], pd.Series]


def _claim(pairs: pd.DataFrame, by: str, compute: Measure, **claim: Any) -> Claim:
    """Measure the strangers' loss across the conditions `by`, and the shuffled control alike."""
    losses = mean_losses(pairs, [by, "seed"])
    per_seed = compute(losses, "stranger")
    flags = agent_flags(pairs)
    if is_echoed(per_seed.mean(), compute(losses, "shuffled").mean()):
        flags.append("shuffled control shows it too")
    means = losses.groupby(by)[["stranger", "blind"]].mean()
    if (means["stranger"] >= means["blind"]).all():
        flags.append("no better than blind")
    return Claim(per_seed=per_seed, evidence=pairs, percent=True, flags=flags, **claim)


def _saving(
    pairs: pd.DataFrame, better: str, worse: str, by: str = "channel", **claim: Any
) -> Iterator[Claim]:
    """By what share `better`'s loss is lower than `worse`'s; nothing if either was not run."""

    def saving(losses: pd.DataFrame, loss: str) -> pd.Series:
        paired = losses.pivot(index="seed", columns=by, values=loss)
        return 1 - paired[better] / paired[worse]

    if {better, worse} <= set(pairs[by]):
        # A hybrid's rows for whole messages stay, since they show whether its agents learned.
        rows = pairs if by == "part" else pairs[pairs[by].isin([better, worse])]
        yield _claim(rows, by, saving, measure=f"1 - {better} / {worse}", **claim)


def _falls(pairs: pd.DataFrame, sweep: str, what: str, **claim: Any) -> Claim:
    def change(losses: pd.DataFrame, loss: str) -> pd.Series:
        return change_per_doubling(losses, sweep, loss)

    return _claim(pairs, sweep, change, measure=f"change per doubling of {what}", below=0, **claim)


def channel_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 5. Losses are averaged over the overlaps first, as the paper's percentages are."""
    pairs = whole_messages(pairs)
    margin = PAPER_MARGINS.get(pairs["dataset"].iloc[0], math.nan)
    statement = "vq32 has a lower loss than ae"
    for claim in _saving(pairs, "vq32", "ae", name="vq32_beats_ae", statement=statement, above=0):
        yield replace(claim, paper=margin)
        if not math.isnan(margin):
            statement += ", by between half and twice the paper's margin"
            size: dict[str, Any] = {"paper": margin, "above": margin / 2, "below": margin * 2}
            yield replace(claim, name="vq32_margin", statement=statement, **size)
    statement = f"vq1 is comparable to ae: within {COMPARABLE:.0%}"
    within: dict[str, Any] = {"above": -COMPARABLE, "below": COMPARABLE}
    yield from _saving(pairs, "vq1", "ae", name="vq1_matches_ae", statement=statement, **within)


def token_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 6."""
    statement = "The loss falls as tokens rise"
    yield _falls(with_tokens(pairs), "tokens", "tokens", name="tokens_help", statement=statement)


def channel_and_token_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 8."""
    yield from channel_claims(pairs[pairs["sweep"] == "overlap"])
    yield from token_claims(pairs[pairs["sweep"] == "tokens"])


def codebook_size_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 9."""
    statement = "With one token, the loss falls as the codebook grows"
    yield _falls(pairs, "codebook_size", "codes", name="codes_help", statement=statement)


def _ranking(pairs: pd.DataFrame, worst: str, middle: str, best: str) -> Iterator[Claim]:
    low = pairs[pairs["overlap"] <= LOW_OVERLAP]
    for better, worse in [(middle, worst), (best, middle)]:
        name = f"low_overlap_{better}_beats_{worse}"
        statement = f"At low overlap, {better} has a lower loss than {worse}"
        yield from _saving(low, better, worse, name=name, statement=statement, above=0)


def vae_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """The appendix's pure channels."""
    yield from _ranking(pairs, "ae", "vq32", "vae")
    high = pairs[pairs["overlap"] > HIGH_OVERLAP]
    statement = f"Above overlap {HIGH_OVERLAP}, vq32 does not beat vae"
    yield from _saving(high, "vq32", "vae", name="high_overlap_vae", statement=statement, below=0)


def _half_wins(pairs: pd.DataFrame, half: str, name: str, statement: str) -> Iterator[Claim]:
    other = "continuous" if half == "discrete" else "discrete"
    return _saving(pairs, half, other, by="part", name=name, statement=statement, above=0)


def masked_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """The appendix's masked channels, and its hybrid with ae."""
    yield from _ranking(pairs, "masked_ae", "masked_vq16", "masked_vae")
    hybrid = pairs[pairs["channel"].str.startswith("hybrid_ae")]
    statement = "At low overlap, a hybrid's discrete half has a lower loss than its ae half"
    yield from _half_wins(hybrid, "discrete", "low_overlap_discrete_half_beats_ae_half", statement)


def hybrid_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 16."""
    low, high = pairs[pairs["overlap"] <= LOW_OVERLAP], pairs[pairs["overlap"] > HIGH_OVERLAP]
    statement = "At low overlap, a hybrid's vae half has a lower loss than its discrete half"
    yield from _half_wins(low, "continuous", "low_overlap_vae_half_wins", statement)
    statement = f"Above overlap {HIGH_OVERLAP}, a hybrid's discrete half has the lower loss"
    yield from _half_wins(high, "discrete", "high_overlap_discrete_half_wins", statement)


def paper_network_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 5's claims again, at one overlap, on the paper's own network."""
    for claim in channel_claims(pairs[network_size(pairs) == "paper"]):
        statement = f"With the paper's network at overlap {LOW_OVERLAP}, {claim.statement}"
        yield replace(claim, name=f"{claim.name}_paper_network", statement=statement)


def shared_start_claims(pairs: pd.DataFrame) -> Iterator[Claim]:
    """The claims of Figs. 5 and 6 under both readings, and Fig. 5's first under each recipe."""
    for common_init, rows in pairs.groupby("common_init"):
        overlaps, tokens = (rows[rows["sweep"] == sweep] for sweep in ("overlap", "tokens"))
        claims = [*channel_claims(overlaps)] if len(overlaps) else []
        claims += token_claims(tokens) if len(tokens) else []
        yield from map(_from_shared_start, claims) if common_init else claims
    alike = pairs[pairs["common_init"] & (pairs["common_part"] == "all")]
    alike = alike[alike["sweep"] == "recipe"]
    for recipe in alike.loc[alike["channel"] == "vq32", "recipe"].unique():
        rows = alike[(alike["channel"] == "ae") | (alike["recipe"] == recipe)].assign(recipe=recipe)
        name = f"vq32_{recipe}_beats_ae"
        statement = f"at overlap {LOW_OVERLAP}, vq32 with the {recipe} recipe beats ae"
        claims = [*_saving(rows, "vq32", "ae", name=name, statement=statement, above=0)]
        yield from map(_from_shared_start, claims)


def _from_shared_start(claim: Claim) -> Claim:
    statement = f"From a shared start, {claim.statement[0].lower()}{claim.statement[1:]}"
    return replace(claim, name=f"{claim.name}_shared_start", statement=statement)
