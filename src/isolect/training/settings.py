"""Everything that shapes one agent's training. Imports no torch, so plans can check it."""

from typing import Annotated, Any, Literal

from pydantic import Field

from isolect.agents.networks import check_network
from isolect.channels.lookup import check_channel
from isolect.channels.settings import ChannelSettings
from isolect.errors import IsolectError
from isolect.settings import Count, Positive, Share, checked

SCALES: dict[str, dict[str, Any]] = {
    "smoke": {"width": 32, "batch_size": 16, "steps": 12},
    "laptop": {"width": 32, "batch_size": 32, "steps": 300},
    "paper": {
        "width": 128,
        "batch_size": 256,
        "steps": 2000,
        "recipe": "reference",
        "compile": True,
    },
}
USUAL_RATES = {"adam": 1e-3, "muon": 0.02}
# These choose how the same steps are worked out, and so change a result only by rounding.
ROUNDING_ONLY = ("agents_at_once", "compile")


@checked
class TrainingSettings(ChannelSettings):
    """The channel's settings, plus the network's and the optimiser's."""

    network: str = "paper"  # a registered name, or "module:function"
    width: Annotated[Count, Field(ge=2)]
    batch_size: Count
    steps: Count
    optimiser: Literal["adam", "muon"] = "adam"
    learning_rate: Positive | None = None  # None: the optimiser's usual one
    precision: Literal["auto", "bfloat16", "float32"] = "auto"  # auto: bfloat16 if it is fast
    common_init: bool = False  # a control: every agent starts from the same weights
    common_share: Share = 1.0  # of those weights, chosen at random; the others are the agent's own
    common_part: Literal["all", "networks", "channel"] = "all"  # where those weights are
    agents_at_once: Count | None = None  # in one stack; None: what fits 8 GB on a GPU, 1 on a CPU
    compile: bool = False  # a stack's step, which pays off after some hundreds of steps

    def __post_init__(self) -> None:
        check_channel(self)
        check_network(self.network)
        if not self.common_init and (self.common_share, self.common_part) != (1, "all"):
            raise IsolectError(
                "common_share and common_part say how much of a common start is shared. "
                "Set common_init to true as well."
            )

    @property
    def starts_alike(self) -> bool:
        return self.common_init and (self.common_share, self.common_part) == (1, "all")

    @property
    def peak_rate(self) -> float:
        return self.learning_rate or USUAL_RATES[self.optimiser]


def settings_at(scale: str, **changes: Any) -> TrainingSettings:
    """The scale's settings, with `changes` applied."""
    if scale not in SCALES:
        raise IsolectError(f"Unknown scale {scale!r}. Use one of {', '.join(SCALES)}.")
    return TrainingSettings(**{**SCALES[scale], **changes})
