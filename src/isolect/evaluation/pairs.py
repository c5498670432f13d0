"""Cross-validation: every speaker with every listener, beside two controls (Algorithm 1)."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from isolect.agents.agent import Agent, evaluating
from isolect.agents.devices import Device, placed
from isolect.agents.message import Message
from isolect.agents.samples import as_samples, to_unit
from isolect.errors import IsolectError

if TYPE_CHECKING:
    import pandas as pd

Translate = Callable[[Message], Message]
Handshake = Callable[[Agent, Agent], Translate]

_VALUES_AT_ONCE = 1 << 24  # in one speaker's messages


def _masked(message: Message, speaker: Agent, keep: str) -> Message:
    part = speaker.channel.part(keep)
    if part is None:
        raise IsolectError(
            f'mask={keep!r} cannot be applied. Use "discrete" or "continuous", with hybrid agents.'
        )
    vectors = torch.zeros_like(message.vectors)
    vectors[..., part] = message.vectors[..., part]
    return Message(vectors)


def _sums(listener: Agent, vectors: Tensor, deviations: Tensor, mean: Tensor) -> Tensor:
    """The sums of (y - x)², (y - mean)² and (y - mean)(x - mean) for pictures y of samples x."""
    listener.check_hears(vectors)
    sums = torch.zeros(3, dtype=torch.float64)
    limit = listener.batch_limit
    vectors, deviations, mean = (t.to(listener.device) for t in (vectors, deviations, mean))
    with evaluating(listener):
        for batch, wanted in zip(vectors.split(limit), deviations.split(limit), strict=True):
            drawn = listener.decode(batch) - mean
            terms = (drawn - wanted).square(), drawn.square(), drawn * wanted
            sums += torch.stack([term.flatten(1).sum(1) for term in terms]).cpu().double().sum(1)
    return sums


def score_pairs(
    agents: Sequence[Agent],
    samples: Tensor,
    handshake: Handshake | None = None,
    mask: str | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """The rows of `cross_validate`."""
    count, values = len(samples), samples.numel()
    if count < 2:
        raise IsolectError("The shuffled control needs 2 samples or more. Pass more samples.")
    largest = max(torch.Size(agent.latent_shape).numel() for agent in agents)
    pieces = samples.split(max(1, _VALUES_AT_ONCE // largest))
    mean = (
        torch.stack([to_unit(piece).double().sum(0) for piece in pieces]).sum(0) / count
    ).float()
    blind = sum(float((to_unit(piece) - mean).double().square().sum()) for piece in pieces) / values
    rows = []
    for j, speaker in enumerate(
        tqdm(agents, "pairs", unit="speaker", delay=2, disable=not progress)
    ):
        translators = {
            k: handshake(speaker, agent) for k, agent in enumerate(agents) if handshake and k != j
        }
        sums = torch.zeros(len(agents), 3, dtype=torch.float64)
        codes: set[int] = set()
        for piece in pieces:
            message, deviations = speaker.speak(piece), (to_unit(piece) - mean).to(speaker.device)
            if message.indices is not None:
                codes.update(message.indices.flatten().bincount().nonzero().flatten().tolist())
            if mask:
                message = _masked(message, speaker, mask)
            for k, listener in enumerate(agents):
                heard = translators[k](message) if k in translators else message
                sums[k] += _sums(listener, heard.vectors, deviations, mean)
        for k, (loss, spread, agreement) in enumerate((sums / values).tolist()):
            # The mean of (y_a - x_b)² over all a != b, in closed form: deviations sum to zero.
            shuffled = spread + blind + 2 * agreement / (count - 1)
            row = {"speaker": j, "listener": k, "loss": loss, "shuffled_loss": shuffled}
            rows.append(row | {"blind_loss": blind} | ({"codes_used": len(codes)} if codes else {}))
    return rows


def cross_validate(
    agents: Sequence[Agent | tuple[nn.Module, nn.Module]],
    images: Any,
    handshake: bool | Handshake | None = None,
    mask: str | None = None,
    progress: bool = True,
    device: Device = None,
) -> "pd.DataFrame":
    """Score every ordered pair of agents, speaker = listener included, on held-out samples.

    An agent may be your own `(encoder, decoder)`, as in `Agent.from_modules`. Losses are plain MSE
    on the 0..1 scale: `loss`; `shuffled_loss`, when the listener gets another sample's message
    (the mean over all others); and `blind_loss`, for always guessing the mean of the samples.

    `handshake=True` puts `isolect.handshake` between strangers; so does any function like it.
    `mask` sends only the "discrete" or the "continuous" half of hybrid agents' messages.
    The work is done where the agents are or, given a `device`, by copies of them there.
    """
    import pandas as pd

    samples = as_samples(images)
    if not len(agents):
        raise IsolectError("There are no agents to score. Pass a list of one or more.")
    shape = tuple(samples.shape[1:])
    members = [a if isinstance(a, Agent) else Agent.from_modules(a[0], a[1], shape) for a in agents]
    members = [placed(member, device) for member in members]
    # By name, so that a change to the handshake does not change the key of plain cross-validation.
    fit = pkgutil.resolve_name("isolect:handshake") if handshake is True else handshake or None
    return pd.DataFrame(score_pairs(members, samples, fit, mask, progress))
