"""The result of a handshake: a map from a speaker's messages to a listener's latents."""

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from isolect.agents.message import Message
from isolect.channels.codebook import Codebook
from isolect.errors import IsolectError
from isolect.storage import PathLike, read_arrays, write_arrays

_CELLS_AT_ONCE = 4096

Weights = Mapping[str, Tensor]


class LocalMap(nn.Module):
    """The network that every method fits, on grids (n, h, w, values). Any part may be left out.

        x = [(cells - mean) @ basis, 1]   the 1 is 0 beyond the edge: borders get their own offsets
        y = linear * x + mix * blocks(prelu(hidden * x, slope))

    `*` convolves with a kernel (outputs, side, side, inputs). Block i adds `close{i}` * (a silu(b))
    to u, where a and b are the halves of `open{i}` * u. With no `linear`, y is x without its 1.
    """

    def __init__(self, unit_length: bool = False, **weights: Tensor) -> None:
        super().__init__()
        self.unit_length = unit_length  # centred vectors are scaled to length 1
        for name, weight in sorted(weights.items()):
            own = weight.detach().clone(memory_format=torch.contiguous_format)
            self.register_parameter(name, nn.Parameter(own, requires_grad=False))

    @property
    def weights(self) -> dict[str, Tensor]:
        return dict(self.named_parameters())

    def features(self, cells: Tensor) -> Tensor:
        centred = cells - self.get_parameter("mean")
        if self.unit_length:
            centred = functional.normalize(centred, dim=-1)
        return functional.pad(centred @ self.get_parameter("basis"), (0, 1), value=1)

    def forward(self, cells: Tensor) -> Tensor:
        x, weights = self.features(cells), self.weights
        y = convolve(x, weights["linear"]) if "linear" in weights else x[..., :-1]
        return y + nonlinear_part(x, weights) if "hidden" in weights else y


def nonlinear_part(x: Tensor, weights: Weights) -> Tensor:
    u = convolve(x, weights["hidden"])
    if "slope" in weights:
        u = torch.where(u > 0, u, weights["slope"] * u)
    for block in count():
        if f"open{block}" not in weights:
            break
        gate, value = convolve(u, weights[f"open{block}"]).chunk(2, dim=-1)
        u = u + convolve(functional.silu(gate) * value, weights[f"close{block}"])
    return convolve(u, weights["mix"])


def convolve(cells: Tensor, kernel: Tensor) -> Tensor:
    if kernel.shape[1] == 1:
        return cells @ kernel.flatten(1).T
    planes, kernel = cells.permute(0, 3, 1, 2), kernel.permute(0, 3, 1, 2)
    return functional.conv2d(planes, kernel, padding=kernel.shape[-1] // 2).permute(0, 2, 3, 1)


class Translator(nn.Module):
    """Takes a `Message`, its bytes or bare vectors (n, h, w, M), and gives the listener's."""

    def __init__(
        self,
        network: LocalMap,
        *,
        method: str,
        speaker_shape: Sequence[int],
        listener_shape: Sequence[int],
        bits: int = 0,
        anchors: int = 0,
        reach: int = 1,
        speaker: str = "",
        listener: str = "",
        codebook: Codebook | None = None,
    ) -> None:
        super().__init__()
        self.network, self.method, self.anchors, self.reach = network, method, anchors, reach
        # (h, w, M) of the messages that it took and gave for the anchors
        self.speaker_shape, self.listener_shape = tuple(speaker_shape), tuple(listener_shape)
        self.bits = bits  # the packet's size
        self.speaker, self.listener = speaker, listener  # fingerprints; empty in format 1
        self.codebook = codebook  # the speaker's

    def forward(self, message: Message | bytes | Tensor | np.ndarray) -> Message:
        if isinstance(message, bytes | bytearray | memoryview):
            message = Message.from_bytes(message, self.codebook, fingerprint=self.speaker)
        vectors = self._checked(message)
        grid = common_grid(self.speaker_shape, self.listener_shape)
        joined, split = (cell_size(s, grid) for s in (self.speaker_shape, self.listener_shape))
        # A larger image has more cells, each of the size that was fitted.
        sides = zip(vectors.shape[1:3], grid, self.speaker_shape[:2], strict=True)
        height, width = (max(1, round(side * cells / fitted)) for side, cells, fitted in sides)
        batches = vectors.split(max(1, _CELLS_AT_ONCE // (height * width)))
        like = self.network.get_parameter("mean")
        cells = [self.network(fold(batch.to(like), (height, width), joined)) for batch in batches]
        return Message(unfold(torch.cat(cells), split).to(vectors.device), listener=self.listener)

    def _checked(self, message: Message | Tensor | np.ndarray) -> Tensor:
        if not isinstance(message, Message):
            message = Message(torch.as_tensor(message))
        if self.speaker and message.fingerprint not in ("", self.speaker):
            reversed_ = message.fingerprint == self.listener
            raise IsolectError(
                f"This translator is for the speaker {self.speaker}, but the message is from "
                f"{'its listener' if reversed_ else 'another speaker'}, {message.fingerprint}. "
                "A translator works for one pair, in one direction: fit one for this speaker."
            )
        vectors, shape = message.vectors, tuple(message.vectors.shape[1:])
        local = self.speaker_shape[:2] != (1, 1) and self.listener_shape[:2] != (1, 1)
        if shape != self.speaker_shape and not (
            local and shape[2:] == self.speaker_shape[2:] and 0 not in shape
        ):
            raise IsolectError(
                f"This translator takes messages like those of shape {self.speaker_shape}, not "
                f"{shape}. Give it a message from the speaker it was fitted to."
            )
        if not vectors.is_floating_point() or not vectors.isfinite().all():
            raise IsolectError(
                "The vectors are indices, or hold NaN or infinite values. Pass the speaker's "
                "Message, its bytes or its `vectors`."
            )
        return vectors

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings().items())

    def _settings(self) -> dict[str, Any]:
        names = "method speaker_shape listener_shape bits anchors reach speaker listener"
        return {name: getattr(self, name) for name in names.split()}

    def save(self, path: PathLike) -> None:
        """Write one safetensors file."""
        arrays = {
            name: w.detach().float().cpu().numpy() for name, w in self.network.weights.items()
        }
        if self.codebook is not None:
            arrays["codebook"] = np.frombuffer(self.codebook.to_bytes(), np.uint8)
        settings = self._settings() | {"unit_length": self.network.unit_length}
        write_arrays(path, "translator", arrays, settings)

    @classmethod
    def load(cls, path: PathLike) -> Translator:
        arrays, settings = read_arrays(path, "translator")
        if "codebook" in arrays:
            settings["codebook"] = Codebook.from_bytes(arrays.pop("codebook").tobytes())
        weights = {name: torch.tensor(array) for name, array in arrays.items()}
        if "speaker" not in settings:
            # Format 1 held matrices (inputs, outputs), a ReLU, and the absent parts as null.
            sides = {"linear": settings["reach"], "hidden": settings["reach"], "mix": 1}
            for name, side in sides.items():
                if settings.pop(name, name) is not None:
                    weights[name] = weights[name].T.unflatten(1, (side, side, -1))
            weights |= {"slope": torch.zeros(1)} if "hidden" in weights else {}
        return cls(LocalMap(settings.pop("unit_length"), **weights), **settings)


load_translator = Translator.load


def common_grid(speaker: Sequence[int], listener: Sequence[int]) -> tuple[int, int]:
    """The speaker's grid where it divides the listener's, and otherwise the listener's."""
    height, width = (
        heard if wanted % heard == 0 else wanted
        for heard, wanted in zip(speaker[:2], listener[:2], strict=True)
    )
    return height, width


def cell_size(shape: Sequence[int], grid: Sequence[int]) -> tuple[int, int]:
    """How many rows and columns of latents (h, w, M) make one cell of `grid`."""
    return math.ceil(shape[0] / grid[0]), math.ceil(shape[1] / grid[1])


def fold(vectors: Tensor, grid: Sequence[int], cell: Sequence[int]) -> Tensor:
    """Join each cell's vectors into one, after stretching a grid that does not divide evenly."""
    if (size := (cell[0] * grid[0], cell[1] * grid[1])) != vectors.shape[1:3]:
        planes = functional.interpolate(vectors.permute(0, 3, 1, 2), size, mode="bilinear")
        vectors = planes.permute(0, 2, 3, 1)
    cells = vectors.unflatten(2, (grid[1], cell[1])).unflatten(1, (grid[0], cell[0]))
    return cells.transpose(2, 3).flatten(3)


def unfold(cells: Tensor, cell: Sequence[int]) -> Tensor:
    """Undo `fold`."""
    return cells.unflatten(3, (*cell, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
