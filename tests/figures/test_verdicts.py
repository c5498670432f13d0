import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isolect.claims.verdicts import Claim, as_row


def judge(values, **limits):
    evidence = pd.DataFrame({"seed": range(len(values)), "dataset": "mnist", "scale": "smoke"})
    per_seed = pd.Series(values, dtype=float)
    text = {"name": "n", "statement": "s", "measure": "m"}
    return as_row(Claim(per_seed=per_seed, evidence=evidence, **text, **limits))


def test_the_interval_is_students():
    # Mean 2, standard deviation 1, and t(0.975, 2 degrees of freedom) = 4.303 from a printed table.
    row = judge([1, 2, 3])
    reach = 4.303 / math.sqrt(3)
    assert [row["low"], row["measured"], row["high"]] == pytest.approx(
        [2 - reach, 2, 2 + reach], abs=1e-3
    )
    assert (row["seeds"], row["scale"]) == ("0, 1, 2", "smoke")


@pytest.mark.parametrize(
    ("values", "limits", "verdict", "direction"),
    [
        ([9, 10, 11], {"above": 0}, "reproduced", "as claimed"),
        ([9, 10, 11], {"below": 0}, "not reproduced", "against"),
        ([-9, -10, -11], {"above": 0}, "not reproduced", "against"),
        ([1, 2, 3], {"above": 0}, "inconclusive", "as claimed"),
        ([9, 10, 11], {"above": 5, "below": 15}, "reproduced", "as claimed"),
        ([9, 10, 11], {"above": 9, "below": 11}, "inconclusive", "as claimed"),
        ([0, 0, 0], {"above": 0}, "not reproduced", "against"),
        ([10, 10], {"above": 0}, "inconclusive", "as claimed"),
        ([10], {"below": 0}, "inconclusive", "against"),
        ([10, 10, 10, math.nan], {"above": 0}, "inconclusive", "not measurable"),
    ],
)
def test_the_rule(values, limits, verdict, direction):
    row = judge(values, **limits)
    assert (row["verdict"], row["direction"]) == (verdict, direction)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(-9, 9), min_size=1, max_size=5))
def test_a_claim_and_its_opposite_are_never_both_reproduced(values):
    verdicts = {judge(values, **side)["verdict"] for side in ({"above": 0.5}, {"below": 0.5})}
    assert verdicts in ({"inconclusive"}, {"reproduced", "not reproduced"})
