"""Cross-validation: every speaker with every listener, beside two controls (Algorithm 1)."""

import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from isolect.agents.agent import Agent, evaluating
from isolect.agents.checkpoints import load_population
from isolect.agents.devices import Device, chosen_device, placed
from isolect.agents.message import Message
from isolect.agents.samples import as_samples, to_unit
from isolect.data.experiment import load_experiment
from isolect.errors import IsolectError
from isolect.evaluation.metrics import blind_loss, with_controls
from isolect.tables import write_table

Handshake = Callable[[Agent, Agent], Callable[[Message], Message]]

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


def _squared_errors(listener: Agent, vectors: Tensor, samples: Tensor, mean: Tensor) -> Tensor:
    """The sums of (y - x)² and (y - mean)² for the listener's pictures y of samples x."""
    listener.check_hears(vectors)
    sums, limit = torch.zeros(2, dtype=torch.float64), listener.batch_limit
    vectors, samples, mean = (t.to(listener.device) for t in (vectors, samples, mean))
    with evaluating(listener):
        for batch, wanted in zip(vectors.split(limit), samples.split(limit), strict=True):
            drawn = listener.decode(batch)
            errors = [(drawn - target).square().flatten(1).sum(1) for target in (wanted, mean)]
            sums += torch.stack(errors).cpu().double().sum(1)
    return sums


def cross_validate(
    agents: Sequence[Agent | tuple[nn.Module, nn.Module]],
    images: Any,
    handshake: bool | Handshake | None = None,
    mask: str | None = None,
    progress: bool = True,
    device: Device = None,
) -> pd.DataFrame:
    """Score every ordered pair of agents, speaker = listener included, on held-out samples.

    An agent may be your own `(encoder, decoder)`, as in `Agent.from_modules`. Losses are plain MSE
    on the 0..1 scale: `loss`; `shuffled_loss`, when the listener gets another sample's message
    (the mean over all others); and `blind_loss`, for always guessing the mean of the samples.

    `handshake=True` puts `isolect.handshake` between strangers; so does any function like it.
    `mask` sends only the "discrete" or the "continuous" half of hybrid agents' messages.
    The work is done where the agents are or, given a `device`, by copies of them there.
    """
    samples = as_samples(images)
    if not len(agents):
        raise IsolectError("There are no agents to score. Pass a list of one or more.")
    if len(samples) < 2:
        raise IsolectError("The shuffled control needs 2 samples or more. Pass more samples.")
    shape = tuple(samples.shape[1:])
    members = [a if isinstance(a, Agent) else Agent.from_modules(a[0], a[1], shape) for a in agents]
    members = [placed(member, device) for member in members]
    # By name, so that a change to the handshake does not change the key of plain cross-validation.
    fit = pkgutil.resolve_name("isolect:handshake") if handshake is True else handshake

    largest = max(torch.Size(member.latent_shape).numel() for member in members)
    pieces = samples.split(max(1, _VALUES_AT_ONCE // largest))
    total = torch.stack([to_unit(piece).double().sum(0) for piece in pieces]).sum(0)
    mean, blind = (total / len(samples)).float(), blind_loss(samples.detach().cpu())
    rows: list[dict[str, float]] = []
    for j, speaker in enumerate(tqdm(members, "pairs", delay=2, disable=not progress)):
        translators = {k: fit(speaker, other) for k, other in enumerate(members) if fit and k != j}
        sums = torch.zeros(len(members), 2, dtype=torch.float64)
        codes: set[int] = set()
        for piece in pieces:
            message, wanted = speaker.speak(piece), to_unit(piece).to(speaker.device)
            if message.indices is not None and speaker.codebook is not None:
                codes.update(pd.unique(message.indices.flatten().cpu().numpy()))
            if mask:
                message = _masked(message, speaker, mask)
            for k, listener in enumerate(members):
                heard = translators[k](message) if k in translators else message
                sums[k] += _squared_errors(listener, heard.vectors, wanted, mean)
        used = {"codes_used": len(codes)} if codes else {}
        for k, (loss, spread) in enumerate((sums / samples.numel()).tolist()):
            losses = with_controls(loss, spread, blind, len(samples))
            rows.append({"speaker": j, "listener": k, **losses, **used})
    return pd.DataFrame(rows)


def cross_validate_population(
    output: Path, population: Path, dataset: Path, partition: Path
) -> None:
    """The workflow's step. A hybrid is scored whole, and by each half (Fig. 16)."""
    agents = [agent.to(chosen_device()) for agent in load_population(population)]
    samples, split = load_experiment(dataset, partition)
    halves = [half for half in ("discrete", "continuous") if agents[0].channel.part(half)]
    tables = [
        cross_validate(agents, samples[split.validation], mask=mask).assign(part=mask or "both")
        for mask in [None, *halves]
    ]
    table = pd.concat(tables).assign(overlap_reached=split.overlap_reached)
    # Claims read `codes_used` as a part of `codebook_size`, which a user's channel may ignore.
    if set(agents[0].channel.vector_rate.alphabet) != {agents[0].settings["codebook_size"]}:
        table = table.drop(columns="codes_used", errors="ignore")
    write_table(table, output)
