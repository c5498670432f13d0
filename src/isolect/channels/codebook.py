"""How to read a speaker's indices, in a form that can cross to a party without its channel."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from isolect.channels.base import Channel, agree
from isolect.channels.packing import (
    MAX_SYMBOLS,
    Reader,
    checksum,
    damaged,
    float_bytes,
    integer_bytes,
    seal,
    unseal,
)
from isolect.channels.rate import Rate
from isolect.errors import IsolectError

MAX_DIM = 1 << 20  # values in one vector
MAX_INDICES = 1 << 16  # in one vector
MAX_ENTRIES = 1 << 24  # in all of a codebook's tables
_TAG = b"ISC"


@dataclass(frozen=True, eq=False)
class Tables:
    """A vector is `offset` plus, for each index, a row of that index's table at its place."""

    tables: list[Tensor]  # each (size, width); indices may share one
    layout: list[tuple[int, int]]  # for each index: its table, and the first place that it fills
    offset: Tensor  # (dim,)

    def __call__(self, indices: Tensor) -> Tensor:
        rows = indices.cpu().reshape(-1, len(self.layout)).long()
        places = range(0, len(self.offset), max(self.tables[0].shape[1], 1))
        if self.tables[0].shape[1] and self.layout == [(0, n) for n in places[: MAX_INDICES + 1]]:
            vectors = functional.embedding(rows, self.tables[0]).flatten(1).add_(self.offset)
        else:
            vectors = self.offset.repeat(len(rows), 1)
            for index, (number, first) in zip(rows.T, self.layout, strict=True):
                table = self.tables[number]
                vectors[:, first : first + table.shape[1]] += table.index_select(0, index)
        return vectors.view(*indices.shape[:-1], len(self.offset)).to(indices.device)


@dataclass(frozen=True, eq=False)
class Codebook:
    """The size and rate of a speaker's vectors, and what its indices stand for."""

    dim: int
    rate: Rate
    decoder: Callable[[Tensor], Tensor] | None = field(default=None, repr=False)
    codes: Tensor | None = field(default=None, repr=False)  # the channel's own `codebook`

    @classmethod
    def of_channel(cls, channel: Channel) -> Codebook:
        rate, codes = channel.vector_rate, getattr(channel, "codebook", None)
        decoder = partial(_decode_with, channel) if rate.alphabet else None
        return cls(channel.dim, rate, decoder, codes if isinstance(codes, Tensor) else None)

    @classmethod
    def of_codes(cls, codes: Any, tokens: int, values: int = 0, dim: int = 0) -> Codebook:
        """`values` floats, `tokens` rows of `codes` (L, d) side by side, then zeros up to `dim`.

        Codes (tokens, L, d) are stages, whose rows add up.
        """
        if not isinstance(codes, Tensor):
            codes = np.asarray(codes)
            codes = torch.from_numpy(
                codes.astype("f4") if codes.dtype.kind in "iuf" else np.ones(0)
            )
        codes = codes.detach().to("cpu", torch.float32)
        if not _fit(codes, tokens, dim - values if dim else MAX_DIM):
            raise IsolectError(
                f"Codes of shape {tuple(codes.shape)} do not make this message's vectors. Pass "
                "the speaker itself, or its message.codebook."
            )
        *stages, size, width = codes.shape
        layout = [(n, values) if stages else (0, values + n * width) for n in range(tokens)]
        dim = dim or layout[-1][1] + width
        rate = Rate((size,) * tokens, values)
        return cls(
            dim, rate, Tables(list(codes) if stages else [codes], layout, torch.zeros(dim)), codes
        )

    def decode(self, indices: Tensor) -> Tensor:
        """(..., tokens) -> (..., dim), with zeros where continuous values go."""
        if self.decoder is None:
            raise IsolectError(
                "Only the speaker's own channel can read these indices. Pass the speaker, or its "
                "message.codebook, to Message.from_bytes."
            )
        return self.decoder(indices)

    @cached_property
    def tables(self) -> Tables | None:
        """`decode` as data; None unless it is a sum of one term for each index."""
        if self.decoder is None or isinstance(self.decoder, Tables):
            return self.decoder
        alphabet, random = self.rate.alphabet, torch.Generator().manual_seed(0)
        trial = torch.randint(1 << 62, (64, len(alphabet)), generator=random)
        trial %= torch.tensor(alphabet)
        wanted, codes = self.decode(trial), self.codes
        if codes is not None and _fit(codes, len(alphabet), self.dim - self.rate.values):
            plain = Codebook.of_codes(codes, len(alphabet), self.rate.values, self.dim)
            if plain.rate == self.rate and torch.equal(plain.decode(trial), wanted):
                return plain.tables
        tables = _tabulate(self.decode, alphabet, self.dim)
        return tables if tables and agree(tables(trial), wanted) else None

    @property
    def digest(self) -> bytes:
        return checksum(b"".join(map(float_bytes, self.tables.tables if self.tables else [])))

    def header(self) -> bytes:
        """The size and rate, with the alphabet as runs of equal sizes."""
        rate = self.rate
        _check_limits(self.dim, len(rate.alphabet), max(rate.alphabet, default=1))
        runs = [n for size, run in groupby(rate.alphabet) for n in (size, len(list(run)))]
        sizes = integer_bytes(self.dim, rate.values, rate.uses, len(runs) // 2, *runs)
        return sizes + (b"" if rate.snr_db is None else np.array(rate.snr_db, "<f8").tobytes())

    @classmethod
    def read_header(cls, reader: Reader) -> Codebook:
        dim, values, uses, count = reader.integers(4)
        _check_limits(dim, count, 1)
        runs = reader.integers(2 * count)
        sizes, lengths = runs[::2], runs[1::2]
        _check_limits(dim, sum(lengths), max(sizes, default=1))
        snr_db = np.frombuffer(reader.take(8), "<f8").item() if uses else None
        if not dim or values > dim or 0 in runs or not (values or runs) or math.isnan(snr_db or 0):
            raise damaged(reader.kind, "its sizes contradict each other")
        return cls(dim, Rate(tuple(np.repeat(sizes, lengths).tolist()), values, uses, snr_db))

    def to_bytes(self) -> bytes:
        """Data alone: a `decode` that cannot be put in tables is left out."""
        body = [self.header(), integer_bytes(len(self.tables.tables) if self.tables else 0)]
        if self.tables:
            tables, layout, offset = self.tables.tables, self.tables.layout, self.tables.offset
            body += [integer_bytes(*table.shape) + float_bytes(table) for table in tables]
            body += [integer_bytes(*entry) for entry in layout]
            body += [float_bytes(offset)] if offset.any() else []
        return seal(_TAG, b"".join(body))

    @classmethod
    def from_bytes(cls, data: bytes) -> Codebook:
        reader = Reader(unseal(data, _TAG, "codebook"), "codebook")
        bare, (count,) = cls.read_header(reader), reader.integers(1)
        dim, alphabet = bare.dim, bare.rate.alphabet
        if not count:
            return bare
        if count > len(alphabet):
            raise damaged("codebook", "it has more tables than indices")
        tables = [torch.from_numpy(reader.floats(*reader.integers(2))) for _ in range(count)]
        layout = [(*reader.integers(1), *reader.integers(1)) for _ in alphabet]
        for size, (number, first) in zip(alphabet, layout, strict=True):
            if number >= count or len(tables[number]) != size:
                raise damaged("codebook", "an index has no table of its size")
            if first + tables[number].shape[1] > dim:
                raise damaged("codebook", "a table is wider than the vector")
        if sum(tables[number].numel() for number, _ in layout) > MAX_ENTRIES * 16:
            raise damaged("codebook", "its tables are past the limit")
        offset = torch.from_numpy(reader.floats(dim)) if reader.rest else torch.zeros(dim)
        return cls(dim, bare.rate, Tables(tables, [(n, first) for n, first in layout], offset))


def _fit(codes: Tensor, tokens: int, room: int) -> bool:
    if codes.ndim == 3:
        return len(codes) == tokens and codes.shape[2] <= room
    return codes.ndim == 2 and 0 < tokens * codes.shape[1] <= room


def _check_limits(dim: int, indices: int, size: int) -> None:
    if dim > MAX_DIM or indices > MAX_INDICES or size > MAX_SYMBOLS:
        raise IsolectError(
            f"A vector of {dim:,} values, with {indices:,} indices of up to {size:,} symbols, is "
            f"past the limit of {MAX_DIM:,} values, {MAX_INDICES:,} indices and {MAX_SYMBOLS:,} "
            "symbols. Split it into smaller vectors, or a large index into several."
        )


def _decode_with(channel: Channel, indices: Tensor) -> Tensor:
    """`channel.decode` in float32 and evaluation mode, wherever the channel and the indices are."""
    device = next(channel.parameters(), next(channel.buffers(), indices)).device
    learning = [part for part in channel.modules() if part.training]
    channel.eval()
    try:
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            return channel.decode(indices.to(device, torch.int64)).to(indices.device, torch.float32)
    finally:
        for part in learning:
            part.training = True


def _tabulate(
    decode: Callable[[Tensor], Tensor], alphabet: tuple[int, ...], dim: int
) -> Tables | None:
    """Vary one index at a time. Places that a single index fills are copied without rounding."""
    if max(alphabet) * max(dim, len(alphabet)) > MAX_ENTRIES:
        return None
    base = decode(torch.zeros(1, len(alphabet), dtype=torch.int64))[0]
    filled = torch.zeros(dim, dtype=torch.bool)
    tables: list[Tensor] = []
    numbers: dict[tuple[int, bytes], int] = {}
    layout, entries = [], 0
    for index, size in enumerate(alphabet):
        varied = torch.zeros(size, len(alphabet), dtype=torch.int64)
        varied[:, index] = torch.arange(size)
        rows = decode(varied)
        moved = (rows != rows[0]).any(dim=0).nonzero()[:, 0].tolist() or [0]
        span = slice(moved[0], moved[-1] + 1)
        table = rows[:, span] - base[span].where(filled[span], 0)
        filled[span] = True
        number = numbers.setdefault((size, table.numpy().tobytes()), len(tables))
        if number == len(tables):
            tables.append(table)
        layout.append((number, span.start))
        if (entries := entries + table.numel()) > MAX_ENTRIES:
            return None
    return Tables(tables, layout, base.where(~filled, 0))
