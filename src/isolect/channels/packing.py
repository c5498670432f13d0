"""Symbols as bytes, and the envelope in which any bytes cross between parties."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import constriction
import numpy as np

from isolect.channels.rate import index_bits
from isolect.errors import IsolectError

VERSION = 2
MAX_SYMBOLS = 1 << 24  # in one index's range: all that constriction's 24-bit chances tell apart
_CHECKSUM_BYTES = 8
_EVEN, _ADAPTIVE = b"E", b"A"


def checksum(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).digest()[:_CHECKSUM_BYTES]


def seal(tag: bytes, body: bytes) -> bytes:
    """Three bytes that say what this is, a version, the body, and a checksum of them all."""
    data = b"%b%c%b" % (tag, ord("0") + VERSION, body)
    return data + checksum(data)


def unseal(data: bytes, tag: bytes, kind: str) -> memoryview:
    """Undo `seal`. `kind` names the data in errors."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise IsolectError(f"A {kind} is read from bytes, not from a {type(data).__name__}.")
    view = memoryview(data)
    if view[: len(tag)] != tag:
        raise IsolectError(f"These bytes are no {kind}, or are damaged. Check what was sent.")
    sealed = view[:-_CHECKSUM_BYTES]
    if len(sealed) <= len(tag) or checksum(sealed) != view[-_CHECKSUM_BYTES:]:
        raise damaged(kind, "its checksum does not match")
    if (version := sealed[len(tag)] - ord("0")) != VERSION:
        raise IsolectError(
            f"The {kind} has format version {version}, and this isolect reads {VERSION}. "
            "Upgrade isolect."
        )
    return sealed[len(tag) + 1 :]


def damaged(kind: str, cause: str) -> IsolectError:
    return IsolectError(f"The {kind} is cut short or damaged: {cause}. Send it again.")


def pack(symbols: np.ndarray, alphabet: Sequence[int], entropy_coded: bool = False) -> bytes:
    """Range-code `symbols` (rows, K), whose column k lies in range(alphabet[k]).

    Every symbol costs its `index_bits`; or, if `entropy_coded` and that is shorter, what it
    costs given the rows before it.
    """
    if _outside(symbols, alphabet):
        raise IsolectError("A symbol lies outside its alphabet. Give each column's true range.")
    symbols, packed = symbols.astype(np.int32), []
    for way in [_EVEN, _ADAPTIVE] if entropy_coded and _countable(alphabet) else [_EVEN]:
        encoder = constriction.stream.queue.RangeEncoder()
        for place, model in _MODELS[way](symbols, alphabet):
            encoder.encode(symbols[place].ravel(), model)
        packed.append(way + encoder.get_compressed().astype("<u4").tobytes())
    return min(packed, key=len)


def unpack(data: bytes | memoryview, rows: int, alphabet: Sequence[int]) -> np.ndarray:
    """Undo `pack`. The caller limits `rows`: a few entropy-coded bytes can hold very many."""
    way, words = bytes(data[:1]), data[1:]
    if way not in _MODELS or len(words) % 4 or (way == _ADAPTIVE and not _countable(alphabet)):
        raise damaged("data", "its symbols are packed in no known way")
    if way == _EVEN:
        bits = rows * sum(map(index_bits, alphabet))
        if not bits - 64 <= 8 * len(words) <= 1.01 * bits + 64:
            raise damaged("data", "its length does not fit the number of its symbols")
    decoder = constriction.stream.queue.RangeDecoder(np.frombuffer(words, "<u4").astype(np.uint32))
    symbols = np.empty((rows, len(alphabet)), np.int32)
    for place, model in _MODELS[way](symbols, alphabet):
        shape = symbols[place].shape
        try:
            symbols[place] = decoder.decode(model, math.prod(shape)).reshape(shape)
        except AssertionError as error:
            raise damaged("data", "its symbols do not decode") from error
    if _outside(symbols, alphabet):
        raise damaged("data", "a symbol lies outside its alphabet")
    return symbols


def _outside(symbols: np.ndarray, alphabet: Sequence[int]) -> bool:
    return bool(symbols.size and (symbols.min() < 0 or (symbols.max(axis=0) >= alphabet).any()))


def _countable(alphabet: Sequence[int]) -> bool:
    """Whether the adaptive model's counts are few enough. If not, symbols are packed evenly."""
    return len(alphabet) <= 1 << 16 and sum(alphabet) <= 1 << 22


def _columns_by_size(alphabet: Sequence[int]) -> dict[int, list[int]]:
    columns: dict[int, list[int]] = {}
    for column, size in enumerate(alphabet):
        columns.setdefault(max(size, 2), []).append(column)  # constriction needs two symbols
    return columns


def _even(symbols: np.ndarray, alphabet: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """Yield places in `symbols`, each with the model that codes it."""
    for size, columns in _columns_by_size(alphabet).items():
        place = np.s_[:] if len(columns) == len(alphabet) else np.s_[:, columns]
        yield place, constriction.stream.model.Uniform(1 << index_bits(size))


def _adaptive(symbols: np.ndarray, alphabet: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """Each block of rows is coded by the counts in those before it, so that no table crosses.

    A column's counts are smoothed toward those of all columns of its size, which often share codes.
    """
    for size, columns in _columns_by_size(alphabet).items():
        counts, start = np.zeros((len(columns), size), np.int64), 0
        while start < len(symbols):
            rows = slice(start, start + 8 + start // 2)
            pooled = counts.sum(axis=0) + 0.25
            prior = pooled * (size / 4 / pooled.sum())
            for own, column in zip(counts, columns, strict=True):
                model = constriction.stream.model.Categorical(own + prior, perfect=False)
                yield np.s_[rows, column], model
                own += np.bincount(symbols[rows, column], minlength=size)
            start = rows.stop


_MODELS = {_EVEN: _even, _ADAPTIVE: _adaptive}


class Reader:
    """Takes little-endian arrays from the front of untrusted bytes, never more than is there."""

    def __init__(self, data: memoryview, kind: str) -> None:
        self.rest, self.kind = data, kind

    def take(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise damaged(self.kind, "it is shorter than its header says")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def integers(self, count: int) -> list[int]:
        return np.frombuffer(self.take(4 * count), "<u4").tolist()

    def floats(self, *shape: int) -> np.ndarray:
        values = np.frombuffer(self.take(4 * math.prod(shape)), "<f4")
        if not np.isfinite(values).all():
            raise damaged(self.kind, "it holds NaN or infinite values")
        return values.astype(np.float32).reshape(shape)


def integer_bytes(*integers: int) -> bytes:
    return np.array(integers, "<u4").tobytes()


def float_bytes(values: Any) -> bytes:
    array = np.asarray(values, "<f4")
    if not np.isfinite(array).all():
        raise IsolectError(
            "The speaker's vectors hold NaN or infinite values. Its training has diverged: "
            "train it again with a lower learning rate."
        )
    return array.tobytes()
