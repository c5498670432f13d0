"""`isolect.handshake`: let a listener understand a speaker that was trained elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from isolect.agents.agent import Agent, evaluating
from isolect.agents.devices import Device, placed
from isolect.agents.samples import Shape, as_samples, grid_shape, to_unit
from isolect.errors import IsolectError
from isolect.translation.anchors import resolve_anchors, usual_count
from isolect.translation.methods.pilots import Pilots
from isolect.translation.methods.procrustes import fit_procrustes
from isolect.translation.methods.refine import fit_refined
from isolect.translation.methods.relative import fit_relative
from isolect.translation.methods.ridge import fit_ridge
from isolect.translation.translator import Translator

METHODS = ("refined", "ridge", "procrustes", "relative")
REACHES = (1, 3, 5)

Party = Agent | tuple[nn.Module, nn.Module]


def handshake(
    speaker: Party,
    listener: Party,
    anchors: Any = None,
    method: str = "refined",
    *,
    reach: int = 3,
    seed: int = 0,
    style: str | None = None,
    value_bits: int = 8,
    flip_rate: float = 0.0,
    sample_shape: Shape | None = None,
    device: Device = None,
) -> Translator:
    """Fit a translator, so that `listener.listen(translate(speaker.speak(x)))` resembles x.

    Both sides make the same anchors from the public `seed`. The speaker sends its messages for
    them, and nothing else crosses. Neither agent changes.

    anchors: how many to make (128; 2,048 if a message is a single vector), or an array of real
        samples that both sides hold. Never pass samples on which you will measure.
    method: "refined" (ridge, then descent through the frozen listener), "ridge", or the published
        baselines "procrustes" and "relative". The last needs a `relative_listener`.
    reach: the side of the neighbourhood of vectors that "refined" and "ridge" look at.
    style: of synthetic images: "scenes", "chalk", "ink" or "mixed". By default the speaker picks
        the public samples that it reconstructs best, and names them in its first few bits.
    value_bits: the precision at which the anchors' continuous values cross. Codes cross as indices.
    flip_rate: the chance that each bit of an anchor's message flips on its way.
    sample_shape: needed only if both parties are your own `(encoder, decoder)`.
    device: where copies of the agents do the work. By default it is done where the listener is.
    """
    if method not in METHODS:
        raise IsolectError(f"Unknown method {method!r}. Use one of {', '.join(METHODS)}.")
    if reach not in REACHES:
        raise IsolectError(f"reach={reach!r}: use one of {', '.join(map(str, REACHES))}.")
    if sample_shape is None and np.ndim(anchors):
        sample_shape = tuple(as_samples(anchors).shape[1:])
    with torch.inference_mode(False):  # or no gradient could pass through a copy
        speaker, listener = (placed(a, device) for a in _as_agents(speaker, listener, sample_shape))
    # A relative listener was trained before it met any speaker, so no speaker chooses its anchors.
    style = style or ("mixed" if method == "relative" else None)
    anchors = usual_count(speaker, listener) if anchors is None else anchors

    in_float32 = torch.autocast(listener.device.type, enabled=False)
    with torch.inference_mode(False), in_float32, evaluating(listener):
        samples, naming_bits = resolve_anchors(anchors, speaker, seed, style)
        message = speaker.speak(samples).to("cpu")
        message = message.rounded(value_bits)
        bits = naming_bits + 8 * len(message.codebook.to_bytes() + message.to_bytes())
        heard = message.flipped(flip_rate, torch.Generator().manual_seed(seed)).vectors
        taught = to_unit(samples), heard, listener.speak(samples).to("cpu").vectors
        pilots = Pilots(listener, *(values.to(listener.device) for values in taught))
        if method == "relative":
            translator = fit_relative(pilots)
        elif method == "procrustes":
            translator = fit_procrustes(pilots)
        else:
            translator = (fit_ridge if method == "ridge" else fit_refined)(pilots, reach)
    return replace(translator, bits=bits, anchors=len(samples))


def _as_agents(speaker: Party, listener: Party, shape: Shape | None) -> tuple[Agent, Agent]:
    shape = next((a.sample_shape for a in (speaker, listener) if isinstance(a, Agent)), shape)

    def as_agent(party: Party) -> Agent:
        if isinstance(party, Agent):
            return party
        if not isinstance(party, tuple | list) or len(party) != 2:
            raise IsolectError(
                f"A handshake is between agents, not {type(party).__name__}. Pass an Agent, or "
                "your own modules as (encoder, decoder)."
            )
        if shape is None:
            raise IsolectError(
                "Your own modules do not tell what samples they take. "
                "Pass sample_shape=(height, width, channels), or (columns,) for a table."
            )
        return Agent.from_modules(party[0], party[1], shape)

    first, second = as_agent(speaker), as_agent(listener)
    if grid_shape(first.sample_shape) != grid_shape(second.sample_shape):
        raise IsolectError(
            f"The speaker's samples have shape {first.sample_shape} and the listener's "
            f"{second.sample_shape}, so they cannot look at the same anchors. "
            "Train both on samples of one shape."
        )
    return first, second
