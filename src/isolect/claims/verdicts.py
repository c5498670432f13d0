"""A claim, and the one rule that turns its measurements into a verdict."""

import math
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from isolect.claims.flags import MOST_FAILED, TOO_MANY_FAILED
from isolect.claims.labels import data_name, distinct, subset
from isolect.tables import read_table, write_table

REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE = "reproduced", "not reproduced", "inconclusive"
CONFIDENCE = 0.95
FEWEST_SEEDS = 3
_FIXED_COLUMNS = ["claim", "dataset", "scale", "paper", "measured", "low", "high", "verdict"]

RULE = (
    "Each claim is one number, measured once per seed, and a range in which the claim is true. "
    "Channels are compared within a seed. The interval is Student's "
    f"{CONFIDENCE:.0%} interval for the mean over seeds. A claim is {REPRODUCED} if the interval "
    f"lies wholly inside the range, {NOT_REPRODUCED} if wholly outside it, and {INCONCLUSIVE} "
    f"otherwise. With fewer than {FEWEST_SEEDS} seeds it is always {INCONCLUSIVE}, and only the "
    f"direction seen is given. It is inconclusive, too, if over {MOST_FAILED:.0%} of the agents "
    "compared did not learn or collapsed, unless the use of codes is itself the claim (Figs. 10 to "
    "12). Other flags change no verdict: they say how little it may mean."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Claim:
    """True if the number `measure` is more than `above` and less than `below`."""

    name: str  # a short identifier, such as "vq32_beats_ae"
    statement: str
    measure: str
    per_seed: pd.Series  # the measure, once for each seed
    evidence: pd.DataFrame  # the rows behind it, which name its data, scale and recipe
    above: float = -math.inf
    below: float = math.inf
    paper: float = math.nan  # the published value of the measure, if there is one
    percent: bool = False  # the numbers are fractions, shown to readers as percentages
    flags: Sequence[str] = ()


def interval(per_seed: pd.Series) -> tuple[float, float]:
    """The confidence interval of the mean; NaN with too few seeds."""
    if len(per_seed) < FEWEST_SEEDS:
        return math.nan, math.nan
    reach = stdtrit(len(per_seed) - 1, (1 + CONFIDENCE) / 2) * per_seed.sem(skipna=False)
    return float(per_seed.mean() - reach), float(per_seed.mean() + reach)


def verdict(claim: Claim) -> str:
    if TOO_MANY_FAILED in claim.flags:
        return INCONCLUSIVE
    low, high = interval(claim.per_seed)
    if claim.above < low and high < claim.below:
        return REPRODUCED
    if high <= claim.above or low >= claim.below:
        return NOT_REPRODUCED
    return INCONCLUSIVE


def direction(claim: Claim) -> str:
    """Which side of the claim the mean falls on, whatever its uncertainty."""
    mean = claim.per_seed.mean(skipna=False)
    if pd.isna(mean):
        return "not measurable"
    return "as claimed" if claim.above < mean < claim.below else "against"


def as_row(claim: Claim) -> dict[str, Any]:
    low, high = interval(claim.per_seed)
    return {
        "claim": claim.name,
        "dataset": distinct(claim.evidence, "dataset"),
        "scale": distinct(claim.evidence, "scale"),
        "paper": claim.paper,
        "measured": float(claim.per_seed.mean(skipna=False)),
        "low": low,
        "high": high,
        "verdict": verdict(claim),
        "direction": direction(claim),
        "flags": "; ".join(claim.flags),
        "statement": claim.statement,
        "measure": claim.measure,
        "holds_above": float(claim.above),
        "holds_below": float(claim.below),
        "percent": claim.percent,
        "data": data_name(claim.evidence),
        "recipe": distinct(claim.evidence, "recipe"),
        "seeds": distinct(claim.evidence, "seed"),
        "seed_count": len(claim.per_seed),
        "subset": subset(claim.evidence),
    }


def judge_claims(
    output: Path, tables: Mapping[str, Path], judges: Sequence[Mapping[str, str]]
) -> None:
    """Apply each entry's `judge`, a "module:function", to the table under its `stem`."""
    rows = [
        {**as_row(claim), "figure": entry["figure"], "stem": entry["stem"]}
        for entry in judges
        for claim in pkgutil.resolve_name(entry["judge"])(read_table(tables[entry["stem"]]))
    ]
    claims = pd.DataFrame(rows) if rows else pd.DataFrame(columns=_FIXED_COLUMNS)
    # Fig. 8 repeats the experiments of Figs. 5 and 6.
    write_table(claims.drop_duplicates(["claim", "dataset", "scale"]), output)
