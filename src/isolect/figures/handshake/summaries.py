"""The short table that the report sets under a handshake figure."""

import pandas as pd

from isolect.figures.style import in_order

_COLUMNS = {
    "bits_per_sample": ("Bits a sample", ",.0f"),
    "stranger_loss": ("Stranger", ".4f"),
    "loss": ("After the handshake", ".4f"),
    "own_loss": ("Own listener", ".4f"),
    "blind_loss": ("Blind guess", ".4f"),
    "psnr": ("PSNR after (dB)", ".1f"),
    "lewis_accuracy": ("Lewis game after", ".1%"),
    "lewis_chance": ("Chance", ".1%"),
    "topographic_similarity": ("Topographic similarity", ".2f"),
    "handshake_bits": ("Handshake bits", ",.0f"),
}


def by_channel(table: pd.DataFrame) -> pd.DataFrame:
    """The default handshake's means over overlaps, seeds and pairs."""
    usual = table[(table["method"] == "refined") & (table["share"] == table["share"].max())]
    means = usual.groupby("channel").mean(numeric_only=True)
    return pd.DataFrame(
        {
            "Channel": channel,
            **{name: format(means.at[channel, c], spec) for c, (name, spec) in _COLUMNS.items()},
        }
        for channel in in_order(means.index)
    )
