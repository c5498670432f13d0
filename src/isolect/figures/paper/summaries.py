"""Short tables of text that the report sets under a figure."""

import pandas as pd

from isolect.evaluation.losses import LOSSES, mean_losses, whole_messages
from isolect.figures.controls import understood_share
from isolect.figures.style import in_order

_HEADINGS = {
    "stranger": "Stranger",
    "shuffled": "Wrong message",
    "own": "Own listener",
    "blind": "Blind guess",
}


def by_channel(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each channel's four losses, averaged over overlaps and seeds."""
    channels = dict(list(mean_losses(whole_messages(pairs), ["channel"]).groupby("channel")))
    return pd.DataFrame(
        {
            "Channel": channel,
            **{_HEADINGS[loss]: f"{channels[channel][loss].mean():.4f}" for loss in LOSSES},
            "Understood": understood_share(channels[channel]),
        }
        for channel in in_order(channels)
    )
