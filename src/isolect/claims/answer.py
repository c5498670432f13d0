"""The answer to the project's question in a few plain sentences, worked out from the tables."""

import pandas as pd

from isolect.claims.flags import MOST_FAILED, agent_faults
from isolect.claims.labels import distinct
from isolect.claims.verdicts import FEWEST_SEEDS
from isolect.evaluation.losses import mean_losses, understood, whole_messages

LITTLE, MOST = 0.1, 0.9  # shares understood

_FAILED = "too many agents did not learn or collapsed to say whether strangers understand"
_NO = "strangers do not understand each other: the right message is hardly better than a wrong one"
_USELESS = "the right message helps a stranger, but less than guessing the mean sample would"
_PARTLY = "strangers understand each other in part"
_YES = "strangers understand each other about as well as their own listeners do"


def answer(pairs: pd.DataFrame, handshakes: pd.DataFrame | None = None) -> list[str]:
    """From Fig. 5's table and, if there is one, a table of handshakes."""
    pairs = whole_messages(pairs)
    losses = mean_losses(pairs, ["channel"]).set_index("channel")
    failed = agent_faults(pairs).any(axis="columns").groupby("channel").mean() > MOST_FAILED
    findings = [_FAILED if failed[name] else _finding(losses.loc[[name]]) for name in losses.index]
    sentences = [
        f"With {_listed(rows.index)}, {finding}. A stranger's loss is {_span(rows['stranger'])} "
        f"({_span(rows['shuffled'])} with a wrong message), against {_span(rows['own'])} for the "
        "speaker's own listener."
        for finding, rows in losses.groupby(pd.Series(findings, losses.index), sort=False)
    ]
    sentences.append(f"Guessing the mean sample, with no message, scores {_span(losses['blind'])}.")
    heard = losses["stranger"][[finding in (_PARTLY, _YES) for finding in findings]]
    if len(heard) > 1:
        sentences.append(f"Between strangers, {heard.idxmin()} has the lowest loss.")
    if handshakes is not None:
        sentences += _after_handshake(handshakes)
    seeds, scale = pairs["seed"].nunique(), distinct(pairs, "scale")
    scope = f"This rests on {seeds} seed{'s' * (seeds > 1)} at {scale} scale"
    if scale == "smoke":
        return [*sentences, f"{scope}, which only tests that everything runs."]
    doubt = ", so small differences between channels may be chance" * (seeds < FEWEST_SEEDS)
    return [*sentences, f"{scope}{doubt}."]


def _finding(losses: pd.DataFrame) -> str:
    share = understood(losses)
    if pd.isna(share):
        return _FAILED
    if share < LITTLE:
        return _NO
    if losses["stranger"].mean() >= losses["blind"].mean():
        return _USELESS
    return _PARTLY if share < MOST else _YES


def _after_handshake(table: pd.DataFrame) -> list[str]:
    if "default" in table:
        table = table[table["default"]]
    else:  # format 1
        usual = (table["method"] == "refined") & (table["source"] == "synthetic")
        table = table[usual & (table["share"] == table["share"].max())]
    if table.empty:
        return []
    means = table.groupby("channel", sort=False)[["loss", "own_loss", "blind_loss"]].mean()
    times = _span(means["loss"] / means["own_loss"], ".1f")
    sentences = [
        "After a handshake on public anchors, which shares no real data, a stranger's loss with "
        f"{_listed(means.index)} is {_span(means['loss'])}, or {times} times those speakers' "
        f"{_span(means['own_loss'])} with their own listeners."
    ]
    if len(unhelped := means.index[means["loss"] >= means["blind_loss"]]):
        sentences.append(f"With {_listed(unhelped)}, that is still no better than no message.")
    if len(means) > 1 and len(unhelped) < len(means):
        sentences.append(f"Then {means['loss'].idxmin()} has the lowest loss.")
    return sentences


def _listed(names: pd.Index) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _span(values: pd.Series, spec: str = "#.2g") -> str:
    ends = dict.fromkeys(format(value, spec).rstrip(".") for value in (values.min(), values.max()))
    return "\N{EN DASH}".join(ends)
