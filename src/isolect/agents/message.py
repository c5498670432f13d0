"""A batch of messages, and its form as bytes."""

import struct
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from isolect.errors import IsolectError

_HEADER = struct.Struct("<4s5I")  # tag, then n, h, w, tokens and codebook size
_TAG = b"ISM1"


def _index_bits(codebook_size: int) -> int:
    return max(1, (codebook_size - 1).bit_length())


@dataclass(frozen=True, eq=False)
class Message:
    """What a speaker says about n samples. A listener receives the vectors."""

    vectors: Tensor  # (n, h, w, M)
    indices: Tensor | None = None  # (n, h, w, tokens), from a discrete speaker
    codebook: Tensor | None = None  # the speaker's, in which the indices point

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: int | slice | Tensor | np.ndarray | list[int]) -> "Message":
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        indices = None if self.indices is None else self.indices[rows]
        return Message(self.vectors[rows], indices, self.codebook)

    @property
    def bits(self) -> int:
        """The size of one sample's message: its indices, or else its float32 values."""
        if self.indices is None or self.codebook is None:
            return 32 * self.vectors.shape[1:].numel()
        return _index_bits(len(self.codebook)) * self.indices.shape[1:].numel()

    def to_bytes(self) -> bytes:
        """A 24-byte header, then the indices at ceil(log2 L) bits each."""
        if self.indices is None or self.codebook is None:
            raise IsolectError("Only discrete messages pack to bytes. Use a vqN channel.")
        size = len(self.codebook)
        words = self.indices.cpu().numpy().astype("<u4").reshape(-1, 1).view(np.uint8)
        bits = np.unpackbits(words, axis=1, count=_index_bits(size), bitorder="little")
        return _HEADER.pack(_TAG, *self.indices.shape, size) + np.packbits(bits).tobytes()

    @classmethod
    def from_bytes(cls, data: bytes, codebook: Tensor) -> "Message":
        """Undo `to_bytes`, given the speaker's codebook."""
        if len(data) < _HEADER.size or data[: len(_TAG)] != _TAG:
            raise IsolectError("These bytes are no message. Pass what Message.to_bytes returned.")
        _, count, height, width, tokens, size = _HEADER.unpack_from(data)
        if size != len(codebook):
            raise IsolectError(
                f"The message was made with {size} codes, but this codebook has {len(codebook)}. "
                "Pass the speaker's codebook."
            )
        total = count * height * width * tokens * _index_bits(size)
        damaged = IsolectError("The message is cut short or damaged. Send it again.")
        if len(data) != _HEADER.size + -(-total // 8):
            raise damaged
        bits = np.unpackbits(np.frombuffer(data, np.uint8, offset=_HEADER.size), count=total)
        octets = np.packbits(bits.reshape(-1, _index_bits(size)), axis=1, bitorder="little")
        values = octets @ (256 ** np.arange(octets.shape[1]))
        if (values >= size).any():
            raise damaged
        indices = torch.from_numpy(values).view(count, height, width, tokens).to(codebook.device)
        return cls(codebook[indices].flatten(-2), indices, codebook)
