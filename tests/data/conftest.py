import io
import os
import socket
import zipfile

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def apart_from_the_world(monkeypatch, tmp_path_factory):
    """No test here sees the user's data or cache, or asks any host but the loopback server."""
    monkeypatch.delenv("ISOLECT_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    look_up = socket.getaddrinfo

    def look_up_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)


@pytest.fixture
def encode():
    def encode(image, format="PNG", **options):
        file = io.BytesIO()
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image.save(file, format, **options)
        return file.getvalue()

    return encode


@pytest.fixture
def lay_out(tmp_path):
    """Write {name: bytes} as a folder or, if `name` ends in .zip, as a zip."""

    def lay_out(files, name="my data"):
        root = tmp_path / name
        root.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".zip"):
            with zipfile.ZipFile(root, "w") as archive:
                for member, content in files.items():
                    archive.writestr(member, content)
            return root
        for member, content in files.items():
            (root / member).parent.mkdir(parents=True, exist_ok=True)
            (root / member).write_bytes(content)
        return root

    return lay_out
