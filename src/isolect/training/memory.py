"""How many agents fit in one stack, and what to tell a user when they did not."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from isolect.agents.agent import Agent
from isolect.agents.network import Network
from isolect.agents.samples import grid_shape
from isolect.errors import IsolectError
from isolect.training.settings import TrainingSettings

# Of the paper's 8 GB card. The rest is for the driver, cuDNN's workspace and the allocator's gaps.
BUDGET_BYTES = 5 << 30
_SEARCH_BYTES = 64 << 20  # the distances that a code search holds at once


def bytes_per_agent(agent: Agent, settings: TrainingSettings) -> int:
    """An upper estimate of the tensors that one more agent adds to an uncompiled step."""
    height, width, colours = grid_shape(agent.sample_shape)
    activations, networks = 0, [part for part in agent.modules() if isinstance(part, Network)]
    pixels = height * width * colours
    for layer in (layer for network in networks for layer in network.layers):
        height, width = layer.output_side(height), layer.output_side(width)
        activations += height * width * layer.outputs
    vectors = settings.batch_size * math.prod(agent.latent_shape[:2])
    value_bytes = 2 if networks[0].in_bfloat16 else 4
    return (
        2 * value_bytes * settings.batch_size * activations  # with their gradients
        + 6 * 4 * (settings.batch_size * pixels + vectors * agent.channel.input_dim)
        + _SEARCH_BYTES
        + 8 * sum(tensor.nbytes for tensor in agent.state_dict().values())  # Adam's, and copies
        + 2 * 8 * settings.steps * settings.batch_size  # the schedule
    )


def agents_that_fit(agent: Agent, settings: TrainingSettings, sample_bytes: int) -> int:
    """It does not ask the card at hand, so that equal settings give equal stacks everywhere."""
    return max(1, (BUDGET_BYTES - sample_bytes) // bytes_per_agent(agent, settings))


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also where the compiler has wrapped the error in its own."""
    return error is not None and (
        isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error.__context__)
    )


@contextmanager
def naming_the_cure(settings: TrainingSettings, at_once: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        if at_once > 1:
            cure = f"with {at_once} agents in one stack. Set agents_at_once to {at_once // 2}"
        else:
            cure = (
                "though agents_at_once is down to 1. Lower batch_size (now "
                f"{settings.batch_size}) or width (now {settings.width}), use fewer samples"
            )
        raise IsolectError(
            f"The GPU ran out of memory, {cure}, or end other programs that use it."
        ) from error
