"""Tells compiled programs from other files, and reads their tables of sections."""

import mmap
import os
import struct
import sys

from msgspec import Struct

MAGIC = b"\x7fELF"
SCRIPT_MAGIC = b"#!"
_LOADABLE_TYPES = (2, 3)
"""ET_EXEC and ET_DYN: programs and shared libraries, but no object files or core dumps."""
_LITTLE_ENDIAN_64 = b"\x02\x01"
_HEADER = struct.Struct("<40xQ10xHHH")
_SECTION = struct.Struct("<I20xQQ")
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_NAMING_TAGS = (1, 14, 15, 29)
"""DT_NEEDED, DT_SONAME, DT_RPATH and DT_RUNPATH, whose values are places in `.dynstr`."""
_FLAGS_TAG = 0x6FFFFFFB
_LONGEST_NAME = 64

Path = str | os.PathLike[str]


class Section(Struct, frozen=True):
    name: bytes
    start: int
    end: int


def is_elf(path: Path) -> bool:
    return _first_bytes(path).startswith(MAGIC)


def is_script(path: Path) -> bool:
    return _first_bytes(path).startswith(SCRIPT_MAGIC)


def is_elf_or_script(path: Path) -> bool:
    return _first_bytes(path).startswith((MAGIC, SCRIPT_MAGIC))


def is_loadable(path: Path) -> bool:
    """Returns whether the file is a compiled program or a shared library."""
    start = _first_bytes(path)
    return start.startswith(MAGIC) and int.from_bytes(start[16:], sys.byteorder) in _LOADABLE_TYPES


def mapped(path: Path) -> mmap.mmap:
    """Maps a file into memory for reading."""
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)


def sections(image: mmap.mmap) -> list[Section]:
    """Returns the sections that lie inside a 64-bit file, or none if its table is damaged."""
    if image[4:6] != _LITTLE_ENDIAN_64:
        return []
    try:
        table, entry_size, count, names_index = _HEADER.unpack_from(image)
        rows = [_SECTION.unpack_from(image, table + index * entry_size) for index in range(count)]
        _, names_start, _ = rows[names_index]
    except (struct.error, IndexError, OverflowError):
        return []
    return [
        Section(_name_at(image, names_start + name_offset), start, start + size)
        for name_offset, start, size in rows
        if start + size <= len(image)
    ]


def string_ranges(image: mmap.mmap) -> list[tuple[int, int]]:
    """Returns the byte ranges that hold a program's strings, or else the whole file.

    They are a small part of a file that has GPU code or debug information.
    """
    found = [one for one in sections(image) if one.name in (b".dynstr", b".rodata")]
    return [(one.start, one.end) for one in found] or [(0, len(image))]


def linking(path: Path) -> tuple[object, ...] | None:
    """Returns all in a program that decides which libraries it gets, or None if that is unclear."""
    try:
        with mapped(path) as image:
            named = {one.name: one for one in sections(image)}
            dynamic, strings = named[b".dynamic"], named[b".dynstr"]
            facts: list[object] = [image[:20]]  # Its class, ABI, type and machine.
            for tag, value in _DYNAMIC_ENTRY.iter_unpack(image[dynamic.start : dynamic.end]):
                if tag in _NAMING_TAGS:
                    start = strings.start + value
                    facts.append((tag, image[start : image.find(b"\0", start)]))
                elif tag == _FLAGS_TAG:
                    facts.append((tag, value))
            return tuple(facts)
    except (OSError, ValueError, KeyError, OverflowError, struct.error):
        return None


def _name_at(image: mmap.mmap, offset: int) -> bytes:
    return image[offset : offset + _LONGEST_NAME].partition(b"\0")[0]


def _first_bytes(path: Path) -> bytes:
    """Returns a file's magic number and ELF type, or nothing unless it is a readable file."""
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(18)
    except OSError:
        return b""
