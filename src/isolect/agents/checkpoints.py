"""Agents on disk: safetensors, with their settings as metadata."""

import re
from pathlib import Path

import torch

from isolect.agents.agent import Agent
from isolect.agents.building import build_agent
from isolect.agents.index import member_files
from isolect.agents.networks import allow_network
from isolect.errors import IsolectError
from isolect.storage import PathLike, read_arrays, write_arrays

_HISTORY = "history/"


def save_agent(agent: Agent, path: PathLike) -> None:
    if not agent.settings:
        raise IsolectError(
            "An agent made by Agent.from_modules cannot be rebuilt from a file. Save the modules "
            "yourself and wrap them again, or train them through isolect.register_network."
        )
    arrays = {name: value.cpu().numpy() for name, value in agent.state_dict().items()}
    arrays |= {_HISTORY + name: rows for name, rows in agent.records.items()}
    description = {"sample_shape": agent.sample_shape, "settings": agent.settings}
    write_arrays(path, "agent", arrays, description | {"weights_seed": agent.weights_seed})


def load_agent(path: PathLike, network: str | None = None) -> Agent:
    """The agent in one checkpoint, on the CPU and ready to speak and listen.

    A file never has code imported. If it names a network of your own, register that first, or
    name its builder here as `network="module:function"`.
    """
    if not Path(path).is_file():
        raise IsolectError(
            f"There is no checkpoint at {path}. Give an agent's .safetensors file, "
            "or load a whole folder with isolect.load_population."
        )
    arrays, description = read_arrays(path, "agent")
    settings = description["settings"]
    if network and settings.get("network", "paper") != "paper":
        allow_network(network)
        settings["network"] = network
    # With its first seed, a builder also makes again whatever it drew and left out of its state.
    seed = description.get("weights_seed", 0)
    agent = build_agent(tuple(description["sample_shape"]), settings, seed)
    for name in [name for name in arrays if name.startswith(_HISTORY)]:
        agent.records[name.removeprefix(_HISTORY)] = arrays.pop(name)
    state = {name: torch.from_numpy(array) for name, array in arrays.items()}
    if "weights_seed" not in description:
        state = _from_format_1(state, is_table=len(agent.sample_shape) == 1)
    try:
        agent.load_state_dict(state)
    except RuntimeError as error:
        raise IsolectError(
            f"The weights in {path} do not fit what the builders of its network and channel now "
            f"return. Use their code as it was in training, or train again.\n{error}"
        ) from error
    return agent


def _from_format_1(state: dict[str, torch.Tensor], is_table: bool) -> dict[str, torch.Tensor]:
    """Its layers lay one level higher, and a table's were 1 x 1 convolutions."""
    moved = {}
    for name, tensor in state.items():
        new = re.sub(r"^(speaker|listener)\.", r"\1.network.", name)
        moved[new] = tensor.flatten(1) if is_table and new != name and tensor.ndim == 4 else tensor
    return moved


def load_population(path: PathLike, network: str | None = None) -> list[Agent]:
    """All agents of one training job, from its folder or its population.json."""
    agents = [load_agent(file, network) for file in member_files(path, "agent")]
    if not agents[0].records:  # format 1 kept them in the traces alone
        for agent, file in zip(agents, member_files(path, "trace"), strict=True):
            agent.keep_records(read_arrays(file, "trace")[0])
    return agents
