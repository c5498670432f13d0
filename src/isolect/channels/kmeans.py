"""How a codebook learns: online k-means, in one process or in all of a process group."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, distributed
from torch.nn import functional

from isolect.channels.search import Assignment, Search

EPSILON = 1e-5  # Laplace smoothing of the counts
# A code is dead once it has gone unused for this many updates, and for this many times the
# look-ups that would reach each code once.
PATIENCE = 5
_CANDIDATES, _SPREAD = 2048, 1024  # seeding spreads so many codes over so many segments, at most


@dataclass
class Update:
    """One training call's changes to a quantiser's buffers, which it makes in place."""

    codebook: Tensor
    sums: Tensor
    counts: Tensor
    idle: Tensor
    updates: Tensor
    decay: float
    search: Search
    finite: Tensor | bool  # an overflowed batch changes nothing
    shared: bool  # with the other ranks, as if all batches were one
    searched: list[Tensor] = field(default_factory=list)  # the codebook that each search met
    drawn: Tensor | None = None

    @property
    def may_read(self) -> bool:
        """A tensor's value. If not, the host never waits, and torch.vmap works."""
        return isinstance(self.finite, bool)

    def at_once(
        self, segments: Tensor, generator: torch.Generator | None, first: bool
    ) -> tuple[Tensor, Tensor]:
        """The `robust` recipe. `first` is False if the codes are known to have been seeded."""
        size, (start, count) = len(self.codebook), self._place(segments)
        self.drawn = drawn = draw(count, size, generator, segments.device)
        if self.shared:
            drawn = total(drawn * (distributed.get_rank() == 0))

        def rows(places: Tensor) -> Tensor:
            if not self.shared:
                return segments.index_select(0, places)
            mine = (places >= start) & (places < start + len(segments))
            found = segments.new_zeros(len(places), segments.shape[1])
            return total(found.index_put((mine,), segments[places[mine] - start]))

        learning = count and self.finite is not False
        if learning and not (self.may_read and self.updates):
            seeds = rows(drawn)
            if first:
                spread = _spread(rows(_shuffled(count, drawn[0])), min(size, _SPREAD))
                seeds = torch.cat([spread, seeds[len(spread) :]])
            self._restart((self.updates == 0).expand(size), seeds)
        found = self._search(segments)
        if learning:
            self._set(self.idle, (self.idle + 1) * (self._move(found) == 0))
            dead = self.idle >= PATIENCE * -(-size // count)
            if needed := int(dead.sum()) if self.may_read else size:
                self._restart(dead, rows(drawn[:needed]))
        return found.indices, found.quantized

    def token_by_token(self, segments: Tensor, tokens: int) -> tuple[Tensor, Tensor]:
        """The `reference` recipe."""
        results, count = [], self._place(segments)[1]
        for token in by_token(segments, tokens):
            results.append(self._search(token))
            if count and self.finite is not False:
                self._move(results[-1])
        return interleave(results)

    def _place(self, segments: Tensor) -> tuple[int, int]:
        """Where this rank's segments start among those of all ranks, and how many those are."""
        if not self.shared:
            return 0, len(segments)
        lengths = self.idle.new_zeros(distributed.get_world_size())
        lengths[rank := distributed.get_rank()] = len(segments)
        known = total(lengths).tolist()
        return sum(known[:rank]), sum(known)

    def _search(self, segments: Tensor) -> Assignment:
        self.searched.append(self.codebook.clone())
        return self.search(segments, self.codebook)

    def _set(self, buffer: Tensor, value: Tensor) -> None:
        buffer.copy_(value if isinstance(self.finite, bool) else value.where(self.finite, buffer))

    def _move(self, found: Assignment) -> Tensor:
        """Move each code toward its segments, and return how many it had."""
        used, sums = (total(found.counts), total(found.sums)) if self.shared else found[2:]
        counts = self.counts.lerp(used.float(), 1 - self.decay)
        weight = counts.sum()
        self._set(self.counts, (counts + EPSILON) * (weight / (weight + len(counts) * EPSILON)))
        # An unused code's sum decays into denormals, which some processors handle slowly.
        self._set(self.sums, functional.hardshrink(self.sums.lerp(sums, 1 - self.decay), 1e-30))
        self._set(self.codebook, self.sums / self.counts.unsqueeze(1))
        self.updates.add_(self.finite)
        return used

    def _restart(self, dead: Tensor, fresh: Tensor) -> None:
        """Move the nth dead code onto `fresh[n]`, with the weight of one look-up."""
        dead = dead & self.finite
        for buffer, rows in [(self.codebook, fresh), (self.sums, fresh * (1 - self.decay))]:
            if self.may_read:
                buffer.index_copy_(0, dead.nonzero()[:, 0], rows)
            else:
                buffer.copy_(rows[dead.cumsum(0) - 1].where(dead[:, None], buffer))
        self.counts.masked_fill_(dead, 1 - self.decay)
        self.idle.masked_fill_(dead, 0)


def draw(count: int, size: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
    """A segment for each code that may need one: all the chance in a call."""
    return torch.randint(max(count, 1), (size,), generator=generator, device=device)


def by_token(segments: Tensor, tokens: int) -> tuple[Tensor, ...]:
    return segments.view(len(segments) // tokens, tokens, segments.shape[1]).unbind(1)


def interleave(results: list[Assignment]) -> tuple[Tensor, Tensor]:
    """The indices and codes of `by_token`'s parts, in the order of the segments."""
    indices = torch.stack([found.indices for found in results], dim=1)
    quantized = torch.stack([found.quantized for found in results], dim=1)
    return indices.flatten(), quantized.flatten(0, 1)


def total(tensor: Tensor) -> Tensor:
    """The sum over all ranks, in place."""
    distributed.all_reduce(tensor)
    return tensor


def _shuffled(count: int, first: Tensor) -> Tensor:
    """Distinct places in range(count), scattered by steps of the golden ratio."""
    step = round(0.618034 * count)
    while math.gcd(step, count) != 1:
        step += 1
    return (first + step * torch.arange(min(count, _CANDIDATES), device=first.device)) % count


def _spread(candidates: Tensor, size: int) -> Tensor:
    """Seeds in the manner of k-means++: each is likely to be far from those before it.

    The nth of the shuffled candidates bids D²/√n, which draws about in proportion to D⁴. That
    misses fewer clusters than D² does, and rounding seldom changes the winner.
    """
    centred = candidates - candidates.mean(dim=0)
    norms = centred.square().sum(dim=1, keepdim=True)
    weights = torch.arange(1, len(centred) + 1, device=centred.device).rsqrt()
    ones = torch.ones_like(norms)
    # |x|² - 2 x·c + |c|², weighted, as one product
    left = torch.cat([centred, norms, ones], dim=1)
    right = (torch.cat([-2 * centred, ones, norms], dim=1).T * weights).contiguous()
    bids, chosen = torch.full_like(norms.T, torch.inf), []
    with torch.autocast(candidates.device.type, enabled=False):
        for _ in range(min(size, len(candidates))):
            chosen.append(bids.argmax(dim=1))
            bids = bids.minimum(left.index_select(0, chosen[-1]) @ right)
    return candidates.index_select(0, torch.cat(chosen))
