"""Keys are sound, in that nothing outside one changes its result, and narrow."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from isolect.pipeline import keys
from isolect.pipeline.plan import Plan

EXAMPLE = '''
def greet(name, /, width: int = 3, *rest):
    """Say hello."""
    return f"{name!r:>{width}} {width:.2f}" f'{"é"}', [0, None, "", u"a", b"b", ...], lambda: -1.0
'''


@pytest.fixture
def key(tmp_path, monkeypatch):
    """Write files into a project, and get the key of the agents with its channel."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")  # like a folder on PYTHONPATH
    (tmp_path / "elsewhere").mkdir()

    def after_writing(builder="mine.channel:build", **files):
        for name, text in files.items():
            (file := tmp_path / name).parent.mkdir(exist_ok=True)
            file.write_text(text)
        sys.path_importer_cache.clear()
        for cached in (keys.hash_code, keys.hash_file, keys._parse, keys._imports, keys._find):
            cached.cache_clear()
        return Plan({"own_channels": {"keyed": builder}}).population("mnist", "keyed", 0.1, 0).key

    return after_writing


def test_own_code_is_keyed_with_all_that_it_imports_and_names(key):
    files = {
        "mine/__init__.py": "A = 1",
        "mine/channel.py": "import torch, far\nfrom . import near\nISOLECT_FILES = ['table.txt']",
        "mine/near.py": "B = 1",
        "mine/table.txt": "1",
        "elsewhere/far.py": "def later():\n    import farther",
        "farther.py": "C = 1",
    }
    first = key(**files)
    for name, text in files.items():
        assert key(**{name: f"{text}\nD = 2"}) != first, name
        assert key(**{name: text}) == first
    assert key("mine.channel:other") != first
    assert key(**{"mine/near.py": '"""Why."""\n\nB = (1)  # one', "mine/unused.py": ""}) == first


def test_public_names_bring_their_code_into_the_key(key):
    key("mine:build", **{"mine.py": "import isolect as lect\nlect.MultiTokenQuantizer"})
    assert "isolect.channels.quantizer" in keys.source_files("mine")


def hash_of(text, folder):
    (file := folder / f"{abs(hash(text))}.py").write_text(text, encoding="utf-8")
    return keys.hash_file(file)


@pytest.mark.parametrize(
    ("old", "new"),
    [("3", "3.0"), ("0,", "False,"), ("None", "0"), (', "",', ', " ",'), ("!r", "!s"), (" /,", "")],
)
def test_small_changes_to_code_change_its_hash(old, new, tmp_path):
    assert hash_of(EXAMPLE, tmp_path) != hash_of(EXAMPLE.replace(old, new, 1), tmp_path)


def test_matching_none_false_and_true_are_different_code(tmp_path):
    texts = [f"match x:\n    case {value}: pass\n" for value in (None, False, True)]
    assert len({hash_of(text, tmp_path) for text in texts}) == 3


@pytest.mark.parametrize("version", ["3.14", "3.15"])
def test_every_python_gives_the_same_hashes(version, tmp_path):
    found = [*Path.home().glob(f".pyenv/versions/{version}*/bin/python")]
    if not (python := found[0] if found else shutil.which(f"python{version}")):
        pytest.skip(f"needs Python {version}")
    (tmp_path / "example.py").write_text(EXAMPLE, encoding="utf-8")
    files = [tmp_path / "example.py", *sorted(keys.PACKAGE.rglob("*.py"))]
    script = (
        "import sys, types, pathlib\n"  # that Python has none of the package's dependencies
        "sys.modules['lazy_loader'] = types.SimpleNamespace(attach_stub=lambda *_: [None] * 3)\n"
        "from isolect.pipeline.keys import hash_file\n"
        "print(*(hash_file(pathlib.Path(name)) for name in sys.argv[1:]))"
    )
    variables = {**os.environ, "PYTHONPATH": str(keys.PACKAGE.parent)}
    hashes = subprocess.check_output([python, "-B", "-c", script, *files], env=variables, text=True)
    assert hashes.split() == [keys.hash_file(file) for file in files]


def test_what_keys_leave_out_holds_no_logic():
    registries = list(keys.PACKAGE.rglob("registry.py"))
    assert len(registries) >= 3
    logic = (ast.FunctionDef, ast.ClassDef, ast.Lambda, ast.Call)
    for file in registries:
        assert not any(isinstance(node, logic) for node in ast.walk(ast.parse(file.read_text())))


ONLY_KEYED_CODE = """
import json, pathlib, pkgutil, sys
from isolect.pipeline.keys import source_files
job = json.load(sys.stdin)
allowed = {"isolect", *source_files(job["step"], *job["calls"])}
for name in [name for name in sys.modules if name.startswith("isolect.")]:
    del sys.modules[name]

class Guard:
    def find_spec(name, *_):
        if name.startswith("isolect") and name not in allowed and not name.endswith(".registry"):
            sys.exit(f"{job['step']} loads {name}, which is not in its key")

def paths(given):
    if isinstance(given, dict):
        return {name: paths(path) for name, path in given.items()}
    return list(map(paths, given)) if isinstance(given, list) else pathlib.Path(given)

sys.meta_path.insert(0, Guard)
pkgutil.resolve_name(job["step"])(paths(sys.argv[1]), **paths(job["paths"]), **job["settings"])
"""


@pytest.mark.slow
def test_every_step_gives_the_same_bytes_with_only_the_code_in_its_key(everything, tmp_path):
    jobs = json.loads((everything / "results/manifest.json").read_text())["jobs"].values()
    kinds = {job["step"]: job for job in jobs if "datasets" not in job["output"]}
    kinds["hybrid"] = next(job for job in jobs if "models/mnist/hybrid" in job["output"])
    assert len(kinds) > 15
    for job in kinds.values():
        output = tmp_path / job["output"]
        subprocess.run(
            [sys.executable, "-c", ONLY_KEYED_CODE, output],
            input=json.dumps(job).encode(),
            cwd=everything.folder,
            env={**everything.env, "OMP_NUM_THREADS": "1"},
            check=True,
        )
        assert output.read_bytes() == (everything / job["output"]).read_bytes(), job["step"]
