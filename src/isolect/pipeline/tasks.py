"""A task: one call of one step, stored under a key of everything that can change its result."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
# Registries and error texts hold no arithmetic, so that adding an entry rebuilds nothing.
_UNKEYED = ("registry", "errors")
_IMPORT = re.compile(r"^\s*from (isolect[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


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
        recipe = [self.step, list(self.code), self.code_hash, self.params, self.inputs]
        text = json.dumps(recipe, sort_keys=True, default=_key_of)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    @cached_property
    def path(self) -> str:
        return "results/" + self.output.replace("{key}", self.key)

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


@cache
def hash_code(*modules: str) -> str:
    """Hash the source text of `modules` and of every isolect module that they import."""
    sources: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in sources:
            sources[module], imported = _read_module(module)
            waiting += imported
    return hashlib.sha256(json.dumps(sources, sort_keys=True).encode()).hexdigest()


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    """A module's text hash and the keyed modules that it imports, without running it."""
    file = _own_file(module)
    if file is None:
        spec = find_spec(module)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"No module named {module!r}", name=module)
        file = Path(spec.origin)
    text = file.read_text(encoding="utf-8")
    candidates = [
        candidate
        for source, names in _IMPORT.findall(text)
        for candidate in [source, *(f"{source}.{name}" for name in re.findall(r"\w+", names))]
    ]
    imported = [c for c in candidates if _own_file(c) and c.rpartition(".")[2] not in _UNKEYED]
    return hashlib.sha256(text.encode()).hexdigest(), imported


@cache
def _own_file(module: str) -> Path | None:
    top, *parts = module.split(".")
    if top != PACKAGE.name or not parts:
        return None
    file = PACKAGE.joinpath(*parts).with_suffix(".py")
    return file if file.is_file() else None
