"""`vqN`: each latent vector travels as N indices into one shared codebook (Eq. 1 and 3)."""

import math
from collections import deque
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, distributed
from torch.nn import functional
from torch.utils.module_tracker import ModuleTracker

from isolect.channels.base import Channel, Transmission
from isolect.channels.kmeans import Update, by_token, draw, interleave, total
from isolect.channels.lookup import check_tokens, number_in
from isolect.channels.search import Search, count_codes, nearest_codes, nearest_codes_in_torch
from isolect.channels.settings import ChannelSettings, Recipe
from isolect.errors import IsolectError

_TRACKER = ModuleTracker()  # knows whether a backward pass is running
_CALLS_KEPT, _VALUES_KEPT = 256, 1 << 21  # of past codebooks, for activation checkpointing
_VALUES_AT_ONCE = 1 << 22  # bounds the rounding of a float32 sum


class _StraightThrough(torch.autograd.Function):
    """Returns the codes, `weight` times their mean squared gap to the latents, and that gap.

    The first two pass gradients back.
    """

    @staticmethod
    def forward(
        ctx: Any, latents: Tensor, codes: list[Tensor], weight: float
    ) -> tuple[Tensor, Tensor, float]:
        gap = latents - codes[0]
        flat, size = gap.reshape(-1), max(gap.numel(), 1)
        pieces = flat.split(_VALUES_AT_ONCE) if size > _VALUES_AT_ONCE else [flat]
        error = sum(piece.dot(piece).item() for piece in pieces) / size
        ctx.save_for_backward(gap)
        ctx.slope = 2 * weight / size
        return codes[0], latents.new_tensor(weight * error), error

    @staticmethod
    def backward(ctx: Any, from_codes: Tensor, from_loss: Tensor, _: None) -> tuple[Any, ...]:
        return from_codes.add(*ctx.saved_tensors, alpha=ctx.slope * from_loss.item()), None, None


class _Call(NamedTuple):
    """What it takes to recognise a training call, and to give its result again."""

    signature: Tensor
    drawn: Tensor | None
    searched: list[Tensor]


class MultiTokenQuantizer(Channel):
    """Cut vectors into `tokens` segments and replace each by its nearest code.

    In training mode each call also moves the codes, by an exponential moving average of their
    segments. The returned loss is `commitment` times the mean squared gap to the codes.

    `recipe="robust"` starts codes from the first batch, restarts dead ones from data and updates
    once per call. `recipe="reference"` starts them standard normal with counts of zero, never
    restarts them, and updates once per token, in order.

    In a process group all ranks learn one codebook, unless `distributed` is False.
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
        distributed: bool = True,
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
        self.alphabet, self.distributed = (codebook_size,) * tokens, distributed
        shape = codebook_size, dim // tokens
        self.register_buffer("codebook", torch.randn(shape, dtype=torch.float32))
        self.register_buffer("sums", torch.randn(shape, dtype=torch.float32))
        self.register_buffer("counts", torch.zeros(codebook_size, dtype=torch.float32))
        self.register_buffer("idle", torch.zeros(codebook_size, dtype=torch.int64))
        self.register_buffer("updates", torch.zeros((), dtype=torch.int64))
        self._latest: list[Any] = []  # the last training call's indices and error
        per_call = codebook_size * (dim if recipe == "reference" else shape[1])
        self._calls: deque[_Call] = deque(maxlen=min(max(_VALUES_KEPT // per_call, 8), _CALLS_KEPT))

    def forward(self, latents: Tensor, mask: Tensor | None = None) -> Transmission:
        """(..., dim) -> quantized (..., dim), indices (..., tokens), loss.

        Where `mask` (...) is False, a vector is padding: it gives zeros, and has no part in the
        loss or in learning.
        """
        if latents.shape[-1:] != (self.dim,):
            raise IsolectError(
                f"The quantizer takes vectors of {self.dim} values on the last axis, but got shape "
                f"{tuple(latents.shape)}. Move the channel axis last, as in x.movedim(1, -1)."
            )
        codebook = self.codebook
        if codebook.dtype != torch.float32:
            raise IsolectError(
                "The codebook must stay float32. Call .float() on the quantizer; "
                "it accepts latents of any floating type."
            )
        exact, real = latents.float(), None
        if mask is not None:
            if mask.dtype != torch.bool or mask.shape != latents.shape[:-1]:
                raise IsolectError(
                    f"The mask is {mask.dtype} of shape {tuple(mask.shape)}. Give booleans of "
                    f"shape {tuple(latents.shape[:-1])}, which are False for padding."
                )
            exact = exact.where(mask[..., None], 0)
            real = mask.reshape(-1, 1).expand(-1, self.tokens).flatten()
        tracing = torch.compiler.is_dynamo_compiling() or torch.compiler.is_exporting()
        segments = exact.detach().reshape(-1, codebook.shape[1])
        indices, quantized = self._assign(segments, real, tracing)
        quantized = quantized.view(exact.shape).detach()
        indices = indices.view(*latents.shape[:-1], self.tokens)
        if mask is not None:
            quantized, indices = quantized.where(mask[..., None], 0), indices * mask[..., None]
        if self._on_kernels and not tracing:
            # In a list, autograd does not take the codes for an input that is being returned.
            quantized, loss, error = _StraightThrough.apply(exact, [quantized], self.commitment)
        else:
            error = (exact - quantized).square().sum() / max(exact.numel(), 1)
            quantized = quantized + (exact - exact.detach())
            loss, error = self.commitment * error, error.detach()
        if mask is not None:
            padded = mask.numel() / mask.sum().clamp(min=1)
            loss, error = loss * padded, error * padded
        if self.training and not tracing and len(segments):
            self._latest[:] = indices if mask is None else indices[mask], error
        return Transmission(quantized.to(latents.dtype), indices, loss)

    def decode(self, indices: Tensor) -> Tensor:
        """(..., tokens) -> (..., dim)."""
        if indices.shape[-1:] != (self.tokens,):
            raise IsolectError(
                f"decode takes {self.tokens} indices on the last axis, but got shape "
                f"{tuple(indices.shape)}. Pass the indices that this quantizer returned."
            )
        return functional.embedding(indices.long(), self.codebook).flatten(-2)

    def statistics(self) -> dict[str, Tensor]:
        if not self._latest:
            return {}
        indices, error = self._latest
        rows, size = indices.view(-1, self.tokens), len(self.codebook)
        # One token of each vector, in turn, makes as many look-ups for every N.
        turns = torch.arange(len(rows), device=rows.device) % self.tokens
        return {
            "quantisation_loss": torch.as_tensor(error, dtype=torch.float32),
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

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self._calls.clear()
        return super().train(mode)

    def _assign(
        self, segments: Tensor, real: Tensor | None, tracing: bool
    ) -> tuple[Tensor, Tensor]:
        """Each segment's index and code. In training, the `real` ones also move the codes."""
        if not self.training:
            search = _search_op if tracing else _search
            return search(segments, self.codebook, self._on_kernels)
        state = [self.codebook, self.sums, self.counts, self.idle, self.updates]
        turns = self.tokens if self.recipe == "reference" else 0
        options = turns, self.decay, self._on_kernels, self.distributed
        if tracing:
            return _learn_op(segments, real, state, *options)
        if _TRACKER.is_bw:
            return self._repeat(segments, real)
        may_read = self._on_kernels or real is not None  # selecting by a mask waits anyway
        indices, quantized, call = _learn(
            segments, real, state, *options, self.generator, self.fresh, may_read
        )
        if len(segments):
            self._calls.append(call)
            if self.fresh and not may_read:
                self.fresh = False
        return indices, quantized

    def _repeat(self, segments: Tensor, real: Tensor | None) -> tuple[Tensor, Tensor]:
        """Activation checkpointing is running a call again: search its codes, and learn nothing."""
        learnt = segments if real is None else segments[real]
        drawn = None
        if self.recipe == "robust" and self.generator is None:  # later layers count on this draw
            drawn = draw(len(learnt), len(self.codebook), None, segments.device)
        signature = _signature(learnt).nan_to_num(0, 0, 0)

        def unlikeness(call: _Call) -> tuple[float, bool]:
            gap = (call.signature.nan_to_num(0, 0, 0) - signature).abs().item()
            return gap, drawn is None or call.drawn is None or not torch.equal(call.drawn, drawn)

        call = min(reversed(self._calls), key=unlikeness, default=None)
        if not len(segments):
            return _search(segments, self.codebook, self._on_kernels)
        if call is None or unlikeness(call)[0] > 1e-4 * signature.abs():
            raise IsolectError(
                "Activation checkpointing repeats a call that is not among the quantizer's last "
                f"{self._calls.maxlen}. Call backward sooner, or keep it out of the checkpoint."
            )
        search, parts = _searcher(self._on_kernels), by_token(segments, len(call.searched))
        return interleave(list(map(search, parts, call.searched, strict=True)))


def _searcher(on_kernels: bool) -> Search:
    return nearest_codes if on_kernels else nearest_codes_in_torch


def _search(segments: Tensor, codebook: Tensor, on_kernels: bool) -> tuple[Tensor, Tensor]:
    return _searcher(on_kernels)(segments, codebook)[:2]


def _signature(segments: Tensor) -> Tensor:
    """A number that tells batches apart, and is finite only if the batch is."""
    values = segments.reshape(-1)
    front = values[: (len(values) + 1) // 2]
    return front.dot(values[len(values) // 2 :]) + front.sum()


def _learn(
    segments: Tensor,
    real: Tensor | None,
    state: list[Tensor],
    turns: int,
    decay: float,
    on_kernels: bool,
    share: bool,
    generator: torch.Generator | None = None,
    fresh: bool = True,
    may_read: bool = True,
) -> tuple[Tensor, Tensor, _Call]:
    """Search and update `turns` tokens one after another or, if that is 0, all at once."""
    learnt = segments if real is None else segments[real]
    signature, shared = _signature(learnt), share and distributed.is_initialized()
    finite: Tensor | bool
    if may_read or shared:
        finite = math.isfinite(total(signature.clone()) if shared else signature)
    else:
        finite = signature.isfinite()
    codebook, sums, counts, idle, updates = state
    search = _searcher(on_kernels)
    update = Update(codebook, sums, counts, idle, updates, decay, search, finite, shared)
    if turns:
        indices, quantized = update.token_by_token(learnt, turns)
    else:
        indices, quantized = update.at_once(learnt, generator, fresh or update.may_read)
    if real is not None:
        indices = indices.new_zeros(len(segments)).index_put((real,), indices)
        quantized = torch.zeros_like(segments).index_put((real,), quantized)
    return indices, quantized, _Call(signature, update.drawn, update.searched)


# torch.compile and torch.export see these two as opaque steps, and so give eager's indices.
_search_op = torch.library.custom_op("isolect::search", _search, mutates_args=())


@torch.library.custom_op(
    "isolect::learn",
    mutates_args=["state"],
    tags=[torch.Tag.nondeterministic_seeded, torch.Tag.cudagraph_unsafe],
)
def _learn_op(
    segments: Tensor,
    real: Tensor | None,
    state: list[Tensor],
    turns: int,
    decay: float,
    on_kernels: bool,
    share: bool,
) -> tuple[Tensor, Tensor]:
    return _learn(segments, real, state, turns, decay, on_kernels, share)[:2]


@_search_op.register_fake
@_learn_op.register_fake
def _shapes(segments: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    indices = segments.new_empty(segments.shape[0], dtype=torch.int64)
    return indices, segments.new_empty(segments.shape)


def build(settings: ChannelSettings) -> Channel:
    return MultiTokenQuantizer(
        settings.latent_dim,
        int(number_in(settings.channel)),
        settings.codebook_size,
        settings.commitment,
        settings.decay,
        settings.recipe,
    )
