"""A published baseline: relative representations (Moschella et al. 2023, arXiv:2209.15430).

Each vector is described by its cosines to the same agent's vectors for the anchors. An ordinary
listener cannot read cosines, so this method alone needs a decoder that was trained for it.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from isolect.agents.agent import Agent
from isolect.agents.samples import as_samples, to_unit
from isolect.channels.continuous import Continuous
from isolect.errors import IsolectError
from isolect.training.optimisers import Optimiser
from isolect.training.settings import settings_at
from isolect.translation.anchors import choose_anchors, describe
from isolect.translation.methods.pilots import Pilots
from isolect.translation.translator import LocalMap

_LANDMARKS = 128  # cells of the anchors, and so cosines per vector
_MOST_SAMPLES, _BATCH, _RATE = 1024, 32, 1e-3


def _cosines(vectors: Tensor) -> LocalMap:
    """The map to an agent's relative representation, given its vectors for the anchors."""
    cells = vectors.flatten(0, 2)
    order = torch.randperm(len(cells), generator=torch.Generator().manual_seed(0))
    landmarks = cells[order[:_LANDMARKS]]
    mean = landmarks.mean(dim=0)
    return LocalMap(True, mean=mean, basis=nn.functional.normalize(landmarks - mean, dim=-1).T)


class _RelativeSpeaker(nn.Module):
    def __init__(self, agent: Agent, anchors: Tensor) -> None:
        super().__init__()
        self.agent, self.anchors = agent, anchors
        self.cosines = _cosines(describe(agent, anchors).vectors)

    def forward(self, unit: Tensor) -> Tensor:
        return self.cosines(self.agent.channel(self.agent.encode(unit)).vectors)


def relative_listener(
    listener: Agent,
    samples: Any,
    anchors: Any = None,
    *,
    seed: int = 0,
    style: str = "mixed",
    steps: int = 150,
) -> Agent:
    """A copy of `listener` whose decoder is retrained to read relative representations.

    `samples` are the listener's own training data. The decoder gets a linear first layer, which
    starts at its least-squares value. The handshake needs the same `anchors`, `seed` and `style`.
    """
    agent = copy.deepcopy(listener).eval()
    speaker = _RelativeSpeaker(agent, choose_anchors(agent, anchors, seed, style)[0])
    random = torch.Generator().manual_seed(seed)
    samples = as_samples(samples, agent.sample_shape).cpu()
    samples = samples[torch.randperm(len(samples), generator=random)[:_MOST_SAMPLES]]
    latents, wanted = agent.speak(samples).to("cpu").vectors, to_unit(samples).to(agent.device)
    cosines = speaker.cosines(latents)

    rows = nn.functional.pad(cosines.flatten(0, 2), (0, 1), value=1)
    moments = (rows.T @ rows).double() + 1e-3 * len(rows) * torch.eye(rows.shape[1])
    solution = torch.linalg.solve(moments, (rows.T @ latents.flatten(0, 2)).double()).float()
    first = nn.utils.skip_init(nn.Linear, cosines.shape[-1], latents.shape[-1])
    first.load_state_dict({"weight": solution[:-1].T, "bias": solution[-1]})
    decoder = nn.Sequential(first.to(agent.device), copy.deepcopy(agent.listener))
    cosines = cosines.to(agent.device)
    settings = settings_at("smoke", optimiser="adam", learning_rate=_RATE)
    optimiser = Optimiser(list(decoder.requires_grad_().parameters()), settings, inner=())
    batches = torch.randint(len(samples), (steps, _BATCH), generator=random).to(agent.device)
    for step, batch in enumerate(batches):
        with torch.enable_grad():
            (decoder(cosines[batch]) - wanted[batch]).square().mean().backward()
        optimiser.step(step)
    shape = tuple(cosines.shape[1:])
    parts = speaker.to(agent.device), Continuous(shape[-1]), decoder
    return Agent(*parts, agent.sample_shape, shape, {"anchor_style": style}).eval()


def fit(pilots: Pilots) -> LocalMap:
    encoder = pilots.listener.speaker
    if not isinstance(encoder, _RelativeSpeaker) or not encoder.anchors.equal(pilots.anchors.cpu()):
        raise IsolectError(
            'method="relative" needs a decoder trained for these very anchors. Make one with '
            "isolect.relative_listener(listener, its_training_samples, anchors), and pass that."
        )
    if pilots.heard.shape[1:3] != pilots.own.shape[1:3]:
        raise IsolectError('method="relative" needs equal latent grids. Use the default method.')
    return _cosines(pilots.heard)
