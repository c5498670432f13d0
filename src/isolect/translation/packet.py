"""The packet: all that a speaker sends in a handshake.

envelope  `ISP`, the format's version and, at the end, 8 bytes of SHA-256
header    shapes of samples and messages, the number of anchors, the seed, the speaker's choices
sketch    8 signed sums of the anchors' values, which the listener's must match to 0.05;
          rounding on another processor stays below that
speaker   its fingerprint, and the tables that read its indices
messages  those for the anchors, in a message's own format or coded with loss
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from isolect.agents.message import MAX_VALUES, Message
from isolect.agents.samples import Shape, grid_shape
from isolect.channels.codebook import MAX_ENTRIES, Codebook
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
from isolect.errors import IsolectError
from isolect.translation.anchors import (
    DRAWS,
    SKETCH,
    ZOOMS,
    Recipe,
    most_anchors,
    shared_anchors,
    sketch,
)
from isolect.translation.patterns import STYLES
from isolect.translation.transform_coding import compress, decompress

_TAG = b"ISP"
_STYLES = [*STYLES, None]  # by their number in a packet; None stands for real anchors
_LARGEST = 1e12  # of any value, so that sums of squares stay finite
_SKETCH_TOLERANCE = 0.05  # one pixel that is off by 13 of 255 levels
_CODEBOOK_SHARE = 0.2  # of a budget
_BITS_PER_VECTOR = 24  # under a budget; with fewer it pays to send fewer anchors


@dataclass(frozen=True, eq=False)
class Packet:
    sample_shape: Shape
    recipe: Recipe | None  # None if both parties hold the anchors
    sketch: Tensor  # of the anchors
    message: Message  # for the anchors, with the speaker's fingerprint
    codebook: Codebook  # which reads the speaker's later messages

    def anchors(self, shared: Any = None) -> Tensor:
        """The speaker's anchors: drawn again, or the first of those that both parties hold."""
        count = len(self.message)
        if self.recipe is None and shared is None:
            raise IsolectError(
                f"This packet is about {count} real samples that both parties hold. "
                "Pass the same ones, in the same order, as anchors."
            )
        if self.recipe is not None and shared is not None:
            raise IsolectError("This packet is about public anchors. Pass no anchors with it.")
        if self.recipe is None:
            anchors = shared_anchors(shared, self.sample_shape)[:count]
            cure = "Pass the samples that the speaker used, in the same order."
        else:
            anchors = self.recipe.draw(count, self.sample_shape)
            cure = "Install the speaker's versions of isolect, NumPy and Pillow."
        if len(anchors) < count or (sketch(anchors) - self.sketch).abs().max() > _SKETCH_TOLERANCE:
            raise IsolectError(f"The anchors here differ from the speaker's. {cure}")
        return anchors

    @classmethod
    def from_bytes(cls, data: bytes) -> Packet:
        """Nothing larger than the bytes is allocated until the sizes have been checked."""
        reader = Reader(unseal(data, _TAG, "packet"), "packet")
        rank, style, zoom, has_tint, has_picks, tables_coded, vectors_coded = reader.take(7)
        if not 1 <= rank <= 3 or style >= len(_STYLES) or zoom not in ZOOMS:
            raise damaged("packet", "its header holds unknown values")
        shape, sizes = tuple(reader.integers(rank)), reader.integers(4)
        (count, *latent), public = sizes, _STYLES[style]
        if 0 in (*shape, *sizes):
            raise damaged("packet", "one of its sizes is zero")
        most = most_anchors(shape, tuple(latent)) if public else MAX_VALUES // math.prod(latent)
        if count > most:
            raise IsolectError(
                f"The packet has {count:,} anchors of shape {shape} with messages of shape "
                f"{tuple(latent)}, which is past the limit of {most:,}. Ask for fewer anchors."
            )
        seed, channels = int.from_bytes(reader.take(8), "little"), grid_shape(shape)[2]
        summary = torch.from_numpy(reader.floats(SKETCH))
        tint = torch.from_numpy(reader.floats(channels)) if has_tint else None
        picks = torch.from_numpy(unpack(_part(reader), count, [DRAWS])[:, 0]) if has_picks else None
        speaker = bytes(_part(reader)).decode(errors="replace")

        codebook = Codebook.from_bytes(bytes(_part(reader)))
        if tables_coded:
            codebook = _read_tables(reader, codebook)
        if vectors_coded:
            rows = decompress(reader, math.prod(sizes[:3]), sizes[3])
            message = Message(rows.view(sizes), fingerprint=speaker)
        else:
            limit = math.prod(sizes[:3]) * max(sizes[3], len(codebook.rate.alphabet) + sizes[3])
            message = Message.from_bytes(
                bytes(reader.rest), codebook, fingerprint=speaker, max_values=min(limit, MAX_VALUES)
            )
        if list(message.vectors.shape) != sizes or codebook.dim != sizes[3]:
            raise damaged("packet", "its sizes contradict each other")
        if not all(x.abs().max() <= _LARGEST for x in (message.vectors, tint) if x is not None):
            raise IsolectError(
                f"The packet holds values past the limit of {_LARGEST:g}. The speaker's training "
                "has diverged, or the packet was not made by isolect.introduce."
            )
        recipe = Recipe(seed, public, zoom, tint, picks) if public else None
        return cls(shape, recipe, summary, replace(message, fingerprint=speaker), codebook)


def write_packet(
    shape: Shape, recipe: Recipe | None, anchors: Tensor, message: Message, budget_bits: int | None
) -> bytes:
    """`message` is the speaker's for `anchors`. Under a budget, only the first may cross."""
    codebook, tables = message.codebook.to_bytes(), b""

    def header(count: int, vectors_coded: bool) -> bytes:
        plain = recipe or Recipe(0, "")
        tint, picks = plain.tint, plain.picks
        flags = tint is not None, picks is not None, bool(tables), vectors_coded
        parts = [
            bytes([len(shape), _STYLES.index(plain.style or None), plain.zoom, *flags]),
            integer_bytes(*shape, count, *message.vectors.shape[1:]),
            plain.seed.to_bytes(8, "little") + float_bytes(sketch(anchors[:count])),
            b"" if tint is None else float_bytes(tint),
            b"" if picks is None else _sized(pack(picks[:count, None].numpy(), [DRAWS])),
            _sized(message.fingerprint.encode()) + _sized(codebook) + tables,
        ]
        return b"".join(parts)

    def exact() -> bytes:
        return seal(_TAG, header(len(message), False) + message.to_bytes(entropy_coded=True))

    if 8 * len(packet := exact()) <= (budget_bits or math.inf):
        return packet
    assert budget_bits is not None
    budget = budget_bits // 8
    if len(codebook) > _CODEBOOK_SHARE * budget and message.codebook.tables:
        codebook, tables = _write_tables(message.codebook, int(_CODEBOOK_SHARE * budget))
        if len(packet := exact()) <= budget:
            return packet

    def room(count: int) -> int:
        return budget - len(seal(_TAG, header(count, True)))

    cells = message.vectors.shape[1:3].numel()
    count = min(len(message), max(2, 8 * room(2) // (_BITS_PER_VECTOR * cells)))
    vectors = compress(message.vectors[:count].flatten(0, 2), room(count))
    if len(packet := seal(_TAG, header(count, True) + vectors)) > budget:
        raise IsolectError(
            f"budget_bits={budget_bits} is too small for this speaker: the coarsest packet takes "
            f"{8 * len(packet):,} bits, and a useful one several times that. Allow more."
        )
    return packet


def _write_tables(codebook: Codebook, most_bytes: int) -> tuple[bytes, bytes]:
    """The codebook with its tables left empty, and those tables coded with loss."""
    assert codebook.tables is not None
    tables = codebook.tables.tables
    empty = replace(codebook.tables, tables=[table[:, :0] for table in tables])
    coded = (integer_bytes(t.shape[1]) + compress(t, most_bytes // len(tables)) for t in tables)
    return replace(codebook, decoder=empty).to_bytes(), b"".join(coded)


def _read_tables(reader: Reader, codebook: Codebook) -> Codebook:
    if codebook.tables is None:
        raise damaged("packet", "it holds tables that its codebook does not use")
    tables, entries = [], 0
    for number, empty in enumerate(codebook.tables.tables):
        (width,) = reader.integers(1)
        if (entries := entries + max(1, len(empty)) * width) > MAX_ENTRIES or not len(empty):
            raise damaged("packet", f"its table {number} is empty or past the limit")
        tables.append(decompress(reader, len(empty), width))
    # Through the codebook's own reader, which checks that the tables fit the vector.
    filled = replace(codebook, decoder=replace(codebook.tables, tables=tables))
    return Codebook.from_bytes(filled.to_bytes())


def _sized(data: bytes) -> bytes:
    return integer_bytes(len(data)) + data


def _part(reader: Reader) -> memoryview:
    return reader.take(*reader.integers(1))
