"""From labels as people write them to numbered classes."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.own.limits import DEFAULT_SIZE, MOST_CLASSES, MOST_SAMPLES, check_limit
from isolect.errors import IsolectError

DEFAULT_COLUMN = "label"
NO_LABELS = "Data without labels needs --no-labels (`parties` in Python or config.yaml)."
# What programs write for a missing value. Other spellings, such as NA or None, may be names.
_MISSING = {"", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "?"}
_MAYBE_MISSING = re.compile(r"n\W?a\W?|nan|none|null|nil|\W*", re.IGNORECASE)
_WHOLE = re.compile(r"-?[0-9]+(\.0+)?")


@dataclass(frozen=True)
class Request:
    """How the user wants the data read."""

    label: str | None = None
    size: int = DEFAULT_SIZE
    labelled: bool = True

    @property
    def needs_column(self) -> bool:
        return self.labelled or self.label is not None


@dataclass(frozen=True, eq=False)
class Labels:
    numbers: np.ndarray
    names: list[str]

    @classmethod
    def absent(cls, count: int, where: object) -> Labels:
        """One class for all, until the samples are dealt to parties."""
        _check_count(count, where)
        return cls(np.zeros(count, int), ["all"])

    def attach(self, samples: np.ndarray, notes: Sequence[str]) -> Dataset:
        plain = [float(n) if is_number(n) else " ".join(n.casefold().split()) for n in self.names]
        if alike := [n for n, key in zip(self.names, plain, strict=True) if plain.count(key) > 1]:
            notes = [*notes, f"Labels that look alike are separate classes: {listed(alike)}."]
        if doubtful := [name for name in self.names if _MAYBE_MISSING.fullmatch(name)]:
            notes = [*notes, f"Taken for classes, not for missing labels: {listed(doubtful)}."]
        return Dataset.from_samples(samples, self.numbers, names=self.names, notes=notes)


def number_labels(values: Sequence[object], where: object, place: Callable[[int], str]) -> Labels:
    """Classes from a column's cells, where 2.0 is 2. `place` names a sample."""
    _check_count(len(values), where)
    texts = [_as_text(value) for value in values]
    distinct = set(texts)
    words = {text for text in distinct if not is_number(text)}
    missing = words & _MISSING
    if len(distinct - words) > 1 and all(map(_MAYBE_MISSING.fullmatch, words)):
        missing = words  # among numbers, NA is no name
    if missing:
        k = min(map(texts.index, missing))
        raise IsolectError(
            f"{place(k)} has no label{f' ({texts[k]!r})' * bool(texts[k])}. Give it a class's "
            "name, or remove it."
        )
    if all(map(_WHOLE.fullmatch, distinct)):
        texts = [text.partition(".")[0] for text in texts]
    return name_classes(texts, where)


def name_classes(texts: Sequence[str], where: object) -> Labels:
    """Sort the classes by value if all are numbers, else as text."""
    _check_count(len(texts), where)
    names = sorted(set(texts))
    if len(names) < 2:
        raise IsolectError(
            f"{where} has only one class, {names[0]!r}, and each agent needs a class of its own. "
            f"Use two or more. {NO_LABELS}"
        )
    cure = "Use fewer, and check that the labels are categories, not measurements."
    check_limit(where, len(names), MOST_CLASSES, "classes", cure)
    if all(map(is_number, names)):
        names.sort(key=float)
    number = {name: k for k, name in enumerate(names)}
    return Labels(np.array([number[text] for text in texts]), names)


def _check_count(count: int, where: object) -> None:
    if not count:
        raise IsolectError(f"{where} has no samples. Fill it.")
    check_limit(where, count, MOST_SAMPLES, "samples", "Use a part of them.")


def deal_to_parties(dataset: Dataset, parties: int, seed: int, where: object) -> Dataset:
    """Random classes of nearly equal size, with all duplicates of a sample in one of them."""
    _, group_of, sizes = np.unique(dataset.groups, return_inverse=True, return_counts=True)
    if len(sizes) < 3 * parties:
        raise IsolectError(
            f"{where} has {len(sizes):,} distinct samples, and each of {parties} parties needs at "
            "least 3. Add samples, or lower --agents (`parties` in Python or config.yaml)."
        )
    # Dealt round like cards, the most repeated first.
    order = np.random.default_rng([seed, 2]).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    note = (
        f"Labels were not used: the samples were dealt to {parties} parties at random. This is "
        "not the paper's protocol, in which each agent has a class of its own."
    )
    return replace(
        dataset,
        labels=(np.argsort(order) % parties)[group_of],
        classes=tuple(f"party {k + 1}" for k in range(parties)),
        notes=(*dataset.notes, note),
    )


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


def label_column(names: Sequence[str], where: object, request: Request) -> int | None:
    """Data that is dealt to parties needs no such column, unless one was named to be left out."""
    found = find_column(names, request.label)
    if found is None and request.needs_column:
        raise no_such_column(where, names, request.label)
    return found


def no_such_column(where: object, names: Sequence[str], label: str | None) -> IsolectError:
    return IsolectError(
        f"{where} has no column {label or DEFAULT_COLUMN!r}; its columns are {listed(names, 20)}. "
        "Name the one that holds the classes with --label (`label` in Python or config.yaml). "
        f"A table needs a header row. {NO_LABELS}"
    )


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def is_number(text: str) -> bool:
    try:
        return isfinite(float(text))
    except ValueError:
        return False


def words_of(name: str) -> list[str]:
    """The lower-case words of PassengerId, sample-id or seg_train2."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def printable(value: object) -> str:
    # File names that are not UTF-8 arrive with surrogates, which nothing later could print.
    raw = value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")
    return unicodedata.normalize("NFC", raw.decode(errors="backslashreplace").replace("\0", ""))


def _as_text(value: object) -> str:
    return "" if value is None or value != value else " ".join(printable(value).split())
