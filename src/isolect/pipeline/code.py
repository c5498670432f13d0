"""Which source files a step runs, found without running them, and the hash of their text."""

import ast
import hashlib
import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from isolect.errors import IsolectError

PACKAGE = Path(__file__).parents[1]
IS_CHECKOUT = PACKAGE.parent.name == "src"
# Registries and error texts hold no arithmetic, so that adding an entry rebuilds nothing.
_UNKEYED = ("registry", "errors")
# The package's own imports all have this form, which is read far faster than a syntax tree.
_IMPORT = re.compile(r"^\s*from (isolect[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def hash_code(*modules: str) -> str:
    hashes = {module: _read(module, file)[0] for module, file in source_files(*modules).items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


def source_files(*modules: str) -> dict[str, Path]:
    """The files of `modules`, and of what they import from isolect or from the user's own code."""
    found: dict[str, Path] = {}
    waiting = [(module, _own_file(module) or _foreign_file(module)) for module in modules]
    while waiting:
        module, file = waiting.pop()
        if module not in found:
            found[module] = file
            waiting += _read(module, file)[1]
    return found


@cache
def _read(module: str, file: Path) -> tuple[str, list[tuple[str, Path]]]:
    """A module's text hash and the keyed modules that it imports."""
    text = file.read_text(encoding="utf-8")
    candidates = [
        (name, _own_file(name))
        for source, names in _IMPORT.findall(text)
        for name in [source, *(f"{source}.{name}" for name in re.findall(r"\w+", names))]
        if name.rpartition(".")[2] not in _UNKEYED
    ]
    if not _own_file(module):
        candidates += _users_imports(module, file, text)
    imported = [(name, path) for name, path in candidates if path]
    return hashlib.sha256(text.encode()).hexdigest(), imported


def _users_imports(module: str, file: Path, text: str) -> Iterator[tuple[str, Path | None]]:
    """Imports from the module's own package or from the project's folder; not other libraries."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    root = file.parents[len(package.split(".")) if package else 0]
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError as error:
        raise IsolectError(f"{file}, line {error.lineno}: {error.msg}. Mend that line.") from error
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names += [source, *(f"{source}.{alias.name}" for alias in node.names)]
    for name in names:
        is_sibling = name.partition(".")[0] == module.partition(".")[0]
        stem = (root if is_sibling else Path.cwd()).joinpath(*name.split("."))
        yield name, next(filter(Path.is_file, [stem / "__init__.py", Path(f"{stem}.py")]), None)


@cache
def _own_file(module: str) -> Path | None:
    top, *parts = module.split(".")
    if top != PACKAGE.name or not parts:
        return None
    file = PACKAGE.joinpath(*parts).with_suffix(".py")
    return file if file.is_file() else None


def _foreign_file(module: str) -> Path:
    try:
        spec = find_spec(module)
    except ModuleNotFoundError:
        spec = None
    if spec is None or spec.origin is None:
        raise IsolectError(
            f"There is no module {module!r}. Put its file beside config.yaml, or install it."
        )
    return Path(spec.origin)
