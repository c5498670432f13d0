"""Checks of files whose content is known in advance."""

import hashlib

from isolect.errors import IsolectError


def checked(content: bytes, sha256: str, where: object) -> bytes:
    if (found := hashlib.sha256(content).hexdigest()) != sha256:
        raise IsolectError(
            f"{where} is not the published data: its content has SHA-256 {found}, not {sha256}. "
            "Replace it with a fresh copy."
        )
    return content
