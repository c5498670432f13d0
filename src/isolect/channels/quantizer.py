"""`vqN`: each latent vector travels as N indices into one shared codebook (Eq. 1 and 3)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from isolect.channels.base import Channel, Transmission
from isolect.channels.registry import token_count
from isolect.channels.search import Assignment, nearest_codes
from isolect.channels.settings import ChannelSettings, check_quantizer
from isolect.errors import IsolectError

EPSILON = 1e-5  # Laplace smoothing of the counts
# A code is dead once it has gone unused for this many updates, and for this many times the
# look-ups that would reach each code once.
PATIENCE = 5
_VALUES_AT_ONCE = 1 << 22  # bounds memory, and the rounding of a float32 sum


class _StraightThrough(torch.autograd.Function):
    """Returns the codes and their mean squared gap to the latents; both pass gradients back."""

    @staticmethod
    def forward(ctx: Any, latents: Tensor, codes: list[Tensor]) -> tuple[Tensor, Tensor]:
        error, gaps = latents.new_zeros(()), []
        pieces = (values.reshape(-1).split(_VALUES_AT_ONCE) for values in (latents, codes[0]))
        for latent_piece, code_piece in zip(*pieces, strict=True):
            gap = latent_piece - code_piece
            error += gap.dot(gap)
            gaps += [gap] if ctx.needs_input_grad[0] else []
        ctx.save_for_backward(*gaps)
        return codes[0], error / max(latents.numel(), 1)

    @staticmethod
    def backward(ctx: Any, from_codes: Tensor, from_error: Tensor) -> tuple[Tensor, None]:
        gaps = ctx.saved_tensors
        gap = (gaps[0] if len(gaps) == 1 else torch.cat(gaps)).view(from_codes.shape)
        return torch.addcmul(from_codes, gap, from_error, value=2 / max(gap.numel(), 1)), None


class MultiTokenQuantizer(Channel):
    """Cut vectors into `tokens` segments and replace each by its nearest code.

    In training mode each call also moves the codes, by an exponential moving average of their
    segments. The returned loss is `commitment` times the mean squared gap to the codes.

    `recipe="robust"` starts codes from the first batch, restarts dead ones from data and updates
    once per call. `recipe="reference"` starts them standard normal with counts of zero, never
    restarts them, and updates once per token, in order.
    """

    thread_safe = True
    codebook: Tensor  # (codebook_size, dim // tokens)
    counts: Tensor  # moving average of the look-ups per code
    sums: Tensor  # moving average of the sum of each code's segments
    idle: Tensor  # updates since each code was last used
    updates: Tensor

    def __init__(
        self,
        dim: int,
        tokens: int = 1,
        codebook_size: int = 512,
        commitment: float = 0.25,
        decay: float = 0.99,
        recipe: str = "robust",
    ) -> None:
        check_quantizer(dim, tokens, codebook_size, commitment, decay, recipe)
        super().__init__(dim)
        self.tokens, self.commitment, self.decay, self.recipe = tokens, commitment, decay, recipe
        shape = codebook_size, dim // tokens
        self.register_buffer("codebook", torch.randn(shape, dtype=torch.float32))
        self.register_buffer("sums", torch.randn(shape, dtype=torch.float32))
        self.register_buffer("counts", torch.zeros(codebook_size, dtype=torch.float32))
        self.register_buffer("idle", torch.zeros(codebook_size, dtype=torch.int64))
        self.register_buffer("updates", torch.zeros((), dtype=torch.int64))
        self._latest: tuple[Tensor, Tensor] | None = None

    def forward(self, latents: Tensor) -> Transmission:
        """(..., dim) -> quantized (..., dim), indices (..., tokens), loss."""
        if latents.shape[-1:] != (self.dim,):
            raise IsolectError(
                f"The quantizer takes vectors of {self.dim} values on the last axis, but got shape "
                f"{tuple(latents.shape)}. Move the channel axis last, as in x.movedim(1, -1)."
            )
        if self.codebook.dtype != torch.float32:
            raise IsolectError(
                "The codebook must stay float32. Call .float() on the quantizer; "
                "it accepts latents of any floating type."
            )
        exact = latents.float()
        segments = exact.detach().reshape(-1, self.codebook.shape[1])
        learning = self.training and len(segments) > 0
        if not learning:
            indices, quantized = nearest_codes(segments, self.codebook)[:2]
        elif self.recipe == "robust":
            indices, quantized = self._learn_at_once(segments)
        else:
            indices, quantized = self._learn_token_by_token(segments)
        # In a list, autograd does not take the codes for an input that is being returned.
        quantized, error = _StraightThrough.apply(exact, [quantized.view(exact.shape).detach()])
        indices = indices.view(*latents.shape[:-1], self.tokens)
        if learning:
            self._latest = indices, error.detach()
        return Transmission(quantized.to(latents.dtype), indices, self.commitment * error)

    def decode(self, indices: Tensor) -> Tensor:
        """(..., tokens) -> (..., dim)."""
        if indices.shape[-1:] != (self.tokens,):
            raise IsolectError(
                f"decode takes {self.tokens} indices on the last axis, but got shape "
                f"{tuple(indices.shape)}. Pass the indices that this quantizer returned."
            )
        return functional.embedding(indices.long(), self.codebook).flatten(-2)

    def statistics(self) -> dict[str, Tensor]:
        if self._latest is None:
            return {}
        indices, error = self._latest
        rows, size = indices.view(-1, self.tokens), len(self.codebook)
        # One token of each vector, in turn, makes as many look-ups for every N.
        turns = torch.arange(len(rows), device=rows.device)
        return {
            "quantisation_loss": error,
            "counts": rows.flatten().bincount(minlength=size).int(),
            "counts_equal": rows[turns, turns % self.tokens].bincount(minlength=size).int(),
            "codebook": self.codebook.clone(),
        }

    def extra_repr(self) -> str:
        size = len(self.codebook)
        return f"dim={self.dim}, tokens={self.tokens}, codebook_size={size}, recipe={self.recipe}"

    def _learn_at_once(self, segments: Tensor) -> tuple[Tensor, Tensor]:
        size = len(self.codebook)
        if not self.updates:
            self._restart(torch.ones_like(self.idle, dtype=torch.bool), segments)
        found = nearest_codes(segments, self.codebook)
        self._update(found)
        self.idle.add_(1).mul_(found.counts == 0)
        self._restart(self.idle >= PATIENCE * -(-size // len(segments)), segments)
        return found.indices, found.quantized

    def _learn_token_by_token(self, segments: Tensor) -> tuple[Tensor, Tensor]:
        results = []
        for token in segments.unflatten(0, (-1, self.tokens)).unbind(1):
            results.append(nearest_codes(token, self.codebook))
            self._update(results[-1])
        indices = torch.stack([found.indices for found in results], dim=1)
        return indices, torch.stack([found.quantized for found in results], dim=1)

    def _update(self, found: Assignment) -> None:
        counts = self.counts.lerp_(found.counts.float(), 1 - self.decay)
        total = counts.sum()
        counts.add_(EPSILON).mul_(total / (total + len(counts) * EPSILON))
        self.sums.lerp_(found.sums, 1 - self.decay)
        # An unused code's sum decays into denormals, which some processors handle slowly.
        self.sums.copy_(functional.hardshrink(self.sums, 1e-30))
        torch.div(self.sums, counts.unsqueeze(1), out=self.codebook)
        self.updates.add_(1)

    def _restart(self, dead: Tensor, segments: Tensor) -> None:
        """Move each dead code onto a random segment, with the weight of one look-up."""
        codes = dead.nonzero().squeeze(1)
        if len(codes):
            drawn = torch.empty_like(codes).random_(len(segments), generator=self.generator)
            fresh = segments.index_select(0, drawn)
            self.codebook.index_copy_(0, codes, fresh)
            self.sums.index_copy_(0, codes, fresh * (1 - self.decay))
            self.counts.index_fill_(0, codes, 1 - self.decay)
            self.idle.index_fill_(0, codes, 0)


def build(settings: ChannelSettings) -> Channel:
    return MultiTokenQuantizer(
        settings.latent_dim,
        token_count(settings.channel) or 1,
        settings.codebook_size,
        settings.commitment,
        settings.decay,
        settings.recipe,
    )
