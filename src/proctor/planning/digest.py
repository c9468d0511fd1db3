"""The digest of a plan, by which a merge knows that its shards were divided alike."""

import hashlib
from collections.abc import Iterable


def plan_digest(count: int, shares: Iterable[Iterable[str]]) -> str:
    """Returns the digest of a division into `count` shards, from the ids of each one's tests."""
    text = "\0\0".join([str(count), *("\0".join(sorted(share)) for share in shares)])
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
