"""What is particular to each project, as data: presets.json, and the user's `--components` file."""

import os
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from proctor.model.errors import ProctorError

BUILT_IN = os.path.join(os.path.dirname(__file__), "presets.json")
EVERY_PROJECT = "*"

_Record = TypeVar("_Record")


class Project(Struct, forbid_unknown_fields=True):
    """How to run one payload or TheRock component. Texts may hold placeholders."""

    folder: str = ""
    tier_folders: dict[str, str] = {}
    paths: dict[str, list[str]] = {}
    env: dict[str, str | int | float | None] = {}
    preflight: str | None = None
    requires_preflight: bool = False
    attempts: Annotated[int, Meta(ge=1, le=1000)] = 1
    timeout: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    serial: bool = False
    install_option: str | None = None

    @property
    def install_hint(self) -> str:
        return f", configured with -D{self.install_option}" if self.install_option else ""


class Binary(Struct, forbid_unknown_fields=True):
    seed_flag: str | None = None
    token_marker: Annotated[str, Meta(min_length=1)] | None = None


class Presets(Struct, forbid_unknown_fields=True):
    """Records stay plain data until they are needed, since most runs need none."""

    version: Literal[1] = 1
    tiers: list[str] = []
    payloads: dict[str, dict[str, Any]] = {}
    components: dict[str, dict[str, Any]] = {}
    binaries: dict[str, dict[str, Any]] = {}

    def payload(self, name: str) -> Project:
        return _project(self.payloads, name)

    def component(self, name: str) -> Project:
        return _project(self.components, name)

    def binary(self, name: str) -> Binary:
        return msgspec.convert(self.binaries.get(name, {}), Binary)


def load_presets(user_file: str | None) -> Presets:
    with open(BUILT_IN, "rb") as file:
        built_in = msgspec.json.decode(file.read())
    if user_file is not None:
        built_in = _with_users(built_in, user_file)
    return msgspec.convert(built_in, Presets)


def _with_users(built_in: dict[str, Any], path: str) -> dict[str, Any]:
    from proctor.sources.documents import reader as documents

    users = _checked(documents.load(path, keep_spelling=True), Presets, path)
    sections: dict[str, type] = {"payloads": Project, "components": Project, "binaries": Binary}
    for section, kind in sections.items():
        for name, record in getattr(users, section).items():
            _checked(record, kind, f"{path}, {section}.{name}")
    users.tiers = [*built_in["tiers"], *users.tiers]
    return _overlay(built_in, msgspec.structs.asdict(users))


def _checked(data: object, kind: type[_Record], place: str) -> _Record:
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        keys = ", ".join(getattr(kind, "__struct_fields__", ()))
        raise ProctorError(f"{place}: {error}; the keys here are {keys}") from None


def _project(section: dict[str, dict[str, Any]], name: str) -> Project:
    record = _overlay(section[EVERY_PROJECT], section.get(name, {}))
    return msgspec.convert(record, Project, strict=False)


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Maps are merged key by key; any other value is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both_maps = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlay(base[key], value) if both_maps else value
    return merged
