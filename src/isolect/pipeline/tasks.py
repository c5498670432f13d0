"""A task: one call of one step, stored under a key of everything that can change its result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from isolect.pipeline.keys import digest, hash_code, hash_loaded, is_ours
from isolect.provenance.manifest import find_record, recorded_hash


@dataclass(frozen=True, eq=False)
class Task:
    """The call `step(output=path, **inputs as paths, **params)`."""

    rule: str  # the kind of job; Snakemake finds its rule by the output's path
    step: str  # "module:function"
    output: str  # a path below results/, with {key} in it
    inputs: Mapping[str, Task | Sequence[Task] | Mapping[str, Task]] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    code: Sequence[str] = ()  # each "module" or "module:function" that the step loads by name
    labels: Mapping[str, Any] = field(default_factory=dict)  # columns for its rows; not keyed
    unkeyed: Mapping[str, Any] = field(default_factory=dict)  # params that change no result

    @cached_property
    def keys(self) -> list[str]:
        """The key of the plan and then, while a key's result came from other files, its successor.

        No scan of imports finds every file, so a job records what it really loaded and read.
        """
        inputs = {name: _each(given, "key") for name, given in self.inputs.items()}
        code = [list(self.code), hash_code(self.step, *self.code)]
        keys = [digest([self.output, self.step, code, self.params, inputs])[:12]]
        while changes := changes_since(find_record(keys[-1]) or {}):
            keys.append(digest([keys[-1], changes])[:12])
        return keys

    @property
    def key(self) -> str:
        return self.keys[-1]

    @cached_property
    def path(self) -> str:
        return "results/" + self.output.replace("{key}", self.key)

    @cached_property
    def own_code(self) -> list[str]:
        """What the user has named for this task, or for the agents that it loads."""
        inherited = (name for task in self.upstream() for name in task.own_code)
        return sorted({*inherited, *(name for name in self.code if not is_ours(name))})

    @cached_property
    def job(self) -> dict[str, Any]:
        """What a process needs to run it, but for `unkeyed`. Its record adds the outcome."""
        return {
            "key": self.key,
            "replaces": self.keys[:-1],
            "step": self.step,
            "calls": list(self.code),
            "own_code": self.own_code,
            "code": hash_code(self.step, *self.code),
            "settings": dict(self.params),
            "inputs": sorted({task.key for task in self.upstream()}),
            "paths": {name: _each(given, "path") for name, given in self.inputs.items()},
            "output": self.path,
        }

    def upstream(self) -> Iterator[Task]:
        for given in self.inputs.values():
            yield from listed(given)


def listed(given: Any) -> list[Any]:
    """One input's tasks or paths, whether it is one, a list or a mapping."""
    if isinstance(given, Mapping):
        return list(given.values())
    return list(given) if isinstance(given, list | tuple) else [given]


def _each(given: Any, attribute: str) -> Any:
    if isinstance(given, Mapping):
        return {name: getattr(task, attribute) for name, task in given.items()}
    if isinstance(given, Task):
        return getattr(given, attribute)
    return [getattr(task, attribute) for task in given]


def changes_since(record: Mapping[str, Any]) -> dict[str, str | None]:
    """The present hashes of the code and inputs that are no longer as this job had them."""
    then = {**record.get("loaded", {}), **record.get("read", {})}
    now = {name: hash_loaded(name) for name in record.get("loaded", {})}
    now |= {path: recorded_hash(path) or then[path] for path in record.get("read", {})}
    return {name: sha for name, sha in now.items() if sha != then[name]}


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
