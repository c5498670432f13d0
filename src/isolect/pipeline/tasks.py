"""A task: one call of one step, stored under a key of everything that can change its result."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from isolect.pipeline.code import hash_code


@dataclass(frozen=True, eq=False)
class Task:
    """The call `step(output=path, **inputs as paths, **params)`."""

    rule: str  # the Snakemake rule that runs it
    step: str  # "module:function"
    output: str  # a path below results/, with {key} in it
    inputs: Mapping[str, "Task | Sequence[Task] | Mapping[str, Task]"] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    code: Sequence[str] = ()  # each "module" or "module:function" that the step loads by name
    labels: Mapping[str, Any] = field(default_factory=dict)  # columns for its rows; not keyed
    unkeyed: Mapping[str, Any] = field(default_factory=dict)  # params that change no result

    @property
    def modules(self) -> list[str]:
        return [name.partition(":")[0] for name in (self.step, *self.code)]

    @cached_property
    def code_hash(self) -> str:
        return hash_code(*self.modules)

    @cached_property
    def key(self) -> str:
        recipe = [self.output, self.step, list(self.code), self.code_hash, self.params, self.inputs]
        text = json.dumps(recipe, sort_keys=True, default=_key_of)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    @cached_property
    def path(self) -> str:
        return "results/" + self.output.replace("{key}", self.key)

    @property
    def title(self) -> str:
        """A few words for progress lines and errors, such as "train mnist vq32 overlap 0.1"."""
        words = [self.rule, self.output.split("/")[1], self.labels.get("channel")]
        words += [f"{n} {v}" for n in ("overlap", "seed") if (v := self.labels.get(n)) is not None]
        return " ".join(dict.fromkeys(filter(None, words)))

    def upstream(self) -> Iterator["Task"]:
        for given in self.inputs.values():
            if isinstance(given, Task):
                yield given
            else:
                yield from given.values() if isinstance(given, Mapping) else given


def _key_of(value: object) -> str:
    if not isinstance(value, Task):
        raise TypeError(f"A task's params must be JSON values, not {value!r}")
    return value.key


def closure(tasks: Iterable[Task]) -> dict[str, Task]:
    """The tasks and all that they are made from, by key."""
    found: dict[str, Task] = {}
    waiting = list(tasks)
    while waiting:
        task = waiting.pop()
        if task.key not in found:
            found[task.key] = task
            waiting += task.upstream()
    return found
