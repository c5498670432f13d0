"""Where agents run."""

import copy

import torch

from isolect.agents.agent import Agent
from isolect.errors import IsolectError

Device = str | torch.device | None


def usual_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def chosen_device(wanted: Device = None) -> torch.device:
    """That device, with its index. None asks for a GPU if there is one."""
    wanted = wanted or usual_device()
    try:
        return torch.empty(0, device=wanted).device
    except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
        raise IsolectError(
            f"device={wanted!r} cannot be used: {str(error).splitlines()[0]}\n"
            'Pass "cpu", or a GPU that this machine has, such as "cuda:0".'
        ) from error


def placed(agent: Agent, device: Device) -> Agent:
    """The agent itself if no device is named or it is there already, and otherwise a copy there."""
    if device is None or agent.device == (target := chosen_device(device)):
        return agent
    return copy.deepcopy(agent).to(target)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also where the compiler has wrapped the error in its own."""
    return error is not None and (
        isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error.__context__)
    )
