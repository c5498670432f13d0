"""From labels as people write them to numbered classes."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.own.limits import MOST_CLASSES, MOST_SAMPLES, check_limit
from isolect.errors import IsolectError

DEFAULT_COLUMN = "label"
_WHOLE = re.compile(r"-?[0-9]+(\.0+)?")


@dataclass(frozen=True, eq=False)
class Labels:
    numbers: np.ndarray
    names: list[str]

    def attach(self, samples: np.ndarray, notes: Sequence[str]) -> Dataset:
        folded = [name.casefold() for name in self.names]
        if alike := [name for name in self.names if folded.count(name.casefold()) > 1]:
            notes = [*notes, f"Labels that differ only in case are separate: {listed(alike)}."]
        return Dataset.from_samples(samples, self.numbers, names=self.names, notes=notes)


def number_labels(values: Sequence[object], where: object, place: Callable[[int], str]) -> Labels:
    """Sort the classes by value if all are numbers, else as text. `place` names a sample."""
    check_limit(where, len(values), MOST_SAMPLES, "samples", "Use a part of them.")
    texts = [_as_text(value) for value in values]
    if "" in texts:
        raise IsolectError(f"{place(texts.index(''))} has no label. Fill it in or remove it.")
    if all(map(_WHOLE.fullmatch, set(texts))):
        texts = [text.partition(".")[0] for text in texts]
    names = sorted(set(texts))
    if len(names) < 2:
        found = f"only one class, {names[0]!r}" if names else "no samples"
        raise IsolectError(
            f"{where} has {found}, and each agent needs a class of its own. Use two or more."
        )
    cure = "Use fewer, and check that the labels are categories, not measurements."
    check_limit(where, len(names), MOST_CLASSES, "classes", cure)
    if all(map(is_number, names)):
        names.sort(key=float)
    number = {name: k for k, name in enumerate(names)}
    return Labels(np.array([number[text] for text in texts]), names)


def find_column(names: Sequence[str], label: str | None) -> int | None:
    """Where the label column is: by its exact name, else ignoring case and outer spaces."""
    wanted = label or DEFAULT_COLUMN
    found = [k for k, name in enumerate(names) if name == wanted] or [
        k
        for k, name in enumerate(names)
        if _as_text(name).casefold() == _as_text(wanted).casefold()
    ]
    if len(found) > 1:
        raise IsolectError(f"{len(found)} columns are called {wanted!r}. Rename all but one.")
    return found[0] if found else None


def no_such_column(where: object, names: Sequence[str], label: str | None) -> IsolectError:
    return IsolectError(
        f"{where} has no column {label or DEFAULT_COLUMN!r}; its columns are {listed(names, 20)}. "
        "Name the one that holds the classes with --label (`label` in Python or config.yaml). "
        "A table needs a header row."
    )


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def is_number(text: str) -> bool:
    try:
        return isfinite(float(text))
    except ValueError:
        return False


def _as_text(value: object) -> str:
    if value is None or value != value:
        return ""
    # File names that are not UTF-8 arrive with surrogates, which nothing later could print.
    raw = value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")
    text = raw.decode(errors="backslashreplace").replace("\0", "")
    return " ".join(unicodedata.normalize("NFC", text).split())
