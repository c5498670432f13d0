"""Ways to watch training. Each is a callback, which gets an agent and its latest record."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from isolect.agents.agent import Agent
from isolect.errors import IsolectError
from isolect.storage import PathLike

Record = dict[str, float]  # a row of `agent.history`, and `agent`, its number
Callback = Callable[[Agent, Record], object]


def losses_in_words(record: Record) -> str:
    names = [name for name in ("loss", "validation_loss") if name in record]
    return ", ".join(f"{name.replace('_', ' ')} {record[name]:.4g}" for name in names)


def log_losses(agent: Agent, record: Record) -> None:
    place = f"agent {record['agent']}, step {record['step']} of {agent.settings['steps']}"
    print(f"{place}: {losses_in_words(record)}", file=sys.stderr, flush=True)


@contextmanager
def tensorboard_logs(folder: PathLike) -> Iterator[Callback]:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise IsolectError("TensorBoard is not installed. Run: pip install tensorboard") from error

    def write(agent: Agent, record: Record) -> None:
        for name in record.keys() - {"agent", "step"}:
            writer.add_scalar(f"{name}/agent{record['agent']}", record[name], record["step"])

    with SummaryWriter(str(folder), flush_secs=5) as writer:
        yield write
