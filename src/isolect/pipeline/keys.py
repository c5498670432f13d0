"""Which source files a step runs, found without running them, and the hash of what they say."""

import ast
import hashlib
import json
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from isolect.errors import IsolectError
from isolect.storage import sha256

PACKAGE = Path(__file__).parents[1]
GPU_CODE = PACKAGE / "accelerators/gpu"  # in no key: a job that loads it records it
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_DECLARED = "ISOLECT_FILES"  # a module's list of further files that it reads


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def is_ours(name: str) -> bool:
    """Whether a "module" or "module:function" is part of this package."""
    return name.startswith(f"{PACKAGE.name}.")


def is_library(file: Path) -> bool:
    return any(file.is_relative_to(folder) for folder in _LIBRARIES)


@cache
def hash_code(*names: str) -> str:
    return digest({module: hash_file(file) for module, file in source_files(*names).items()})


@cache
def hash_file(file: Path) -> str:
    """Comments, docstrings and layout do not count, and every version of Python agrees."""
    tree = _parse(file)
    declared = [
        file.parent / name
        for node in tree.body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == _DECLARED
        for name in ast.literal_eval(node.value)
    ]
    if absent := [path for path in declared if not path.exists()]:
        raise IsolectError(f"{file} lists {absent[0]}, which does not exist. Mend {_DECLARED}.")
    data = [found for path in declared for found in [path, *sorted(path.rglob("*"))]]
    return digest([_canonical(tree), [(f.name, sha256(f)) for f in data if f.is_file()]])


def source_files(*names: str) -> dict[str, Path]:
    """The files of these modules, and of all that they import of isolect's or the user's code."""
    waiting = [name.partition(":")[0] for name in names]
    if absent := [module for module in waiting if not _find(module)]:
        raise IsolectError(
            f"There is no module {absent[0]!r}. Put its file beside config.yaml, or install it."
        )
    named = {module.partition(".")[0] for module in waiting} | {PACKAGE.name}
    found: dict[str, Path] = {}
    while waiting:
        module = waiting.pop()
        if module in found or not (file := _find(module)) or _is_left_out(module, file):
            continue
        if module.partition(".")[0] in named or not is_library(file):
            found[module] = file
            waiting += _imports(module, file)
    return found


def _is_left_out(module: str, file: Path) -> bool:
    """A registry is a table with no logic, and the entry that a job uses is in its key."""
    is_registry = is_ours(module) and file.name == "registry.py"
    return module == PACKAGE.name or is_registry or file.is_relative_to(GPU_CODE)


@cache
def _find(module: str) -> Path | None:
    """Unlike `find_spec` of a dotted name, this imports no package on the way."""
    top, *parts = module.split(".")
    if not top.isidentifier() or top == "__main__" or not (spec := find_spec(top)):
        return None
    stems = [Path(folder, *parts) for folder in spec.submodule_search_locations or []]
    files = [file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py"))]
    candidates = files if parts else [Path(spec.origin or "")]
    return next((file for file in candidates if file.suffix == ".py" and file.is_file()), None)


@cache
def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise IsolectError(f"{file}, line {error.lineno}: {error.msg}. Mend that line.") from error


@cache
def _imports(module: str, file: Path) -> list[str]:
    """Every name that could be a module which this one loads, its own packages included."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    names, attributes = [module], set()
    for node in _nodes_that_run(_parse(file)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names += [source, *(f"{source}.{alias.name}" for alias in node.names)]
            attributes |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            attributes.add(node.attr)
    if PACKAGE.name in names:  # `isolect.Channel` loads the module in which that is defined
        names += [
            f"{PACKAGE.name}.{node.module}"
            for node in _parse(PACKAGE / "__init__.pyi").body
            if isinstance(node, ast.ImportFrom) and attributes & {"*", node.names[0].name}
        ]
    return [name.rsplit(".", depth)[0] for name in names for depth in range(name.count(".") + 1)]


def _nodes_that_run(tree: ast.AST) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
            waiting += node.orelse
        else:
            waiting += ast.iter_child_nodes(node)


def _canonical(node: Any) -> Any:
    """Like `ast.dump`, less the empty fields, in which versions differ."""
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant) or not isinstance(node, ast.AST):
        return ascii(getattr(node, "value", node))
    # False is not empty: `case False` differs from `case None`.
    fields = {name: value for name, value in ast.iter_fields(node) if value or value is False}
    described = {name: text for name, value in fields.items() if (text := _canonical(value))}
    return [type(node).__name__, described]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def portable_name(file: Path, roots: list[str]) -> str:
    """A loaded file's path from the nearest folder that modules are found in, if there is one."""
    inside = [file.relative_to(root).as_posix() for root in roots if file.is_relative_to(root)]
    return min([*inside, file.as_posix()], key=len)


def import_roots() -> list[str]:
    return [str(Path(root).absolute()) for root in (str(PACKAGE.parent), *sys.path, "")]


@cache
def hash_loaded(name: str) -> str | None:
    """The present hash of the file that `portable_name` called so."""
    files = (Path(root, name) for root in import_roots())
    return next((hash_file(file) for file in files if file.is_file()), None)
