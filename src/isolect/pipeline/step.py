"""The command that the rules call: check the inputs, call one step, and record the result.

STEP FUNCTION OUTPUT --log FILE --NAME INPUT... <<< JOB
"""

import argparse
import errno
import inspect
import json
import os
import pkgutil
import resource
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from isolect.agents.networks import allow_network
from isolect.errors import IsolectError
from isolect.pipeline.gpus import take_card
from isolect.pipeline.keys import (
    GPU_CODE,
    PACKAGE,
    hash_file,
    import_roots,
    is_library,
    portable_name,
)
from isolect.pipeline.plan import register_own
from isolect.pipeline.tasks import listed
from isolect.provenance.manifest import check_files, environment, recorded_hash, write_record


def main(arguments: Sequence[str], job: dict[str, Any]) -> int:
    """`job["paths"]` says which inputs are lists or mappings. The arguments give the paths."""
    parser = argparse.ArgumentParser("step", allow_abbrev=False)
    for name in ("step", "output", "--log"):
        parser.add_argument(name)
    for name in ("--own", "--unkeyed"):
        parser.add_argument(name, type=json.loads, default={})
    for name in job["paths"]:
        parser.add_argument(f"--{name}", nargs="*")
    given = vars(parser.parse_known_args(arguments)[0])  # a rule's optional input may be absent
    paths = {name: _shaped(given[name], like) for name, like in job["paths"].items()}
    job |= {name: given[name] for name in ("step", "output", "own", "unkeyed")} | {"paths": paths}

    console = os.fdopen(os.dup(2), "w")
    try:
        with Path(given["log"]).open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        run(job)
    except Exception as error:
        message = f"\nError: {explain(error, given['log'])}"
        try:
            print("" if isinstance(error, IsolectError) else traceback.format_exc(), end="")
            print(message, flush=True)
        except OSError:  # a full disk takes no log either
            print(message, file=console, flush=True)
        return 1
    return 0


def explain(error: Exception, log: str) -> str:
    if isinstance(error, IsolectError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"There is no room on the disk ({os.strerror(error.errno)}). "
            "Free some and run the same command again; finished work is kept."
        )
    return f"{type(error).__name__}: {error}. The details are in {log}."


def run(job: Mapping[str, Any]) -> None:
    start = time.monotonic()
    print(f"{job['step']} -> {job['output']}", flush=True)
    register_own(job["own"])
    for name in job["own_code"]:
        allow_network(name)
    loaded = _watch_code(bool(job["own_code"]))
    check_files(job["inputs"])
    paths = job["paths"].items()
    read = {path: recorded_hash(path) for _, given in paths for path in listed(given)}
    inputs = {name: _shaped(list(map(Path, listed(given))), given) for name, given in paths}
    with take_card(job["output"]):
        step = pkgutil.resolve_name(job["step"])
        step(output=Path(job["output"]), **inputs, **job["settings"], **job["unkeyed"])
    torch = sys.modules.get("torch")
    gpu = {"gpu": torch.cuda.get_device_name()} if torch and torch.cuda.is_initialized() else {}
    known = {path: sha for path, sha in read.items() if sha}
    recorded = {name: value for name, value in job.items() if name != "unkeyed"}
    write_record(recorded, environment=environment(), read=known, loaded=loaded(), **gpu)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"\nDone: {time.process_time():.2f} s CPU, {time.monotonic() - start:.2f} s elapsed, "
        f"{peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MB at most",
        flush=True,
    )


def _shaped(paths: list[Any], like: Any) -> Any:
    if isinstance(like, dict):
        return dict(zip(like, paths, strict=True))
    return paths if isinstance(like, list) else paths[0]


def _watch_code(has_own_code: bool) -> Callable[[], dict[str, str]]:
    """Return a function that names the user's and the GPU's code that has run, with its hashes."""
    roots, hashes = import_roots(), {}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        # An audit hook sees modules however they are loaded, even if sys.modules does not.
        if event == "exec" and (name := getattr(arguments[0], "co_filename", "")).endswith(".py"):
            file = Path(name).absolute()
            if file.is_file() and not is_library(file) and not file.is_relative_to(PACKAGE):
                portable, frame = portable_name(file, roots), inspect.currentframe()
                caller = Path(frame.f_back.f_code.co_filename if frame and frame.f_back else "")
                is_generated = is_library(caller) or file.is_relative_to(tempfile.gettempdir())
                if not (is_generated and Path(portable).is_absolute()):  # as by torch.compile
                    hashes[portable] = hash_file(file)

    def loaded() -> dict[str, str]:
        modules = [module for name, module in sys.modules.items() if name.startswith(PACKAGE.name)]
        files = [Path(module.__file__ or "") for module in modules]
        gpu_code = [file for file in files if file.is_relative_to(GPU_CODE)]
        return hashes | {portable_name(file, roots): hash_file(file) for file in gpu_code}

    if has_own_code:
        sys.addaudithook(note)
    return loaded
