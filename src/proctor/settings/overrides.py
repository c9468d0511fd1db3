"""An override of the settings file: which tests it is for, and what it changes."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from proctor.support.globs import parts_of

Text = Annotated[str, Meta(min_length=1)]
Texts = Text | Annotated[list[Text], Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, le=1_000_000)]
Variable = Annotated[str, Meta(pattern="^[^=]+$")]


class Effects(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What an override changes in a test. None leaves that as it is."""

    timeout: Annotated[float, Meta(ge=0, le=1_000_000_000)] | None = None
    retries: Count | None = None
    isolate: bool | None = None
    split: bool | None = None
    warm: bool | None = None
    serial: bool | None = None
    lock: Texts | None = None
    gpus: Count | Literal["all"] | None = None
    whole_gpu: bool | None = None
    env: dict[Variable, str | int] | None = None
    fail_regex: Texts | None = None
    skip: bool | None = None
    expect: Literal["pass", "fail", "flaky"] | None = None
    reason: Text | None = None
    allow_empty: bool | None = None
    driver: bool | None = None
    verdict: Literal["cases", "exit-code"] | None = None
    inputs: Text | list[Text] | None = None


class Written(Effects, frozen=True, kw_only=True):
    """Changes to the tests that match all of name, suite, label and arch."""

    name: Texts | None = None
    suite: Texts | None = None
    label: Texts | None = None
    arch: Texts | None = None
    literal: bool | None = None
    tuned: bool | None = None


class Override(Struct, frozen=True, eq=False):
    """An override as it was written, and where."""

    place: str
    """The file and the key of the override, for messages."""
    folder: str
    """The folder that its `inputs` are relative to."""
    written: Written

    def without_departures(self) -> Override:
        """Returns this override without `isolate = true`, for `--exact`."""
        if not self.written.isolate:
            return self
        return replace(self, written=replace(self.written, isolate=None))


def each(texts: str | list[str] | None) -> tuple[str, ...]:
    """Returns the texts of a key that may hold one, a list or none."""
    return (texts,) if isinstance(texts, str) else tuple(texts or ())


def globs_in(texts: str | list[str] | None) -> list[str]:
    """Returns the single globs of a key whose texts may each join several with colons."""
    return [part for text in each(texts) for part in parts_of(text)]
