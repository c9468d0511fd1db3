"""Where a program keeps its strings: a small part of a file with GPU code or debug information."""

import mmap
import struct

_STRINGS = (b".dynstr\0", b".rodata\0")
_LITTLE_ENDIAN_64 = b"\x02\x01"
_HEADER = struct.Struct("<40xQ10xHHH")
_SECTION = struct.Struct("<I20xQQ")


def string_ranges(image: mmap.mmap) -> list[tuple[int, int]]:
    """All of the file, if its table of sections does not tell."""
    try:
        found = _named_ranges(image) if image[4:6] == _LITTLE_ENDIAN_64 else []
    except (struct.error, IndexError, OverflowError):
        found = []
    return found or [(0, len(image))]


def _named_ranges(image: mmap.mmap) -> list[tuple[int, int]]:
    table, entry_size, count, names_index = _HEADER.unpack_from(image)
    sections = [_SECTION.unpack_from(image, table + index * entry_size) for index in range(count)]
    names = sections[names_index][1]
    return [
        (start, start + size)
        for name, start, size in sections
        if image[names + name : names + name + 8] in _STRINGS and start + size <= len(image)
    ]
