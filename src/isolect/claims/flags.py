"""Warnings that a verdict may say less than it seems to."""

import pandas as pd

from isolect.evaluation.losses import whole_messages

UNLEARNED_SHARE = 0.5  # of the blind guess's loss
COLLAPSED_SHARE = 0.02  # of the codebook
DEAF_MARGIN = 1.05  # a wrong message raises a working listener's loss by far more
MOST_FAILED = 0.25  # of the agents compared, for a verdict to stand
ECHO_SHARE = 0.5  # of an effect, for a control to count as showing it

TOO_MANY_FAILED = "too many agents failed"

LEGEND = {
    TOO_MANY_FAILED: (
        f"over {MOST_FAILED:.0%} of the agents compared did not learn or collapsed, which makes "
        "the verdict inconclusive"
    ),
    "did not learn": f"an agent's own loss is at least {UNLEARNED_SHARE:.0%} of the blind guess's",
    "collapsed": (
        f"an agent uses one code or under {COLLAPSED_SHARE:.0%} of its codebook, or a wrong "
        f"message raises its own listener's loss by under {DEAF_MARGIN - 1:.0%} "
        "(for a hybrid, with either half alone)"
    ),
    "shuffled control shows it too": (
        "with the wrong samples' messages, the difference has the same sign and at least "
        f"{ECHO_SHARE:.0%} of the size, so it is no evidence of communication"
    ),
    "no better than blind": "no stranger's mean loss in the comparison beats the blind guess",
    "control disagrees": (
        f"under {ECHO_SHARE:.0%} of the effect is left with equally many look-ups for every number "
        "of tokens, or by a distance that ignores the codes' order and scale"
    ),
}

_AGENT = ["channel", "overlap", "codebook_size", "seed", "speaker", "agent"]


def agent_faults(table: pd.DataFrame) -> pd.DataFrame:
    """Whether each agent in a table of pairs or of traces did not learn, and whether it collapsed.

    The rows are indexed by the agents' channels.
    """
    names = [column for column in _AGENT if column in table]
    if "speaker" in table:
        table = table[table["speaker"] == table["listener"]]
        deaf = table.assign(deaf=table["shuffled_loss"] < DEAF_MARGIN * table["loss"])
        # Half a message may be too little to learn from, but should still carry something.
        in_any_part = deaf.groupby(names, as_index=False, dropna=False)["deaf"].any()
        agents = whole_messages(table).merge(in_any_part, on=names)
        own, collapsed = agents["loss"], agents["deaf"]
    else:
        agents = table.drop_duplicates(names)
        own, collapsed = agents["settled_loss"], pd.Series(False, agents.index)
    if "codes_used" in agents:
        used = agents["codes_used"]
        collapsed = collapsed | (used == 1) | (used < COLLAPSED_SHARE * agents["codebook_size"])
    faults = {
        "did not learn": own >= UNLEARNED_SHARE * agents["blind_loss"],
        "collapsed": collapsed,
    }
    return pd.DataFrame(faults).set_axis(agents["channel"])


def agent_flags(table: pd.DataFrame, decisive: bool = True) -> list[str]:
    """Count the agents that failed. Unless `decisive` is false, too many void the verdict."""
    faults = agent_faults(table)
    flags = [
        f"{fault}: {hit.sum()} of {len(hit)} agents ({', '.join(hit.index[hit].unique())})"
        for fault, hit in faults.items()
        if hit.any()
    ]
    too_many = decisive and faults.any(axis="columns").mean() > MOST_FAILED
    return [TOO_MANY_FAILED, *flags] if too_many else flags


def is_echoed(effect: float, in_control: float) -> bool:
    """Whether a control shows an effect of the same sign and a comparable size."""
    return effect != 0 and in_control / effect >= ECHO_SHARE
