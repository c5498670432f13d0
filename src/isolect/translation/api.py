"""The handshake: a speaker introduces itself in bytes, and a listener learns to understand it."""

import math
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import nn

from isolect.agents.agent import Agent, evaluating
from isolect.agents.devices import Device, placed
from isolect.agents.samples import Shape, as_samples, grid_shape
from isolect.channels.codebook import Codebook
from isolect.errors import IsolectError
from isolect.translation.anchors import choose_anchors, describe, usual_count
from isolect.translation.methods.pilots import Pilots
from isolect.translation.methods.registry import METHODS
from isolect.translation.packet import Packet, write_packet
from isolect.translation.translator import Translator

REACHES = (1, 3, 5)

Party = Agent | tuple[nn.Module, nn.Module]


def introduce(
    speaker: Party,
    anchors: Any = None,
    seed: int = 0,
    budget_bits: int | None = None,
    *,
    style: str | None = None,
    value_bits: int = 8,
    sample_shape: Shape | None = None,
    device: Device = None,
    progress: bool = True,
) -> bytes:
    """The packet from which any listener can learn to understand `speaker`. It holds no weights.

    anchors: how many public samples to describe (128; 2,048 if a message is a single vector), or
        an array of real samples that both parties hold. Never those on which you will measure.
    seed: the public seed from which both parties draw the anchors.
    budget_bits: the most that the packet may take. It then describes fewer anchors, coarsely.
    style: of public images: "scenes", "chalk", "ink" or "mixed". By default the speaker picks
        those that it reconstructs best, and the packet names them.
    value_bits: the precision at which the anchors' continuous values cross. Codes cross as indices.
    sample_shape: needed only for your own `(encoder, decoder)`.
    device: where a copy of the agent does the work. By default it is done where the agent is.
    """
    if budget_bits is not None and not (isinstance(budget_bits, Integral) and budget_bits > 0):
        raise IsolectError(f"budget_bits={budget_bits!r}: use a whole number of bits, or None.")
    with _working(_as_agent(speaker, sample_shape, anchors), device) as agent:
        samples, recipe = choose_anchors(agent, anchors, seed, style)
        message = describe(agent, samples, progress).rounded(value_bits)
        return write_packet(agent.sample_shape, recipe, samples, message, budget_bits)


def handshake(
    speaker: bytes | Party,
    listener: Party,
    anchors: Any = None,
    method: str = "refined",
    *,
    noise_std: float = 0.0,
    effort: float = 1.0,
    reach: int = 3,
    seed: int = 0,
    budget_bits: int | None = None,
    style: str | None = None,
    value_bits: int = 8,
    flip_rate: float = 0.0,
    sample_shape: Shape | None = None,
    device: Device = None,
    progress: bool = True,
) -> Translator:
    """Fit a translator, so that `listener.listen(translate(speaker.speak(x)))` resembles x.

    Neither agent changes.

    speaker: its packet from `introduce`; or the speaker itself, which then makes that packet
        from `anchors`, `seed`, `budget_bits`, `style` and `value_bits`.
    anchors: beside a packet, only the real samples that it is about, if it is.
    method: "refined" (ridge, then descent through the frozen listener), "ridge", or the published
        baselines "procrustes", "conv1", "conv2" and "relative" (needs a `relative_listener`).
    noise_std: of the Gaussian noise that each value of later messages will suffer.
    effort: multiplies the number of steps of descent.
    reach: the side of the neighbourhood in the linear map of "refined" and "ridge".
    flip_rate: simulates a line on which each bit of the anchors' messages flips with this chance.
    """
    if method not in METHODS:
        raise IsolectError(f"Unknown method {method!r}. Use one of {', '.join(METHODS)}.")
    if reach not in REACHES:
        raise IsolectError(f"reach={reach!r}: use one of {', '.join(map(str, REACHES))}.")
    for name, value in [("noise_std", noise_std), ("effort", effort)]:
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise IsolectError(f"{name}={value!r}: use a number, 0 or more.")
    shared = anchors if np.ndim(anchors) else None
    if isinstance(speaker, bytes | bytearray | memoryview):
        if (anchors is not shared) or (seed, budget_bits, style, value_bits) != (0, None, None, 8):
            raise IsolectError(
                "The packet already fixes the number of anchors, seed, budget_bits, style and "
                "value_bits. The speaker passes them to isolect.introduce."
            )
        data = bytes(speaker)
    else:
        agents = [party for party in (speaker, listener) if isinstance(party, Agent)]
        shape = agents[0].sample_shape if agents else sample_shape
        speaker, listener = (_as_agent(party, shape, anchors) for party in (speaker, listener))
        _check_shapes(speaker.sample_shape, listener)
        anchors = usual_count(speaker, listener) if anchors is None else anchors
        # A listener that was retrained for certain anchors leaves the speaker no choice.
        style = style or listener.settings.get("anchor_style")
        options: dict[str, Any] = {"style": style, "value_bits": value_bits, "device": device}
        data = introduce(speaker, anchors, seed, budget_bits, progress=progress, **options)

    packet = Packet.from_bytes(data)
    with _working(_as_agent(listener, sample_shape or packet.sample_shape, None), device) as agent:
        _check_shapes(packet.sample_shape, agent)
        samples, message = packet.anchors(shared), packet.message
        flips = torch.Generator().manual_seed(packet.recipe.seed if packet.recipe else seed)
        if (
            isinstance(speaker, Agent)
            and message.indices is not None
            and not packet.codebook.tables
        ):
            # To simulate flips takes the channel's own code, which no packet holds.
            message = replace(message, codebook=Codebook.of_channel(speaker.channel))
        heard = message.flipped(flip_rate, flips).vectors
        own = describe(agent, samples, progress, seed=200).vectors  # not the speaker's noise
        samples, heard, own = (values.to(agent.device) for values in (samples, heard, own))
        quantised = bool(packet.codebook.rate.alphabet)
        pilots = Pilots(
            agent, samples, heard, own, quantised, reach, float(noise_std), float(effort), progress
        )
        return Translator(
            pkgutil.resolve_name(METHODS[method])(pilots),
            method=method,
            speaker_shape=heard.shape[1:],
            listener_shape=own.shape[1:],
            bits=8 * len(data),
            anchors=len(samples),
            reach=reach,
            speaker=message.fingerprint,
            listener=agent.fingerprint,
            codebook=packet.codebook,
        )


@contextmanager
def _working(agent: Agent, device: Device) -> Iterator[Agent]:
    """The agent on `device`, frozen and in float32, whatever mode the caller is in."""
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        agent = placed(agent, device)
        learning = [
            weight.requires_grad_(False) for weight in agent.parameters() if weight.requires_grad
        ]
        try:
            with torch.autocast(agent.device.type, enabled=False), evaluating(agent):
                yield agent
        finally:
            for weight in learning:
                weight.requires_grad_()


def _as_agent(party: Party, shape: Shape | None, anchors: Any) -> Agent:
    if isinstance(party, Agent):
        return party
    if not isinstance(party, tuple | list) or len(party) != 2:
        raise IsolectError(
            f"A handshake is between agents, not {type(party).__name__}. Pass an Agent, your own "
            "modules as (encoder, decoder) or, for the speaker, the bytes of its packet."
        )
    if shape is None and not np.ndim(anchors):
        raise IsolectError(
            "Your own modules do not tell what samples they take. "
            "Pass sample_shape=(height, width, channels), or (columns,) for a table."
        )
    with torch.inference_mode(False):
        return Agent.from_modules(*party, shape or tuple(as_samples(anchors).shape[1:]))


def _check_shapes(speakers: Shape, listener: Agent) -> None:
    if grid_shape(speakers) != grid_shape(listener.sample_shape):
        raise IsolectError(
            f"The speaker's samples have shape {speakers} and the listener's "
            f"{listener.sample_shape}, so they cannot look at the same anchors. "
            "Train both on samples of one shape."
        )
