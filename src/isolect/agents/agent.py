"""An agent: a speaker, a channel and a listener."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from isolect.agents.adapters import DecoderAdapter, EncoderAdapter
from isolect.agents.message import Message
from isolect.agents.network import Network
from isolect.agents.samples import Shape, as_samples, grid_shape, to_unit
from isolect.channels.base import Channel
from isolect.channels.continuous import Continuous
from isolect.errors import IsolectError

_PIXELS_AT_ONCE = 1 << 16  # keeps activations in cache, and memory bounded
_PIXELS_TO_FILL_A_GPU = 1 << 20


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

    @classmethod
    def from_modules(
        cls,
        encoder: nn.Module,
        decoder: nn.Module,
        sample_shape: Shape,
        channel: Channel | None = None,
    ) -> "Agent":
        """Wrap your own trained modules, which are used in place and never changed.

        The encoder takes floats on a 0..1 scale, as (n, channels, height, width) or (n, columns),
        and returns (n, M, h, w) or (n, M). The decoder maps those back.
        """
        sample_shape = tuple(sample_shape)
        speaker = EncoderAdapter(encoder, sample_shape)
        agent = cls(speaker, channel or Continuous(0), decoder, sample_shape, ())
        try:
            with evaluating(agent):
                blank = torch.zeros(2, *grid_shape(sample_shape), device=agent.device)
                vectors = agent.channel(speaker(blank)).vectors
                agent.listener = DecoderAdapter(decoder, sample_shape, speaker.is_flat(blank))
                agent.decode(vectors)
        except RuntimeError as error:
            raise IsolectError(
                f"The encoder and decoder do not fit samples of shape {sample_shape}: {error}\n"
                "They must map float32 (n, channels, height, width) or (n, columns) there and back."
            ) from error
        agent.channel = channel or Continuous(vectors.shape[-1])
        agent.latent_shape = tuple(vectors.shape[1:])
        return agent

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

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

    def in_plain_torch(self) -> "Agent":
        """Use torch's float32 layers: slower, but torch.func and second derivatives work."""
        for module in self.modules():
            if isinstance(module, Network):
                module.in_bfloat16 = False
        return self.without_kernels()

    def without_kernels(self) -> "Agent":
        """Run on the CPU the code that any other device runs."""
        for module in self.modules():
            if isinstance(module, Network | Channel):
                module.use_kernels = False
        return self

    def encode(self, unit: Tensor) -> Tensor:
        """Samples (n, height, width, channels) on a 0..1 scale -> the channel's input."""
        return self.speaker(unit)

    def decode(self, vectors: Tensor) -> Tensor:
        """Vectors (n, h, w, M) -> samples (n, height, width, channels) on a 0..1 scale."""
        return self.listener(vectors)

    def speak(self, samples: Any) -> Message:
        """The messages for a batch of samples, shaped as in training."""
        samples = as_samples(samples)
        if grid_shape(samples.shape[1:]) != grid_shape(self.sample_shape):
            raise IsolectError(
                f"This agent speaks about samples of shape {self.sample_shape}, but got an array "
                f"of shape {tuple(samples.shape)}. Pass a batch (n, ...) of that sample shape."
            )
        with evaluating(self):
            batches = samples.split(self.batch_limit)
            sent = [self.channel(self.encode(to_unit(b.to(self.device)))) for b in batches]
        indices = [part.indices for part in sent if part.indices is not None]
        vectors = torch.cat([part.vectors for part in sent])
        return Message(vectors, torch.cat(indices) if indices else None, self.codebook)

    def listen(self, message: Message | Tensor) -> np.ndarray:
        """What this agent makes of messages: samples on a 0..1 scale, unclamped."""
        vectors = message.vectors if isinstance(message, Message) else torch.as_tensor(message)
        self.check_hears(vectors)
        with evaluating(self):
            batches = vectors.split(self.batch_limit)
            pictures = [self.decode(batch.to(self.device, torch.float32)) for batch in batches]
        return torch.cat(pictures).reshape(len(vectors), *self.sample_shape).cpu().numpy()

    def check_hears(self, vectors: Tensor) -> None:
        if vectors.shape[1:] != self.latent_shape:
            raise IsolectError(
                f"This listener takes messages of shape {self.latent_shape}, not "
                f"{tuple(vectors.shape[1:])}. Translate them first with isolect.handshake."
            )
