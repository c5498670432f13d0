"""A batch of messages: its size, what a noisy line does to it, and its form as bytes.

The bytes, little-endian, with their lengths. Version 1 (`ISM1`) had no checksum or fingerprint.

    `ISM` and the version, `2`                                                  4
    n, h, w, M; continuous values and channel uses per vector                   4 each
    the alphabet: a number of runs, then each run's size and length             4 each
    the SNR, if analogue                                                        8
    bits per value; whether the whole vectors follow; the fingerprint's length  1 each
    the speaker's fingerprint; a digest of its codebook, if there are indices   16; 8
    the levels' ranges, if rounded; then any floats                             4 each
    `E` (even) or `A` (adaptive); then indices and levels, range-coded          1; the rest
    the start of the SHA-256 of all the above                                   8
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isolect.channels.base import Channel, Transmission, agree, check_indices, check_transmission
from isolect.channels.codebook import Codebook
from isolect.channels.packing import (
    Reader,
    damaged,
    float_bytes,
    integer_bytes,
    pack,
    seal,
    unpack,
    unseal,
)
from isolect.channels.rate import FLOAT_BITS, Rate, index_bits
from isolect.channels.rounding import Rounding, flip_bits
from isolect.errors import IsolectError

MAX_VALUES = 1 << 28  # in the vectors of one batch: 1 GiB of float32
_TAG = b"ISM"
_VALUE_BITS = (*range(1, 17), FLOAT_BITS)


@dataclass(frozen=True, eq=False, init=False)
class Message:
    """What a speaker says about n samples. A listener receives the vectors."""

    vectors: Tensor  # (n, h, w, M)
    indices: Tensor | None  # (n, h, w, tokens), from a discrete or hybrid speaker
    codebook: Codebook
    fingerprint: str  # the speaker's; empty if unknown
    rounding: Rounding | None  # the levels that the continuous values lie on
    listener: str  # the fingerprint of the agent that it was translated for, if any

    def __init__(
        self,
        vectors: Tensor,
        indices: Tensor | None = None,
        codebook: Codebook | Tensor | np.ndarray | None = None,
        fingerprint: str = "",
        rounding: Rounding | None = None,
        listener: str = "",
    ) -> None:
        dim = vectors.shape[-1]
        if indices is not None and not isinstance(codebook, Codebook | None):
            codebook = Codebook.of_codes(codebook, indices.shape[-1])
        if isinstance(codebook, Codebook) and (
            codebook.dim != dim or (codebook.rate.alphabet and indices is None)
        ):
            codebook = rounding = None  # they describe other vectors than these
        if not isinstance(codebook, Codebook):
            codebook = Codebook(dim, Rate(values=dim))
        vars(self).update(vectors=vectors, indices=indices, codebook=codebook)
        vars(self).update(fingerprint=fingerprint, rounding=rounding, listener=listener)

    @classmethod
    def from_transmissions(
        cls, channel: Channel, sent: Sequence[Transmission], fingerprint: str = ""
    ) -> Message:
        """Join what `channel` returned, in evaluation mode, for one batch after another."""
        check_transmission(channel, sent[0])
        indices = [part.indices.long() for part in sent if part.indices is not None]
        vectors = torch.cat([part.vectors for part in sent])
        codebook = Codebook.of_channel(channel)
        return cls(vectors, torch.cat(indices) if indices else None, codebook, fingerprint)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: int | slice | Tensor | np.ndarray | list[int]) -> Message:
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        indices = None if self.indices is None else self.indices[rows]
        return replace(self, vectors=self.vectors[rows], indices=indices)

    def to(self, device: torch.device | str) -> Message:
        """On `device`, in float32."""
        indices = None if self.indices is None else self.indices.to(device)
        return replace(self, vectors=self.vectors.to(device, torch.float32), indices=indices)

    @property
    def rate(self) -> Rate:
        """Of one vector."""
        return self.codebook.rate

    @property
    def bits(self) -> int | None:
        """The size of one sample's message; None if it is analogue."""
        if self.indices is not None and not self.rate.alphabet:
            raise IsolectError("These indices have no alphabet. Give the Message their codebook.")
        bits = self.rate.bits(self.rounding.bits if self.rounding else FLOAT_BITS)
        return None if bits is None else bits * self.vectors.shape[1:-1].numel()

    @property
    def coded_bits(self) -> float:
        """This batch's entropy-coded bytes, header and all, in bits a sample; NaN if analogue."""
        if self.bits is None:
            return math.nan
        return 8 * len(self.to_bytes(entropy_coded=True)) / max(len(self), 1)

    @property
    def channel_uses(self) -> int:
        """The complex symbols in one sample's message; 0 unless it is analogue."""
        return self.rate.uses * self.vectors.shape[1:-1].numel()

    @property
    def snr_db(self) -> float | None:
        return self.rate.snr_db

    @property
    def _values(self) -> Tensor:
        return self.vectors[..., : self.rate.values].detach().float()

    def rounded(self, value_bits: int = 8, like: Message | None = None) -> Message:
        """With each continuous value on one of 2**value_bits levels. 32 leaves values exact.

        The levels span the values of `like`, by default this message's own. Others are clipped.
        """
        if value_bits not in _VALUE_BITS:
            raise IsolectError(f"value_bits={value_bits!r}: use 1 to 16, or 32 for exact values.")
        if value_bits == FLOAT_BITS or not self.rate.values:
            return self
        like = self if like is None else like
        if like.rate.values != self.rate.values or not len(like):
            raise IsolectError("The levels need some messages of this speaker. Pass them as like=.")
        rounding = like.rounding
        if rounding is None or rounding.bits != value_bits:
            rounding = Rounding.fitted(like._values.flatten(0, -2).cpu(), value_bits)
        vectors = self.vectors.detach().to(torch.float32, copy=True)
        vectors[..., : self.rate.values] = rounding.values(rounding.levels(self._values))
        return replace(self, vectors=vectors, rounding=rounding)

    def flipped(self, flip_rate: float, generator: torch.Generator | None = None) -> Message:
        """What arrives if each bit of the indices and levels flips with chance `flip_rate`."""
        if not 0 <= flip_rate <= 1:
            raise IsolectError(f"flip_rate={flip_rate}: use a chance from 0 to 1.")
        if not flip_rate:
            return self
        values, indices, alphabet = self._values, self.indices, self.rate.alphabet
        if self.rounding:
            bits = [self.rounding.bits] * self.rate.values
            levels = flip_bits(self.rounding.levels(values), bits, flip_rate, generator)
            values = self.rounding.values(levels)
        elif self.rate.values:
            raise IsolectError("A flipped bit can make a float infinite. Use value_bits up to 16.")
        if indices is not None and alphabet:
            indices = flip_bits(indices, list(map(index_bits, alphabet)), flip_rate, generator)
            indices %= indices.new_tensor(alphabet)
        return replace(self, vectors=_assemble(self.codebook, values, indices), indices=indices)

    def to_bytes(self, entropy_coded: bool = False) -> bytes:
        """A header, `bits` for each sample, and a checksum.

        If the indices' meaning cannot be put in a `Codebook`'s tables, the vectors cross too.
        """
        if self.vectors.ndim != 4:
            raise IsolectError("A message's vectors must have the shape (n, h, w, M).")
        codebook, rounding, message = self.codebook, self.rounding, self.to("cpu")
        _check_size(self.vectors.shape[:3], codebook, MAX_VALUES)
        vectors, alphabet, ranges = message.vectors.detach(), self.rate.alphabet, b""
        symbols = [torch.empty(*vectors.shape[:3], 0, dtype=torch.int32)]
        if message.indices is not None and alphabet:
            symbols = [message.indices]
        if rounding:
            symbols.append(rounding.levels(message._values))
            alphabet += (2**rounding.bits,) * self.rate.values
            ranges = float_bytes(torch.stack([rounding.low, rounding.high]))
        rows = symbols[0] if len(symbols) == 1 else torch.cat(symbols, dim=-1)
        whole = not message._follows_from_tables()
        floats = vectors if whole else vectors[..., : 0 if rounding else self.rate.values]
        name = self.fingerprint.encode()
        parts = [
            integer_bytes(*vectors.shape[:3]),
            codebook.header(),
            bytes([rounding.bits if rounding else FLOAT_BITS, whole, len(name)]),
            name + (codebook.digest if self.rate.alphabet else b""),
            ranges + float_bytes(floats),
            pack(rows.flatten(0, 2).numpy(), alphabet, entropy_coded),
        ]
        return seal(_TAG, b"".join(parts))

    def _follows_from_tables(self) -> bool:
        """Whether a reader with the codebook's tables would get these vectors from the indices."""
        if self.indices is None or not self.rate.alphabet:
            return True
        if (tables := self.codebook.tables) is None:
            return False
        # Tables read off `decode` could miss a rare interplay of indices, so all are tried.
        tried = slice(None if self.codebook.codes is None else 4)
        check_indices(self.indices[tried], self.rate.alphabet, "the message's codebook")
        coded = np.s_[..., self.rate.values :]
        return agree(tables(self.indices[tried])[coded], self.vectors[tried].detach()[coded])

    @classmethod
    def from_bytes(
        cls,
        data: bytes,
        codebook: Any = None,
        *,
        fingerprint: str | None = None,
        max_values: int = MAX_VALUES,
    ) -> Message:
        """Undo `to_bytes`, refusing damage, another speaker and more than `max_values` values.

        `codebook` reads the indices, if there are any: it is the speaker, its channel, its
        `Codebook`, or its (L, d) codes. `fingerprint` is that of the speaker you expect.
        """
        if isinstance(getattr(codebook, "channel", None), Channel):
            fingerprint, codebook = fingerprint or codebook.fingerprint, codebook.channel
        if isinstance(codebook, Channel):
            codebook = Codebook.of_channel(codebook)
        if isinstance(data, bytes | bytearray | memoryview) and data[:4] == _TAG + b"1":
            return _from_format_1(memoryview(data)[4:], codebook, max_values)
        reader = Reader(unseal(data, _TAG, "message"), "message")
        shape, stated = reader.integers(3), Codebook.read_header(reader)
        _check_size(shape, stated, max_values)
        rate, (value_bits, whole, length) = stated.rate, reader.take(3)
        speaker = bytes(reader.take(length)).decode(errors="replace")
        if fingerprint and speaker and speaker != fingerprint:
            raise IsolectError(
                f"The message is from another speaker: its fingerprint is {speaker!r}, not "
                f"{fingerprint!r}. Read it with the agent that spoke it, or a translator for that."
            )
        digest = bytes(reader.take(8)) if rate.alphabet else None
        if whole and not isinstance(codebook, Codebook):
            codebook = None
        # Equal fingerprints settle it: tables worked out on another processor may round otherwise.
        codebook = _matching(
            codebook, stated, None if whole or (fingerprint and speaker) else digest
        )
        if value_bits not in _VALUE_BITS:
            raise damaged("message", f"it gives its values {value_bits} bits")
        rounding, alphabet, exact = None, rate.alphabet, rate.values
        if value_bits != FLOAT_BITS:
            low, high = torch.from_numpy(reader.floats(2, rate.values))
            rounding, exact = Rounding(low, high, value_bits), 0
            alphabet += (2**value_bits,) * rate.values
        values = torch.from_numpy(reader.floats(*shape, stated.dim if whole else exact))
        symbols = torch.from_numpy(unpack(reader.rest, math.prod(shape), alphabet))
        tokens, levels = symbols.view(*shape, len(alphabet)).tensor_split([len(rate.alphabet)], -1)
        indices = tokens.long() if rate.alphabet else None
        if not whole:
            values = _assemble(codebook, rounding.values(levels) if rounding else values, indices)
        if rounding and not values.isfinite().all():
            raise damaged("message", "it holds NaN or infinite values")
        return cls(values, indices, codebook, speaker, rounding)


def _assemble(codebook: Codebook, values: Tensor, indices: Tensor | None) -> Tensor:
    """The vectors: continuous values first, then what the indices stand for, or else zeros."""
    if indices is None or not codebook.rate.alphabet:
        return torch.nn.functional.pad(values, (0, codebook.dim - values.shape[-1]))
    vectors = codebook.decode(indices)
    if not codebook.rate.values:
        return vectors
    return torch.cat([values, vectors[..., codebook.rate.values :]], dim=-1)


def _check_size(shape: Sequence[int], codebook: Codebook, limit: int) -> None:
    width = max(codebook.dim, len(codebook.rate.alphabet) + codebook.rate.values)
    size = math.prod(max(side, 1) for side in shape) * width
    if size > limit:
        raise IsolectError(
            f"The message holds {size:,} values, which is past the limit of {limit:,}. "
            "Send fewer samples at a time."
        )


def _matching(given: Any, stated: Codebook, digest: bytes | None) -> Codebook:
    """The reader's codebook, if it is the one that the message states."""
    rate = stated.rate
    if given is None:
        return stated
    if rate.alphabet and not isinstance(given, Codebook):
        given = Codebook.of_codes(given, len(rate.alphabet), rate.values, stated.dim)
    if (
        not isinstance(given, Codebook)
        or (given.dim, given.rate) != (stated.dim, rate)
        or (digest is not None and digest != given.digest)
    ):
        raise IsolectError(
            "The message was made with another codebook than this one. Pass the agent that spoke "
            "it, or its message.codebook."
        )
    return given


def _from_format_1(body: memoryview, codebook: Any, max_values: int) -> Message:
    """Five sizes, then indices at whole bits each. It has no checksum and names no speaker."""
    reader = Reader(body, "message")
    *shape, tokens, size = reader.integers(5)
    count, bits = math.prod(shape) * tokens, index_bits(size)
    if len(reader.rest) != -(-count * bits // 8) or not 0 < tokens <= 1 << 16:
        raise damaged("message", "its length is not what its header says")
    if codebook is None:
        raise IsolectError("The message holds indices. Pass its speaker to Message.from_bytes.")
    if not isinstance(codebook, Codebook):
        codebook = Codebook.of_codes(codebook, tokens)
    codebook = _matching(codebook, Codebook(codebook.dim, Rate((size,) * tokens)), None)
    _check_size(shape, codebook, max_values)
    digits = np.unpackbits(np.frombuffer(reader.rest, np.uint8), count=count * bits)
    octets = np.packbits(digits.reshape(count, bits), axis=1, bitorder="little")
    indices = torch.from_numpy(octets @ 256 ** np.arange(octets.shape[1])).view(*shape, tokens)
    if (indices >= size).any():
        raise damaged("message", "an index lies outside the codebook")
    return Message(codebook.decode(indices), indices, codebook)
