"""Writing JSON."""

import msgspec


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
