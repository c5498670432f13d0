"""Agents on disk: safetensors, with their settings as metadata."""

from pathlib import Path

import torch

from isolect.agents.agent import Agent
from isolect.agents.building import build_agent
from isolect.agents.index import member_files
from isolect.errors import IsolectError
from isolect.storage import PathLike, read_arrays, write_arrays


def save_agent(agent: Agent, path: PathLike) -> None:
    if not agent.settings:
        raise IsolectError(
            "An agent made from your own modules cannot be rebuilt from a file. "
            "Save the modules yourself, and wrap them again with Agent.from_modules."
        )
    description = {"sample_shape": agent.sample_shape, "settings": agent.settings}
    arrays = {name: value.cpu().numpy() for name, value in agent.state_dict().items()}
    write_arrays(path, "agent", arrays, description)


def load_agent(path: PathLike) -> Agent:
    """The agent in one checkpoint, on the CPU and ready to speak and listen."""
    if not Path(path).is_file():
        raise IsolectError(
            f"There is no checkpoint at {path}. Give an agent's .safetensors file, "
            "or load a whole folder with isolect.load_population."
        )
    arrays, description = read_arrays(path, "agent")
    agent = build_agent(tuple(description["sample_shape"]), description["settings"])
    agent.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return agent


def load_population(path: PathLike) -> list[Agent]:
    """All agents of one training job, from its folder or its population.json."""
    return [load_agent(file) for file in member_files(path, "agent")]
