"""Everything that shapes one agent's training. Imports no torch, so plans can check it."""

import math
from dataclasses import dataclass

from isolect.channels.registry import check_channel
from isolect.channels.settings import ChannelSettings
from isolect.errors import IsolectError

PRECISIONS = ("auto", "bfloat16", "float32")
# These choose how the same steps are worked out, and so change a result only by rounding.
ROUNDING_ONLY = ("agents_at_once", "compile")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(ChannelSettings):
    """The channel's settings, plus the network's and the optimiser's."""

    width: int
    batch_size: int
    steps: int
    learning_rate: float = 1e-3
    precision: str = "auto"  # bfloat16 where the hardware has it
    common_init: bool = False  # a control: every agent starts from the same weights
    agents_at_once: int | None = None  # in one stack; None: what fits 8 GB on a GPU, 1 on a CPU
    compile: bool = False  # a stack's step, which pays off after some hundreds of steps

    def __post_init__(self) -> None:
        counts = [("width", 2), ("batch_size", 1), ("steps", 1)]
        if self.agents_at_once is not None:
            counts.append(("agents_at_once", 1))
        for name, least in counts:
            value = getattr(self, name)
            if not isinstance(value, int) or value < least:
                raise IsolectError(f"{name}={value!r}: use a whole number, {least} or more.")
        if not 0 < self.learning_rate < math.inf:
            raise IsolectError(f"learning_rate={self.learning_rate}: use a number above 0.")
        if self.precision not in PRECISIONS:
            raise IsolectError(f"precision={self.precision!r}: use one of {', '.join(PRECISIONS)}.")
        if not isinstance(self.compile, bool):
            raise IsolectError(f"compile={self.compile!r}: use True or False.")
        check_channel(self)
