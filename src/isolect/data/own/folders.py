"""A folder or zip with one sub-folder of images or recordings per class."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from isolect.data import audio, images
from isolect.data.dataset import Dataset
from isolect.data.files import Files, visible_folders
from isolect.data.own.labels import (
    NO_LABELS,
    Labels,
    Request,
    listed,
    name_classes,
    printable,
    words_of,
)
from isolect.data.own.media import read_images, read_recordings
from isolect.errors import IsolectError

MEDIA = images.SUFFIXES + audio.SUFFIXES
# Passing over these as if they were notes or licences would lose samples.
_OTHER_MEDIA = (".heic", ".heif", ".avif", ".dcm", ".m4a")
# Only for layouts whose structure can be read in two ways.
_SPLIT_WORDS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}
_LAYOUT = "Put each class's PNG, JPEG or WAV files in a sub-folder named after the class."
_CHOOSE = "name any one class with --label (`label` in Python or config.yaml)"

Folder = tuple[str, ...]  # the names on the way to it
Levels = dict[Folder, int]  # for each folder of samples, which of those names is its class


def read_folders(path: Path, files: Files, request: Request) -> Dataset:
    if foreign := [name for name in files if name.lower().endswith(_OTHER_MEDIA)]:
        raise IsolectError(
            f"{path} holds {listed(foreign)}, in a format that is not read. "
            "Convert to PNG, JPEG or WAV, or remove."
        )
    names = [name for name in files if name.lower().endswith(MEDIA)]
    if not names:
        raise IsolectError(f"{path} holds no images, recordings or single table. {_LAYOUT}")
    sounds = [name for name in names if name.lower().endswith(audio.SUFFIXES)]
    if 0 < len(sounds) < len(names):
        picture = next(name for name in names if name.lower().endswith(images.SUFFIXES))
        raise IsolectError(
            f"{path} mixes images ({picture}) with recordings ({sounds[0]}). Keep one kind."
        )

    notes: list[str] = []
    if request.labelled:
        classes = _classes(path, names, request.label, notes)
        names, labels = list(classes), name_classes(list(classes.values()), path)
    else:
        labels = Labels.absent(len(names), path)
    if others := [name for name in files if not name.lower().endswith(MEDIA)]:
        notes.append(f"Passed over, as neither images nor recordings: {listed(others)}.")

    def contents() -> Iterator[tuple[str, bytes]]:
        return ((f"{name} in {path}", files[name]()) for name in names)

    read = read_recordings if sounds else read_images
    samples, more = read(contents, len(names), request.size, path)
    return labels.attach(samples, notes + more)


def _classes(path: Path, names: list[str], label: str | None, notes: list[str]) -> dict[str, str]:
    """The class of each file that has one."""
    homes = {name: tuple(name.split("/")[:-1]) for name in names}
    examples = {folder: name for name, folder in homes.items()}
    if label is None:
        levels = _find_levels(path, examples, notes)
    elif found := [folder.index(label) for folder in examples if label in folder]:
        levels = {folder: found[0] for folder in examples if len(folder) > found[0]}
    else:
        raise IsolectError(
            f"{path} takes its classes from the names of its sub-folders, and none is called "
            f"{label!r}. Leave out --label (`label` in Python or config.yaml)."
        )
    if loose := [name for name in names if homes[name] not in levels]:
        notes.append(f"Left out, as they lie in no class: {listed(loose)}.")
    used = {folder[: level + 1] for folder, level in levels.items()}
    parents, filled = {f[:-1] for f in used}, {f[:k] for f in examples for k in range(len(f) + 1)}
    listing = (tuple(name.split("/")[:-1]) for name in visible_folders(path))
    if empty := ["/".join(f) for f in listing if f[:-1] in parents and f not in filled]:
        notes.append(f"Folders that hold no samples: {listed(empty)}.")
    classes = {folder: printable(folder[level]) for folder, level in levels.items()}
    return {name: classes[homes[name]] for name in names if homes[name] in classes}


def _find_levels(path: Path, examples: dict[Folder, str], notes: list[str]) -> Levels:
    """Classes are where the folders first part ways, unless those hold the same folders again."""
    levels = _past_wrappers(examples, 0)
    while True:
        if loose := [examples[folder] for folder, level in levels.items() if len(folder) <= level]:
            raise IsolectError(
                f"{path} has {listed(loose)} outside any class. {_LAYOUT} {NO_LABELS}"
            )
        branches = defaultdict(list)
        for folder, level in levels.items():
            branches[folder[level]].append(folder)
        outer = sorted(branches)
        below: Levels = {}
        for folders in branches.values():
            deeper = _past_wrappers(folders, levels[folders[0]] + 1)
            # A branch of samples alone, or with one more folder of its own name, has no classes.
            if any(len(f) > level and f[level] != f[level - 1] for f, level in deeper.items()):
                below |= deeper
        pairs = {(f[levels[f]], f[level]) for f, level in below.items() if len(f) > level}
        inner = Counter(name for _, name in pairs)
        repeats = len(inner) > 1 and 2 * sum(count > 1 for count in inner.values()) >= len(inner)
        are_splits = len(_split_words(outer)) > 1 and all(_split_words([name]) for name in outer)

        if are_splits and not inner:
            raise IsolectError(
                f"{path} holds {listed(outer)}, which look like splits, with no classes in them. "
                f"{_LAYOUT} {NO_LABELS} If they are the classes, {_CHOOSE}."
            )
        if are_splits or (repeats and _split_words(outer) and not _split_words(inner)):
            notes.append(f"The folders {listed(outer)} were merged; validation is drawn afresh.")
        elif not repeats or _split_words(inner):
            return levels
        elif len(below) == len(levels) and len(outer) <= len(inner):
            notes.append(
                f"The folders {listed(outer)} hold the same folders, and were merged. If they are "
                f"the classes, {_CHOOSE}."
            )
        else:
            notes.append(
                f"The classes hold the same folders, {listed(sorted(inner))}. If those are the "
                f"classes, {_CHOOSE}."
            )
            return levels
        levels = below


def _past_wrappers(folders: Collection[Folder], level: int) -> Levels:
    """From `level`, pass over the names that all the folders share, short of their last."""
    while len({f[level : level + 1] for f in folders}) == 1 and max(map(len, folders)) > level + 1:
        level += 1
    return dict.fromkeys(folders, level)


def _split_words(names: Collection[str]) -> set[str]:
    return {word for name in names for word in words_of(name)} & _SPLIT_WORDS
