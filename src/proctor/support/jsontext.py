"""Writing JSON."""

import os
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

ITEMS_IN_A_PIECE = 20_000


def encode_json(document: object) -> bytes | bytearray:
    try:
        buffer = bytearray()
        msgspec.json.Encoder().encode_into(document, buffer)
        buffer += b"\n"
        return buffer
    except UnicodeEncodeError:
        # A path or an argument that is not UTF-8.
        import json

        text = json.dumps(msgspec.to_builtins(document), ensure_ascii=False)
        return text.encode(errors="replace") + b"\n"


def json_pieces(record: msgspec.Struct, field: str) -> Iterator[bytes | bytearray]:
    """As `encode_json`, without ever holding all the text of the list in this field."""
    items = getattr(record, field, ())
    if len(items) <= ITEMS_IN_A_PIECE:
        yield encode_json(record)
        return
    gap = os.urandom(16).hex()
    before, _, after = encode_json(replace(record, **{field: [gap]})).partition(
        b'"%s"' % gap.encode()
    )
    yield before
    for start in range(0, len(items), ITEMS_IN_A_PIECE):
        yield b"," * bool(start) + encode_json(items[start : start + ITEMS_IN_A_PIECE])[1:-2]
    yield after
