"""Several trainings on one card, each in a stream of its own. No result depends on how many."""

from collections import deque
from collections.abc import Iterable, Iterator

import torch

MOST_AT_ONCE = 16
# Of the paper's 8 GB card. The rest is for the driver, and for the agent that goes past this.
BUDGET_BYTES = 4 << 30
_FIRST_STEPS = 2  # by which a training has its graph, and so all of its memory


def in_streams(runs: Iterable[Iterator[None]], most: int | None, device: torch.device) -> None:
    """Advance the runs by a step each in turn. With no `most`, as many as the budget holds."""
    waiting = deque(runs)
    cudnn = torch.backends.cudnn
    usual, cudnn.deterministic = cudnn.deterministic, True
    try:
        with torch.cuda.device(device):
            # Always the same ones, since each stream that multiplies keeps a workspace.
            streams = [torch.cuda.Stream() for _ in range(min(most or MOST_AT_ONCE, len(waiting)))]
            while waiting:
                _run_group(waiting, streams, budgeted=most is None)
    finally:
        cudnn.deterministic = usual


def _run_group(
    waiting: deque[Iterator[None]], streams: list[torch.cuda.Stream], budgeted: bool
) -> None:
    def goes_on(run: Iterator[None], stream: torch.cuda.Stream) -> bool:
        with torch.cuda.stream(stream):
            return next(run, "done") is None

    torch.cuda.synchronize()  # the samples may still be on their way
    torch.cuda.empty_cache()
    group, taken = [], torch.cuda.memory_reserved()
    for stream in streams[: len(waiting)]:
        run, before = waiting.popleft(), torch.cuda.memory_reserved()
        if all(goes_on(run, stream) for _ in range(_FIRST_STEPS)):
            group.append((run, stream))
        now = torch.cuda.memory_reserved()
        if budgeted and now - taken + (now - before) > BUDGET_BYTES:
            break
    while group:
        group = [member for member in group if goes_on(*member)]
