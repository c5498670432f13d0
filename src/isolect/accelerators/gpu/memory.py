"""How many agents fit in one stack."""

import math

from isolect.accelerators.fusing import Chain, split
from isolect.agents.agent import Agent
from isolect.agents.samples import grid_shape
from isolect.training.settings import TrainingSettings
from isolect.training.trainer import adapters

# Of the paper's 8 GB card. The rest is for the driver, cuDNN's workspace and the allocator's gaps.
BUDGET_BYTES = 5 << 30
_SEARCH_BYTES = 64 << 20  # the distances that a code search holds at once


def bytes_per_agent(agent: Agent, settings: TrainingSettings) -> int:
    """An upper estimate of the tensors that one more agent adds to an uncompiled step."""
    height, width, colours = grid_shape(agent.sample_shape)
    pixels, activations = height * width * colours, 0
    networks = adapters([agent])
    chains = [part for n in networks for part in split(n.network) if isinstance(part, Chain)]
    for layer in (layer for chain in chains for layer in chain.layers):
        height, width = (max(1, layer.output_side(side)) for side in (height, width))
        activations += height * width * layer.outputs
    vectors = settings.batch_size * math.prod(agent.latent_shape[:2])
    value_bytes = 2 if networks[0].in_bfloat16 else 4
    return (
        2 * value_bytes * settings.batch_size * activations  # with their gradients
        + 6 * 4 * (settings.batch_size * pixels + vectors * agent.channel.input_dim)
        + _SEARCH_BYTES
        + 9 * sum(tensor.nbytes for tensor in agent.state_dict().values())  # Adam's, and copies
        + 2 * 8 * settings.steps * settings.batch_size  # the schedule
    )


def agents_that_fit(agent: Agent, settings: TrainingSettings, sample_bytes: int) -> int:
    """It does not ask the card at hand, so that equal settings give equal stacks everywhere."""
    return max(1, (BUDGET_BYTES - sample_bytes) // bytes_per_agent(agent, settings))
