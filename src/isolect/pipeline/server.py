"""The fork server: it imports a step's libraries once, and forks for each job that asks.

It decides nothing. A job starts when Snakemake runs its command, and ends with that command.
"""

import gc
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from tqdm import tqdm

from isolect.pipeline import step
from isolect.pipeline.client import SERVER
from isolect.pipeline.keys import is_ours
from isolect.provenance.manifest import environment

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
# A process that forks must have one thread, and Arrow's allocator would start another.
_NO_ARROW_THREAD = {"JE_ARROW_MALLOC_CONF": "background_thread:false"}
_STOPS = (signal.SIGINT, signal.SIGTERM)
_WITH_KERNELS = {"isolect.accelerators.cpu.tiled", "isolect.channels.search"}


def start() -> subprocess.Popen[bytes] | None:
    """Keep the result: the server ends when its input closes. None if there can be no socket."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:  # a folder of this user's alone, and not in TMPDIR, whose path may not fit
            listener.bind(f"{tempfile.mkdtemp(prefix='isolect', dir='/tmp')}/socket")
        except OSError:
            return None
        listener.listen(socket.SOMAXCONN)
        os.environ[SERVER] = listener.getsockname()
        # The server inherits the mask, so Ctrl-C cannot reach it while it imports.
        usual = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        try:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                env=os.environ | dict.fromkeys(_THREADS, "1") | _NO_ARROW_THREAD,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def serve(listener: socket.socket) -> None:
    for ignored in (*_STOPS, signal.SIGCHLD):
        signal.signal(ignored, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    environment()
    tqdm.set_lock(threading.RLock())  # its own would start a tracker process in every job
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as connection, suppress(ValueError, OSError):
            (console,) = socket.recv_fds(connection, 1, 1)[1]
            arguments, job, variables = json.loads(connection.makefile().readline())
            _preload([job["step"], *job["calls"]])
            if os.fork():
                os.close(console)
                continue
            try:
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                threading.Thread(target=_end_with, args=[connection], daemon=True).start()
                os.dup2(console, 2)
                os.environ.update(variables)
                connection.send(bytes([step.main(arguments, job)]))
            finally:
                os._exit(0)
    shutil.rmtree(Path(listener.getsockname()).parent)
    os._exit(0)  # unloading torch takes a second


def _preload(names: list[str]) -> None:
    """The user's code is left to the job, which records what it loads."""
    modules = [name.partition(":")[0] for name in names if is_ours(name)]
    if missing := [module for module in modules if module not in sys.modules]:
        gc.disable()
        for module in missing:
            with suppress(Exception):  # the job reports what is wrong with it
                import_module(module)
        for module in sys.modules.keys() & _WITH_KERNELS:
            with suppress(Exception):  # as above, such as a full disk under Numba's cache
                sys.modules[module].warm_up()  # or the first few jobs would each compile them
        gc.freeze()  # a collection in a job would otherwise copy every inherited page
        gc.enable()


def _end_with(connection: socket.socket) -> None:
    """After kill -9 of the command or of Snakemake, no job may go on beside the next run."""
    select.select([sys.stdin, connection], [], [])
    with suppress(OSError):
        connection.send(bytes([1]))
    os._exit(1)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
