"""What was recorded while an agent trained. Imports no torch.

Each array has one row per record: `step`; `loss` (plain MSE) and `channel_loss`, averaged since
the record before; the channel's `statistics()`; and `validation_loss`, if asked for. Under
Algorithm 2 that is always there, and named `test_loss` too.
"""

import numpy as np

from isolect.agents.index import member_files
from isolect.storage import PathLike, read_arrays

Trace = dict[str, np.ndarray]


def load_traces(population: PathLike) -> list[Trace]:
    return [read_arrays(file, "trace")[0] for file in member_files(population, "trace")]
