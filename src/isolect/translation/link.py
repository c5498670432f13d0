"""What crosses from a speaker to a listener, counted bit by bit."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from isolect.agents.agent import Agent
from isolect.agents.message import Message
from isolect.channels.base import Channel
from isolect.channels.halves import Hybrid, Masked
from isolect.channels.quantizer import MultiTokenQuantizer
from isolect.channels.search import nearest_codes
from isolect.errors import IsolectError

FLOAT_BITS = 32
_NARROWINGS = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.12)


@dataclass(frozen=True, eq=False)
class Link:
    """Sends codes as their indices, and every other value as one of 2**value_bits even levels.

    The codebook and each value's range cross once. A value that never varies is not sent again.
    """

    cells: int  # vectors in one message
    codebook: Tensor  # (L, M/N); empty for a continuous speaker
    coded: slice  # where in a vector the codes are
    plain: Tensor  # and the places of the other values
    low: Tensor
    high: Tensor
    value_bits: int

    @classmethod
    def fitted(cls, channel: Channel, message: Message, value_bits: int = 8) -> "Link":
        """A link whose ranges suit `message`, the speaker's for the anchors."""
        if value_bits not in (*range(1, 17), FLOAT_BITS):
            raise IsolectError(f"value_bits={value_bits!r}: use 1 to 16, or 32 for exact values.")
        codebook, coded = _codes(channel, message)
        places = torch.arange(message.vectors.shape[-1])
        plain = torch.cat([places[: coded.start], places[coded.stop :]])
        low, high = _ranges(message.vectors.flatten(0, 2)[:, plain], value_bits)
        cells = math.prod(message.vectors.shape[1:3])
        return cls(cells, codebook, coded, plain, low, high, value_bits)

    @property
    def index_bits(self) -> int:
        return max(1, (len(self.codebook) - 1).bit_length())

    @property
    def setup_bits(self) -> int:
        ranges = 0 if self.value_bits == FLOAT_BITS else 2 * len(self.plain)
        return FLOAT_BITS * (self.codebook.numel() + ranges)

    @property
    def bits_per_cell(self) -> int:
        tokens = (self.coded.stop - self.coded.start) // self.codebook.shape[1]
        exact = self.value_bits == FLOAT_BITS
        values = len(self.plain) if exact else int((self.high > self.low).sum())
        return tokens * self.index_bits + values * self.value_bits

    @property
    def bits_per_sample(self) -> int:
        return self.cells * self.bits_per_cell

    def indices(self, message: Message) -> Tensor:
        """(n, h, w, tokens), also for hybrid and masked channels, whose messages carry none."""
        if message.indices is not None:
            return message.indices.long()
        codes = message.vectors[..., self.coded]
        if not codes.numel():
            return codes.long()
        segments = codes.reshape(-1, self.codebook.shape[1]).contiguous()
        return nearest_codes(segments, self.codebook).indices.long().view(*codes.shape[:-1], -1)

    def levels(self, message: Message) -> Tensor:
        """(n, h, w, values): the level of each value that is not part of a code."""
        return _to_levels(message.vectors[..., self.plain], self.low, self.high, self.value_bits)

    def carry(
        self, message: Message, flip_rate: float = 0, random: torch.Generator | None = None
    ) -> Tensor:
        """The vectors that arrive, if each bit of the message flips with chance `flip_rate`."""
        vectors = message.vectors.clone()
        if self.value_bits != FLOAT_BITS:
            levels = flip_bits(self.levels(message), self.value_bits, flip_rate, random)
            vectors[..., self.plain] = _from_levels(levels, self.low, self.high, self.value_bits)
        elif flip_rate and len(self.plain):
            raise IsolectError("A flipped bit can make a float infinite. Use value_bits up to 16.")
        if flip_rate and len(self.codebook):
            indices = flip_bits(self.indices(message), self.index_bits, flip_rate, random)
            vectors[..., self.coded] = self.codebook[indices % len(self.codebook)].flatten(-2)
        return vectors


def said(agent: Agent, samples: Tensor) -> Message:
    """The agent's message as float32 on the CPU, where a link counts and flips its bits."""
    message = agent.speak(samples)
    if not message.vectors.isfinite().all():
        raise IsolectError(
            "An agent's messages hold NaN or infinite values. Its training has diverged: "
            "train it again with a lower learning rate."
        )
    indices, codebook = (x if x is None else x.cpu() for x in (message.indices, message.codebook))
    return Message(message.vectors.float().cpu(), indices, codebook)


def flip_bits(
    symbols: Tensor, bits: int, rate: float, random: torch.Generator | None = None
) -> Tensor:
    """Flip each of every symbol's lowest `bits` bits, independently, with chance `rate`."""
    if not 0 <= rate <= 1:
        raise IsolectError(f"flip_rate={rate}: use a chance from 0 to 1.")
    for place in range(bits if rate else 0):
        flips = torch.rand(symbols.shape, generator=random) < rate
        symbols = symbols ^ (flips.to(symbols) << place)
    return symbols


def _codes(channel: Channel, message: Message) -> tuple[Tensor, slice]:
    if message.indices is not None and message.codebook is not None:
        return message.codebook, slice(0, message.vectors.shape[-1])
    if isinstance(channel, Hybrid) and isinstance(channel.discrete, MultiTokenQuantizer):
        return channel.discrete.codebook.cpu(), slice(channel.continuous.dim, channel.dim)
    if isinstance(channel, Masked) and isinstance(channel.kept, MultiTokenQuantizer):
        return channel.kept.codebook.cpu(), slice(0, channel.kept.dim)
    return message.vectors.new_zeros(0, 1), slice(0, 0)


def _ranges(values: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Each column's range. Few levels do best by giving up the tails, so try narrower ones."""
    low, high = values.amin(dim=0), values.amax(dim=0)
    if bits >= 8:
        return low, high
    mean = values.mean(dim=0).clamp(low, high)
    shares = values.new_tensor(_NARROWINGS)[:, None]
    lows, highs = mean.lerp(low, shares), mean.lerp(high, shares)
    errors = [
        (_from_levels(_to_levels(values, *ends, bits), *ends, bits) - values).square().sum(dim=0)
        for ends in zip(lows, highs, strict=True)
    ]
    best = torch.stack(errors).argmin(dim=0, keepdim=True)
    return lows.gather(0, best)[0], highs.gather(0, best)[0]


def _to_levels(values: Tensor, low: Tensor, high: Tensor, bits: int) -> Tensor:
    shares = (values - low) * torch.where(high > low, 1 / (high - low), 0)
    return shares.clamp_(0, 1).mul_(2**bits - 1).round_().int()


def _from_levels(levels: Tensor, low: Tensor, high: Tensor, bits: int) -> Tensor:
    return low + levels * ((high - low) / (2**bits - 1))
