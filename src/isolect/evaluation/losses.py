"""From a table of pairs to the four losses that are always shown together."""

from collections.abc import Sequence

import pandas as pd

LOSSES = ["stranger", "shuffled", "own", "blind"]


def whole_messages(pairs: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows in which a hybrid's listener was sent only one half."""
    return pairs[pairs["part"] == "both"] if "part" in pairs else pairs


def mean_losses(pairs: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """One row per `by`, with the columns in LOSSES.

    `stranger` and `shuffled` are means over the other agents' listeners, sent the right and a
    wrong sample's message; `own` is the speaker's own listener; `blind` needs no message.
    """
    is_own = pairs["speaker"] == pairs["listener"]
    losses = pairs.assign(
        stranger=pairs["loss"].mask(is_own),
        shuffled=pairs["shuffled_loss"].mask(is_own),
        own=pairs["loss"].where(is_own),
        blind=pairs["blind_loss"],
    )
    return losses.groupby(list(by), as_index=False, sort=False)[LOSSES].mean()


def replicates(pairs: pd.DataFrame, by: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """The rows to draw a spread over, and their name: seeds or, given one seed, pairs.

    Either way both speakers and listeners vary. Means over listeners would hide most of the spread.
    """
    if (seeds := pairs["seed"].nunique()) > 1:
        return mean_losses(pairs, [*by, "seed"]), f"{seeds} seeds"
    return mean_losses(pairs, [*by, "speaker", "listener"]), "pairs (one seed)"


def understood(losses: pd.DataFrame) -> float:
    """How far the right message takes a stranger from the shuffled loss (0) to the own loss (1).

    NaN if the speaker's own listener does not beat the blind guess: there is nothing to understand.
    """
    mean = losses[LOSSES].mean()
    if mean["own"] >= min(mean["blind"], mean["shuffled"]):
        return float("nan")
    return float((mean["shuffled"] - mean["stranger"]) / (mean["shuffled"] - mean["own"]))
