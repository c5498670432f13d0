"""What a digital line does to a message: values are rounded to levels, and bits flip."""

from typing import NamedTuple

import torch
from torch import Tensor

_NARROWINGS = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.12)


class Rounding(NamedTuple):
    """2**bits even levels for each place of a vector."""

    low: Tensor  # (values,)
    high: Tensor
    bits: int

    @classmethod
    def fitted(cls, values: Tensor, bits: int) -> Rounding:
        """Ranges for `values` (rows, values). Few levels do best by giving up the tails."""
        low, high = values.amin(dim=0), values.amax(dim=0)
        if bits >= 8:
            return cls(low, high, bits)
        mean = values.mean(dim=0).clamp(low, high)
        shares = values.new_tensor(_NARROWINGS)[:, None]
        lows, highs = mean.lerp(low, shares), mean.lerp(high, shares)
        tried = [cls(*ends, bits) for ends in zip(lows, highs, strict=True)]
        errors = [(one.values(one.levels(values)) - values).square().sum(dim=0) for one in tried]
        best = torch.stack(errors).argmin(dim=0, keepdim=True)
        return cls(lows.gather(0, best)[0], highs.gather(0, best)[0], bits)

    def levels(self, values: Tensor) -> Tensor:
        low, high = self.low.to(values.device), self.high.to(values.device)
        shares = (values - low) * torch.where(high > low, 1 / (high - low), 0)
        return shares.clamp_(0, 1).mul_(2**self.bits - 1).round_().int()

    def values(self, levels: Tensor) -> Tensor:
        low, high = self.low.to(levels.device), self.high.to(levels.device)
        return low + levels * ((high - low) / (2**self.bits - 1))


def flip_bits(
    symbols: Tensor, bits: list[int], chance: float, generator: torch.Generator | None
) -> Tensor:
    """Flip each of the lowest `bits[k]` bits of `symbols[..., k]`, independently."""
    for place in range(max(bits)):
        flips = torch.rand(symbols.shape, generator=generator) < chance
        symbols = symbols ^ ((flips & (place < torch.tensor(bits))).to(symbols) << place)
    return symbols
