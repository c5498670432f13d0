"""Imported by the fork server alone: load once what every job would otherwise load for itself."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the run ends its jobs itself
gc.disable()
for module in os.environ["ISOLECT_PRELOAD"].split():
    with suppress(Exception):  # the job that needs the module reports what is wrong with it
        import_module(module)
if numba := sys.modules.get("numba"):
    numba.njit(lambda: 0)()  # its first call sets up the compiler, even to load cached code
gc.freeze()  # a collection in a job would otherwise visit, and so copy, every inherited page
gc.enable()
