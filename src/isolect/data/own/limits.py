"""How much data a study takes. Each limit is checked before the work that it guards."""

from isolect.errors import IsolectError

DEFAULT_SIZE = 32  # the working image's longest side: training time grows with its square
SIZES = range(4, 257)
MOST_CLASSES = 100  # pairs of agents grow with its square
MOST_SAMPLES = 1_000_000
MOST_COLUMNS = 4096
MOST_VALUES = 1_000_000_000  # pixels x channels of all working images, or cells of a table
MOST_TEXT_BYTES = 500_000_000
MOST_ARRAY_BYTES = 4_000_000_000


def check_limit(where: object, count: int, limit: int, what: str, cure: str) -> None:
    if count > limit:
        raise IsolectError(f"{where} has {count:,} {what}, over the limit of {limit:,}. {cure}")
