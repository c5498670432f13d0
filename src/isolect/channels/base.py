"""What every channel is: a module from a speaker's latents to the vectors that a listener gets."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from isolect.channels.rate import Rate
from isolect.errors import IsolectError


class Transmission(NamedTuple):
    vectors: Tensor  # (..., dim), what the listener receives
    indices: Tensor | None  # (..., tokens), within the channel's `alphabet`
    loss: Tensor  # scalar, added to the reconstruction loss


class Channel(nn.Module):
    """Maps latents (..., input_dim) to a `Transmission` of vectors (..., dim).

    A channel that returns indices gives `alphabet` and `decode`. An analogue one gives `snr_db`.
    Any other is taken to send `dim` floats.
    """

    alphabet: tuple[int, ...] = ()  # one size for each index of a vector
    # How many of a vector's first places cross as they are. None: all, or none beside an alphabet.
    continuous_values: int | None = None
    snr_db: float | None = None
    uses: int | None = None  # complex symbols per vector if analogue; None: one for two values
    # Random draws come from this; None is torch's global generator. Training seeds either one.
    generator: torch.Generator | None = None
    # True promises that `forward` draws from `generator` alone, so agents may train in threads.
    thread_safe = False
    # True promises that `forward` and `statistics` work under torch.vmap, with all state in
    # parameters and buffers, and all draws like torch.randn(shape, generator=self.generator).
    stackable = False
    # False asks for torch's own operations, where a channel has faster ones for the CPU.
    use_kernels = True
    # False keeps what a channel learns without gradients from a process group's other ranks.
    distributed = True
    # False promises a quantiser that its codes are seeded, where it cannot look (off the kernels).
    fresh = True

    def __init_subclass__(cls) -> None:
        """A subclass has code of its own, so it is stacked only on its own promise."""
        super().__init_subclass__()
        cls.stackable = vars(cls).get("stackable", False)

    def __init__(self, dim: int, input_dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim
        self.input_dim = dim if input_dim is None else input_dim

    def forward(self, latents: Tensor) -> Transmission:
        raise NotImplementedError(f"{type(self).__name__} must define forward(latents).")

    def decode(self, indices: Tensor) -> Tensor:
        """Indices (..., tokens) -> the vectors (..., dim) that `forward` returns with them."""
        raise IsolectError(
            f"{type(self).__name__} has no decode(indices). A channel that returns indices must "
            "define it, to map them (..., tokens) to their vectors (..., dim)."
        )

    @property
    def vector_rate(self) -> Rate:
        """What one vector costs."""
        sizes = torch.as_tensor(() if self.alphabet is None else self.alphabet)
        if sizes.ndim != 1 or (len(sizes) and (sizes.is_floating_point() or sizes.min() < 1)):
            raise IsolectError(
                f"{type(self).__name__}.alphabet is {self.alphabet!r}. Give one whole size for "
                "each index of a vector, as in (8,) * 24."
            )
        alphabet, values = tuple(sizes.tolist()), self.continuous_values
        if values is None:
            values = 0 if alphabet else self.dim
        if self.snr_db is None or not values:
            return Rate(alphabet, values)
        return Rate(alphabet, values, self.uses or -(-values // 2), float(self.snr_db))

    def statistics(self) -> dict[str, Tensor]:
        """Measures of the latest training batch, for the trace."""
        return {}

    def part(self, name: str) -> slice | None:
        """Where a hybrid keeps its "discrete" or "continuous" values; None for other channels."""
        return None


def check_transmission(channel: Channel, sent: Transmission) -> None:
    """Refuse a channel whose output, in evaluation mode, is not what its rate states."""
    name, rate, (vectors, indices, _) = type(channel).__name__, channel.vector_rate, sent
    if vectors.shape[-1] != channel.dim or not 0 <= rate.values <= channel.dim:
        raise IsolectError(
            f"{name} returns vectors of {vectors.shape[-1]} values, but states dim={channel.dim}, "
            f"of which {rate.values} are continuous. Pass the true size to Channel.__init__."
        )
    if indices is None:
        if rate.alphabet:
            raise IsolectError(f"{name} has an alphabet but returns no indices. Return them.")
        if vectors[..., rate.values :].any():
            raise IsolectError(f"{name} sends more than its continuous_values. Count them all.")
        return
    if not rate.alphabet:
        raise IsolectError(
            f"{name} returns indices but does not say what they range over, so its bits cannot be "
            "counted. Give it `alphabet`, one size for each index, and `decode(indices)`."
        )
    if indices.shape != (*vectors.shape[:-1], len(rate.alphabet)):
        raise IsolectError(
            f"{name} returns indices of shape {tuple(indices.shape)} with vectors of shape "
            f"{tuple(vectors.shape)}. Return {len(rate.alphabet)} for each vector, on the last "
            "axis: one for each size in its alphabet."
        )
    if not vectors.numel() or not vectors.isfinite().all():
        return  # a diverged speaker is no fault of its channel
    check_indices(indices, rate.alphabet, f"{name}'s alphabet")
    with torch.no_grad():
        decoded = channel.decode(indices[:1].long())
    coded = vectors[:1, ..., rate.values :]
    if decoded.shape != vectors[:1].shape or not agree(decoded[..., rate.values :], coded, 0.02):
        raise IsolectError(
            f"{name}.decode(indices) does not give the vectors that its forward returns, so they "
            "hold more than the indices say. Make the two agree in evaluation mode."
        )


def check_indices(indices: Tensor, alphabet: tuple[int, ...], source: str) -> None:
    outside = (indices < 0) | (indices >= torch.tensor(alphabet, device=indices.device))
    if outside.any() or (indices.is_floating_point() and indices.frac().any()):
        raise IsolectError(
            f"Indices from {indices.min().item()} to {indices.max().item()} do not fit {source}. "
            "Each must be a whole number from 0 to one less than its size."
        )


def agree(first: Tensor, second: Tensor, tolerance: float = 1e-4) -> bool:
    """Whether they differ by no more than `tolerance` of the largest value."""
    if not second.numel():
        return True
    return bool((first - second).abs().max() <= tolerance * second.abs().max() + 1e-6)
