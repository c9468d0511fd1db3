"""The digest of a plan, by which a merge knows that its shards were divided alike."""

from collections.abc import Iterable

from proctor.support.digests import sha256


def plan_digest(count: int, shares: Iterable[Iterable[str]]) -> str:
    """Returns the digest of a division into `count` shards, from the ids of each one's tests."""
    text = "\0\0".join([str(count), *("\0".join(sorted(share)) for share in shares)])
    return sha256(text.encode(errors="backslashreplace"))[:16]
