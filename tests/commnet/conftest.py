import importlib
from pathlib import Path

import pytest


@pytest.fixture
def own(monkeypatch):
    """The module own_code, importable as a user's is."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("own_code")
