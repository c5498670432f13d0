"""What it costs to send one vector. Every count of bits comes from here. Imports no torch."""

from dataclasses import dataclass

FLOAT_BITS = 32


def index_bits(size: int) -> int:
    """The whole bits that tell `size` symbols apart."""
    return max(1, (size - 1).bit_length())


@dataclass(frozen=True)
class Rate:
    alphabet: tuple[int, ...] = ()  # the size of each index's range
    values: int = 0  # real numbers, which fill the first places of the vector
    uses: int = 0  # complex symbols that carry those values over an analogue channel
    snr_db: float | None = None  # of that channel; None for a digital one

    def bits(self, value_bits: int = FLOAT_BITS) -> int | None:
        """None for an analogue channel, which spends `uses` and no bits."""
        if self.snr_db is not None:
            return None
        return sum(map(index_bits, self.alphabet)) + self.values * value_bits
