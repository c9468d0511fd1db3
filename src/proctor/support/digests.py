"""The SHA-256 of a short text, without `hashlib`, which takes milliseconds to load OpenSSL."""

import sys
from contextlib import suppress
from importlib import import_module

PYTHONS_OWN = "_sha2" if sys.version_info >= (3, 12) else "_sha256"
"""The module that `hashlib` itself falls back on. Some distributions leave it out."""
LONG = 1 << 18
"""From this many bytes on, OpenSSL makes up for its loading."""


def sha256(data: bytes) -> str:
    """Returns the digest in hexadecimal."""
    if len(data) < LONG:
        with suppress(ImportError):
            return str(import_module(PYTHONS_OWN).sha256(data).hexdigest())
    import hashlib

    return hashlib.sha256(data).hexdigest()
