"""The paper's claims about codebooks and learning speed, each from one figure's table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from isolect.claims.flags import agent_flags, is_echoed
from isolect.claims.trends import change_per_doubling, once_started, since_transient, with_tokens
from isolect.claims.verdicts import Claim, direction
from isolect.evaluation.traces import settled

MANY_TOKENS = 8
# Even perfectly even use leaves some codes unpicked in a step of finitely many look-ups.
FULL_USE = 0.9


def _claim(
    rows: pd.DataFrame,
    per_seed: pd.Series,
    control: pd.Series | None = None,
    about_use: bool = False,
    percent: bool = True,
    **text: Any,
) -> Claim:
    """A claim with one limit, flagged if `control` clears that limit by much less, or not.

    If it is `about_use` of the codes, a collapse is a result, and does not void the verdict.
    """
    flags = agent_flags(rows, not about_use)
    claim = Claim(per_seed=per_seed, evidence=rows, flags=flags, percent=percent, **text)
    if control is not None and direction(claim) == "as claimed":
        limit = text.get("above", claim.below)
        if not is_echoed(per_seed.mean() - limit, control.mean() - limit):
            return replace(claim, flags=[*flags, "control disagrees"])
    return claim


def difference_claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 2."""
    pairs = table.dropna(subset="other")
    own = pairs["agent"] == pairs["other"]
    within, between = (rows.groupby("seed")["cosine"].mean() for rows in (pairs[own], pairs[~own]))
    yield _claim(
        table,
        within - between,
        name="codebooks_differ",
        statement="Agents that learned alone on the same data have different codebooks",
        measure="cosine with the closest own code, less that with another agent's closest",
        above=0,
        percent=False,
    )


def evenness_claims(usage: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 10."""
    for recipe, rows in with_tokens(usage).groupby("recipe"):
        change = {
            counting: change_per_doubling(counted, "tokens", "share_variance")
            for counting, counted in rows.groupby("counting")
        }
        yield _claim(
            rows,
            change["all"],
            change["equal"],
            about_use=True,
            name=f"tokens_even_out_use_{recipe}",
            statement=f"More tokens use the codebook more evenly ({recipe} recipe)",
            measure="change in the variance of the codes' shares per doubling of tokens",
            below=0,
        )


def full_use_claims(curves: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 11."""
    many = with_tokens(curves[settled(curves["step"])]).query(f"tokens >= {MANY_TOKENS}")
    for recipe, rows in many.groupby("recipe"):
        used = rows.groupby(["seed", "tokens"])[["used_all", "used_equal"]].mean()
        least = used.groupby("seed").min()
        yield _claim(
            rows,
            least["used_all"],
            least["used_equal"],
            about_use=True,
            name=f"full_use_from_8_tokens_{recipe}",
            statement=f"From {MANY_TOKENS} tokens on, the codebook is used fully ({recipe} recipe)",
            measure="share of codes used in a step, in the model that uses fewest",
            above=FULL_USE,
        )


def quantisation_claims(curves: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 12."""
    for recipe, rows in with_tokens(curves[settled(curves["step"])]).groupby("recipe"):
        yield _claim(
            rows,
            change_per_doubling(rows, "tokens", "quantisation_loss"),
            about_use=True,
            name=f"tokens_raise_quantisation_loss_{recipe}",
            statement=f"The quantisation loss settles higher with more tokens ({recipe} recipe)",
            measure="change per doubling of tokens",
            above=0,
        )


def distance_claims(distances: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 13. A run that ends before its codebooks' transient does has nothing to measure."""
    for (recipe, channel), rows in distances.groupby(["recipe", "channel"]):
        later = since_transient(rows)
        later = later[later["step"] > later["step"].min()]
        change = later.groupby("seed").last().reindex(rows["seed"].unique())
        yield _claim(
            rows,
            change["eq5_change"],
            change["shape_change"],
            name=f"codebooks_converge_{channel}_{recipe}",
            statement=f"{channel} agents' codebooks draw closer in training ({recipe} recipe)",
            measure="change in Eq. 5 from the end of the codebook's transient to the last step",
            below=0,
        )


def speed_claims(curves: pd.DataFrame) -> Iterator[Claim]:
    """Fig. 14. The lower the mean test loss over training, the faster the learning."""
    curves = once_started(curves)
    discrete = with_tokens(curves)
    yield _claim(
        discrete,
        change_per_doubling(discrete, "tokens", "test_loss"),
        name="tokens_learn_faster",
        statement="In cross-training, more tokens learn faster",
        measure="change in the mean test loss over training per doubling of tokens",
        below=0,
    )
    curves = curves[curves["channel"].isin(["ae", *discrete["channel"].unique()])]
    mean = curves.pivot_table(index="seed", columns="channel", values="test_loss")
    rival = mean.drop(columns="ae").mean().idxmin()
    yield _claim(
        curves,
        1 - mean["ae"] / mean[rival],
        name="ae_learns_fastest",
        statement="In cross-training, ae learns fastest",
        measure=f"1 - ae / {rival} (the fastest other), in mean test loss over training",
        above=0,
    )
