"""The result of a handshake: a map from a speaker's messages to a listener's latents."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields

import torch
from torch import Tensor
from torch.nn import functional

from isolect.agents.message import Message
from isolect.errors import IsolectError
from isolect.storage import PathLike, read_arrays, write_arrays

_CELLS_AT_ONCE = 4096


def common_grid(speaker: Sequence[int], listener: Sequence[int]) -> tuple[int, int]:
    """The speaker's grid where it divides the listener's, and otherwise the listener's."""
    height, width = (
        heard if wanted % heard == 0 else wanted
        for heard, wanted in zip(speaker[:2], listener[:2], strict=True)
    )
    return height, width


def fold(vectors: Tensor, grid: Sequence[int]) -> Tensor:
    """Join each cell's vectors into one, after stretching a grid that does not divide evenly."""
    count, height, width, _ = vectors.shape
    rows, columns = math.ceil(height / grid[0]), math.ceil(width / grid[1])
    if (size := (rows * grid[0], columns * grid[1])) != (height, width):
        planes = functional.interpolate(vectors.permute(0, 3, 1, 2), size, mode="bilinear")
        vectors = planes.permute(0, 2, 3, 1)
    cells = vectors.reshape(count, grid[0], rows, grid[1], columns, vectors.shape[-1])
    return cells.transpose(2, 3).flatten(3)


def unfold(cells: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo `fold`, for latents of `shape`."""
    count, height, width, _ = cells.shape
    split = cells.reshape(count, height, width, shape[0] // height, shape[1] // width, shape[2])
    return split.transpose(2, 3).reshape(count, *shape)


def neighbourhoods(cells: Tensor, reach: int) -> Tensor:
    """Each cell's reach x reach surroundings as one vector, with zeros beyond the edge."""
    margin = reach // 2
    padded = functional.pad(cells, (0, 0, margin, margin, margin, margin))
    return padded.unfold(1, reach, 1).unfold(2, reach, 1).permute(0, 1, 2, 4, 5, 3).flatten(3)


@dataclass(frozen=True, eq=False, kw_only=True)
class Translator:
    """Maps each cell's `features` x to `x @ linear + relu(x @ hidden) @ mix`.

    A cell's features are the vectors within `reach`, each centred on `mean`, projected on `basis`
    and followed by a 1. That 1 is 0 beyond the edge, so that border cells get their own offsets.
    """

    method: str
    speaker_shape: tuple[int, ...]  # (h, w, M) of the messages that it takes
    listener_shape: tuple[int, ...]  # and of those that it gives
    bits: int = 0  # all that the speaker sent during the handshake
    anchors: int = 0
    reach: int = 1
    unit_length: bool = False  # centred vectors are scaled to length 1 before the projection
    mean: Tensor = field(repr=False)
    basis: Tensor = field(repr=False)
    linear: Tensor | None = field(default=None, repr=False)
    hidden: Tensor | None = field(default=None, repr=False)
    mix: Tensor | None = field(default=None, repr=False)

    def __call__(self, message: Message | Tensor) -> Message:
        vectors = torch.as_tensor(message.vectors if isinstance(message, Message) else message)
        if tuple(vectors.shape[1:]) != self.speaker_shape:
            raise IsolectError(
                f"This translator takes messages of shape {self.speaker_shape}, not "
                f"{tuple(vectors.shape[1:])}. Give it a message from the speaker it was fitted to."
            )
        cells = torch.cat([self._map(x) for x in self.features(vectors.to(self.mean))])
        return Message(unfold(cells, self.listener_shape).to(vectors.device))

    def features(self, vectors: Tensor) -> Iterator[Tensor]:
        """Yield (samples, h, w, features) for a few samples at a time, to bound the memory."""
        grid = common_grid(self.speaker_shape, self.listener_shape)
        for some in vectors.split(max(1, _CELLS_AT_ONCE // (grid[0] * grid[1]))):
            centred = fold(some, grid) - self.mean
            if self.unit_length:
                centred = functional.normalize(centred, dim=-1)
            yield neighbourhoods(functional.pad(centred @ self.basis, (0, 1), value=1), self.reach)

    def _map(self, features: Tensor) -> Tensor:
        cells = features[..., :-1] if self.linear is None else features @ self.linear
        if self.hidden is None or self.mix is None:
            return cells
        return cells + (features @ self.hidden).relu() @ self.mix

    def save(self, path: PathLike) -> None:
        """Write one safetensors file."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays = {name: v.cpu().numpy() for name, v in values.items() if isinstance(v, Tensor)}
        settings = {name: value for name, value in values.items() if name not in arrays}
        write_arrays(path, "translator", arrays, settings)

    @classmethod
    def load(cls, path: PathLike) -> "Translator":
        arrays, settings = read_arrays(path, "translator")
        settings.update({name: torch.tensor(array) for name, array in arrays.items()})
        settings.update({name: tuple(v) for name, v in settings.items() if isinstance(v, list)})
        return cls(**settings)


load_translator = Translator.load
