"""`vqN`: each latent vector travels as N indices into one shared codebook (Eq. 1 and 3)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from isolect.channels.base import Channel, Transmission
from isolect.channels.lookup import check_tokens, number_in
from isolect.channels.search import Assignment, count_codes, nearest_codes, nearest_codes_in_torch
from isolect.channels.settings import ChannelSettings, Recipe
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

    thread_safe = stackable = True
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
        recipe: Recipe = "robust",
    ) -> None:
        ChannelSettings(  # refuses what is out of range
            latent_dim=dim,
            codebook_size=codebook_size,
            commitment=commitment,
            decay=decay,
            recipe=recipe,
        )
        check_tokens(dim, tokens)
        super().__init__(dim)
        self.tokens, self.commitment, self.decay, self.recipe = tokens, commitment, decay, recipe
        self.alphabet = (codebook_size,) * tokens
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
            indices, quantized = self._search(segments)[:2]
        elif self.recipe == "robust":
            indices, quantized = self._learn_at_once(segments)
        else:
            indices, quantized = self._learn_token_by_token(segments)
        quantized = quantized.view(exact.shape).detach()
        if self._on_kernels:
            # In a list, autograd does not take the codes for an input that is being returned.
            quantized, error = _StraightThrough.apply(exact, [quantized])
        else:
            error = (exact - quantized).square().sum() / max(exact.numel(), 1)
            quantized = quantized + (exact - exact.detach())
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
        turns = torch.arange(len(rows), device=rows.device) % self.tokens
        return {
            "quantisation_loss": error,
            "counts": count_codes(rows.flatten(), size),
            "counts_equal": count_codes(rows.gather(1, turns[:, None])[:, 0], size),
            "codebook": self.codebook.clone(),
        }

    def extra_repr(self) -> str:
        size = len(self.codebook)
        return f"dim={self.dim}, tokens={self.tokens}, codebook_size={size}, recipe={self.recipe}"

    @property
    def _on_kernels(self) -> bool:
        """Off the CPU's kernels, no line may read a tensor's value: the host would have to wait."""
        return self.use_kernels and self.codebook.is_cpu

    def _search(self, segments: Tensor) -> Assignment:
        search = nearest_codes if self._on_kernels else nearest_codes_in_torch
        return search(segments, self.codebook)

    def _learn_at_once(self, segments: Tensor) -> tuple[Tensor, Tensor]:
        size, count = len(self.codebook), len(segments)
        drawn = torch.randint(count, (size,), generator=self.generator, device=segments.device)
        self._restart((self.updates == 0).expand(size), segments, drawn)
        found = self._search(segments)
        self._update(found)
        self.idle.add_(1).mul_(found.counts == 0)
        self._restart(self.idle >= PATIENCE * -(-size // count), segments, drawn)
        return found.indices, found.quantized

    def _learn_token_by_token(self, segments: Tensor) -> tuple[Tensor, Tensor]:
        results = []
        for token in segments.unflatten(0, (-1, self.tokens)).unbind(1):
            results.append(self._search(token))
            self._update(results[-1])
        indices = torch.stack([found.indices for found in results], dim=1)
        return indices, torch.stack([found.quantized for found in results], dim=1)

    def _update(self, found: Assignment) -> None:
        counts = self.counts.lerp(found.counts.float(), 1 - self.decay)
        total = counts.sum()
        self.counts.copy_((counts + EPSILON) * (total / (total + len(counts) * EPSILON)))
        # An unused code's sum decays into denormals, which some processors handle slowly.
        self.sums.copy_(functional.hardshrink(self.sums.lerp(found.sums, 1 - self.decay), 1e-30))
        self.codebook.copy_(self.sums / self.counts.unsqueeze(1))
        self.updates.add_(1)

    def _restart(self, dead: Tensor, segments: Tensor, drawn: Tensor) -> None:
        """Move the nth dead code onto segment `drawn[n]`, with the weight of one look-up."""
        if self._on_kernels and not dead.any():
            return
        fresh = segments.index_select(0, drawn[dead.cumsum(0) - 1])
        self.codebook.copy_(fresh.where(dead[:, None], self.codebook))
        self.sums.copy_((fresh * (1 - self.decay)).where(dead[:, None], self.sums))
        self.counts.masked_fill_(dead, 1 - self.decay)
        self.idle.masked_fill_(dead, 0)


def build(settings: ChannelSettings) -> Channel:
    return MultiTokenQuantizer(
        settings.latent_dim,
        int(number_in(settings.channel)),
        settings.codebook_size,
        settings.commitment,
        settings.decay,
        settings.recipe,
    )
