"""An agent: a speaker, a channel and a listener."""

import hashlib
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from isolect.agents.adapters import Adapter, Listener, Speaker, as_grid
from isolect.agents.message import Message
from isolect.agents.randomness import seeded
from isolect.agents.samples import Shape, as_samples, as_tensor, grid_shape, to_unit
from isolect.channels.base import Channel, Transmission, check_transmission
from isolect.channels.continuous import Continuous
from isolect.errors import IsolectError

if TYPE_CHECKING:
    import pandas as pd

_PIXELS_AT_ONCE = 1 << 18  # keeps activations in cache, and memory bounded
_PIXELS_TO_FILL_A_GPU = 1 << 20
_MISFITS = RuntimeError, ValueError, IndexError, TypeError, AssertionError  # as modules raise them
_SEEDING = threading.RLock()  # threads that overlapped would restore each other's random state


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Run without gradients or learning, then put every submodule back in its mode."""
    learning = [part for part in module.modules() if part.training]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part in learning:
            part.training = True


class Agent(nn.Module):
    """Speaks about samples and listens to messages, its own or a stranger's."""

    def __init__(
        self,
        speaker: nn.Module,
        channel: Channel,
        listener: nn.Module,
        sample_shape: Shape,
        latent_shape: Shape,
        settings: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.speaker, self.channel, self.listener = speaker, channel, listener
        self.sample_shape = tuple(sample_shape)  # (height, width[, channels]) or (columns,)
        self.latent_shape = tuple(latent_shape)  # (h, w, M) of one message
        self.settings = settings or {}  # how it was built and trained; empty for own modules
        self.weights_seed = 0  # of its first weights
        self.records: dict[str, np.ndarray] = {}  # the columns of `history`

    @classmethod
    def from_modules(
        cls,
        encoder: nn.Module,
        decoder: nn.Module,
        sample_shape: Shape,
        channel: Channel | None = None,
    ) -> Agent:
        """Wrap your own trained modules, which are used in place and never changed.

        The encoder takes floats on a 0..1 scale, as (n, channels, height, width) or (n, columns),
        and returns (n, M, h, w) or (n, M). The decoder maps those back. A `channel` stands between
        them, as it is; without one, the latents themselves are the message.
        """
        for name, module in {"encoder": encoder, "decoder": decoder}.items():
            if not isinstance(module, nn.Module):
                raise IsolectError(f"The {name} is a {type(module).__name__}. Pass a torch module.")
        if not isinstance(channel, Channel | None):
            raise IsolectError(
                f"channel={channel!r} is no channel. Pass the trained isolect.Channel that belongs "
                "between these modules, such as a MultiTokenQuantizer."
            )
        sample_shape = tuple(sample_shape)
        speaker = Speaker(encoder, sample_shape)
        agent = cls(speaker, channel or Continuous(0), decoder, sample_shape, ())
        try:
            with evaluating(agent), seeded(0, agent.device):
                grey = torch.full((2, *grid_shape(sample_shape)), 0.5, device=agent.device)
                outputs = speaker.run(grey)
                latents = as_grid(outputs, len(grey))
                agent.channel = channel or Continuous(latents.shape[-1])
                if latents.shape[-1] != agent.channel.input_dim:
                    raise RuntimeError(
                        f"the encoder returns shape {tuple(outputs.shape)}, but the channel takes "
                        f"M = {agent.channel.input_dim} values (a builder's settings.latent_dim)"
                    )
                sent = agent.channel(latents)
                if not isinstance(sent, Transmission):
                    raise IsolectError(
                        f"{type(channel).__name__} returns a {type(sent).__name__}. "
                        "Return isolect.Transmission(vectors, indices, loss)."
                    )
                if not isinstance(sent.loss, Tensor) or sent.loss.ndim:
                    raise IsolectError(
                        f"The loss of {type(channel).__name__} must be one number, as a tensor. "
                        "Return a mean, or latents.new_zeros(()) for none."
                    )
                check_transmission(agent.channel, sent)
                agent.latent_shape = tuple(sent.vectors.shape[1:])
                agent.listener = Listener(
                    decoder, sample_shape, agent.latent_shape, outputs.ndim == 2
                )
                agent.decode(sent.vectors)
        except IsolectError:
            raise
        except _MISFITS as error:
            raise IsolectError(
                f"The encoder and decoder do not fit samples of shape {sample_shape}: {error}\n"
                "They must map float32 (n, channels, height, width) or (n, columns) to "
                "(n, M, h, w) or (n, M), and back."
            ) from error
        return agent

    @property
    def history(self) -> "pd.DataFrame":
        """One row for each record of its training: `step`, `loss`, `validation_loss` and so on."""
        import pandas as pd

        first = [name for name in ("step", "loss", "validation_loss") if name in self.records]
        return pd.DataFrame(self.records)[[*first, *sorted(set(self.records) - set(first))]]

    def keep_records(self, trace: Mapping[str, np.ndarray]) -> None:
        self.records = {name: rows for name, rows in trace.items() if rows.ndim == 1}

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers()), torch.empty(0)).device

    @property
    def codebook(self) -> Tensor | None:
        return getattr(self.channel, "codebook", None)

    @property
    def fingerprint(self) -> str:
        """16 hex digits that follow from the weights and codebook, wherever these are held."""
        digest = hashlib.sha256()
        for tensor in filter(torch.is_tensor, self.state_dict().values()):
            digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()[:16]

    @property
    def batch_limit(self) -> int:
        """How many samples go through the networks at once."""
        height, width, _ = grid_shape(self.sample_shape)
        pixels = _PIXELS_AT_ONCE if self.device.type == "cpu" else _PIXELS_TO_FILL_A_GPU
        return 16 * max(1, pixels // 16 // max(height * width, 16))

    def in_plain_torch(self) -> Agent:
        """Use torch's float32 layers: slower, but torch.func and second derivatives work."""
        for module in self.modules():
            if isinstance(module, Adapter):
                module.in_bfloat16 = False
        return self.without_kernels()

    def without_kernels(self) -> Agent:
        """Run on the CPU the code that any other device runs."""
        for module in self.modules():
            if isinstance(module, Adapter | Channel):
                module.use_kernels = False
        return self

    def encode(self, unit: Tensor) -> Tensor:
        """Samples (n, height, width, channels) on a 0..1 scale -> the channel's input."""
        return self.speaker(unit)

    def decode(self, vectors: Tensor) -> Tensor:
        """Vectors (n, h, w, M) -> samples (n, height, width, channels) on a 0..1 scale."""
        return self.listener(vectors)

    def speak(self, samples: Any, seed: int = 0) -> Message:
        """The messages for a batch of samples. `seed` is for any noise in the channel.

        Images may have another size than in training, if the networks give that size back.
        """
        samples = as_samples(samples, self.sample_shape)
        with _SEEDING, evaluating(self), seeded(seed, self.device):
            if not self._takes(samples[:1]):
                raise IsolectError(
                    f"This agent speaks about samples of shape {self.sample_shape}, but got an "
                    f"array of shape {tuple(samples.shape)}. Pass a batch (n, ...) of that shape."
                )
            batches = samples.split(self.batch_limit)
            sent = [self.channel(self.encode(to_unit(b.to(self.device)))) for b in batches]
            return Message.from_transmissions(self.channel, sent, self.fingerprint)

    def _takes(self, sample: Tensor) -> bool:
        if grid_shape(sample.shape[1:]) == grid_shape(self.sample_shape):
            return True
        if sample.ndim == 2 or len(self.sample_shape) == 1:
            return False
        unit = to_unit(sample.to(self.device))
        try:
            return self.decode(self.channel(self.encode(unit)).vectors).shape == unit.shape
        except _MISFITS:
            return False

    def listen(self, message: Message | Tensor | np.ndarray | bytes) -> np.ndarray:
        """What this agent makes of messages: samples on a 0..1 scale, unclamped.

        Bytes must be this agent's own. A stranger's go through a translator first.
        """
        if isinstance(message, bytes | bytearray | memoryview):
            message = Message.from_bytes(bytes(message), self)
        speaker, meant_for = "", ""
        if isinstance(message, Message):
            speaker, meant_for, message = message.fingerprint, message.listener, message.vectors
        if meant_for and meant_for != self.fingerprint:
            raise IsolectError(
                f"This message was translated for another listener ({meant_for}, not "
                f"{self.fingerprint}). Give it to that listener, or fit a translator for this one "
                "with isolect.handshake."
            )
        vectors = as_tensor(message, "Vectors")
        # Only in its own language can another grid be taken for an image of another size.
        resized = vectors.shape[1:] != self.latent_shape and self.fingerprint in (
            speaker,
            meant_for,
        )
        self.check_hears(vectors, any_grid=resized)
        with evaluating(self):
            try:
                batches = vectors.split(self.batch_limit)
                drawn = torch.cat([self.decode(b.to(self.device, torch.float32)) for b in batches])
            except _MISFITS:
                self.check_hears(vectors)
                raise
        shape = drawn.shape[1:][: len(self.sample_shape)] if resized else self.sample_shape
        return drawn.reshape(len(vectors), *shape).cpu().numpy()

    def check_hears(self, vectors: Tensor, any_grid: bool = False) -> None:
        if not vectors.is_floating_point():
            raise IsolectError(
                f"A listener takes vectors, and these are of type {vectors.dtype}, as indices are. "
                "Pass the Message itself, or what the speaker's channel.decode makes of them."
            )
        if not vectors.sum().isfinite() and not vectors.isfinite().all():  # the sum is quicker
            raise IsolectError(
                "The message holds NaN or infinite values. Check the speaker and any translator."
            )
        first = 2 if any_grid and len(self.sample_shape) > 1 else 0
        if vectors.shape[1:][first:] != self.latent_shape[first:]:
            raise IsolectError(
                f"This listener takes messages of shape {self.latent_shape}, not "
                f"{tuple(vectors.shape[1:])}. Translate them first with isolect.handshake."
            )
