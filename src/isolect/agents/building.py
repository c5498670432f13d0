"""Untrained agents, from a network and a channel that are named in settings."""

from collections.abc import Mapping
from dataclasses import fields
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from isolect.agents.adapters import Adapter
from isolect.agents.agent import Agent
from isolect.agents.networks import network_builder
from isolect.agents.randomness import seeded
from isolect.agents.samples import Shape, grid_shape
from isolect.channels.lookup import build_channel
from isolect.channels.settings import ChannelSettings
from isolect.errors import IsolectError

# By address in memory, the weights and buffers of all agents that were built and still exist.
_in_use: WeakValueDictionary[int, Tensor] = WeakValueDictionary()


def build_agent(sample_shape: Shape, settings: Mapping[str, Any], seed: int = 0) -> Agent:
    """An untrained agent. `settings` holds `network`, `width`, `precision` and the channel's."""
    name = settings.get("network", "paper")
    build = network_builder(name)

    def networks(latent_dim: int) -> tuple[nn.Module, nn.Module]:
        shape = sample_shape if len(sample_shape) == 1 else grid_shape(sample_shape)
        with seeded(seed + 1):
            pair = build(shape, SimpleNamespace(**{**settings, "latent_dim": latent_dim}))
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not all(isinstance(half, nn.Module) for half in pair):
            raise IsolectError(
                f"The builder of the network {name} returned a {type(pair).__name__}. "
                "Return two torch modules: encoder, decoder."
            )
        return pair

    # The channel has a seed of its own, so that a change of channel leaves the networks' weights.
    with seeded(seed):
        known = [field.name for field in fields(ChannelSettings) if field.name in settings]
        channel = build_channel(ChannelSettings(**{key: settings[key] for key in known}))
        encoder, decoder = networks(channel.dim)
        if channel.input_dim != channel.dim:  # as `vae` takes a mean and a variance for each value
            if set(encoder.parameters()) & set(decoder.parameters()):
                raise IsolectError(
                    f"The network {name} ties its encoder to its decoder, but the channel "
                    f"takes {channel.input_dim} values and gives {channel.dim}. Untie them, or use "
                    "another channel."
                )
            encoder = networks(channel.input_dim)[0]
        agent = Agent.from_modules(encoder, decoder, sample_shape, channel)  # sets up lazy layers
    _claim_tensors(agent, name)
    agent.settings, agent.weights_seed = dict(settings), seed
    set_precision(agent, settings["precision"])
    return agent.eval()


def set_precision(agent: Agent, precision: str) -> None:
    agent.settings["precision"] = precision
    for adapter in agent.children():
        if isinstance(adapter, Adapter):
            adapter.use_kernels, adapter.in_bfloat16 = True, precision == "bfloat16"


def _claim_tensors(agent: Agent, network: str) -> None:
    for name, value in agent.state_dict().items():
        if not isinstance(value, Tensor) or value.dtype == torch.bfloat16:
            raise IsolectError(f"{name} could not be saved. Keep all state in float32 tensors.")
    tensors = [
        item for item in (*agent.named_parameters(), *agent.named_buffers()) if item[1].numel()
    ]
    for name, tensor in tensors:
        other = _in_use.get(tensor.data_ptr())
        if other is not None and other.data_ptr() == tensor.data_ptr():
            raise IsolectError(
                f"Two agents would share {name}, and so would not be strangers. The builders of "
                f"the network {network} and of the channel must make fresh modules at every call, "
                "or return copy.deepcopy of existing ones."
            )
    _in_use.update({tensor.data_ptr(): tensor for _, tensor in tensors})
