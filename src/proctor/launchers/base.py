"""Takes the launchers of `known` off a command, and puts them back."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from msgspec import Struct

from proctor.launchers.known import ENV, Syntax, name_of, syntax_of
from proctor.model.command import Command, Dialect, Environment, Launcher, Mpi, Wrapper, WrapperKind

Words = tuple[str, ...]

TOOL_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin")
TOOL_NAMES = (
    r"(python|pypy|perl|ruby|lua|luajit|tclsh|node|java|julia|Rscript|dotnet|pwsh|(ba|da|z|k|c)?sh"
    r"|cmake|ctest|cpack|g?make|ninja|env|mpirun|mpiexec|srun)[\d.]*(-real)?"
)
"""Interpreters and build tools, which are never a project's own program."""


class Option(Struct, frozen=True):
    """One of a launcher's options, as its row reads it."""

    name: str
    values: Words
    end: int
    """The place of the first word after it."""
    is_certain: bool
    """If not, that word may be its value."""


def unwrap(command: Command) -> Command:
    """Returns the command with its launchers moved from `argv` to `launchers`.

    A launcher whose program cannot be told for certain stays in `argv`, like any script.
    """
    argv = command.argv
    launchers = list(command.launchers)
    has_moved = False
    path = dict(command.env).get("PATH") if syntax_of(argv) else None
    while (syntax := syntax_of(argv)) and (place := _program(argv, syntax, command.cwd, path)):
        has_moved = has_moved or any(re.match(syntax.moves, word) for word in argv[:place])
        if has_moved and not os.path.isabs(argv[place]):
            break
        if syntax.kind is None and any(isinstance(one, Mpi) for one in launchers):
            break
        launchers.append(_launcher(argv[:place], syntax))
        argv = argv[place:]
    if argv is command.argv:
        return command
    return Command(argv, command.cwd, command.env, command.inherits_stdin, tuple(launchers))


def wrapped(
    launchers: Sequence[Launcher], argv: Sequence[str], needed: Environment = ()
) -> list[str]:
    """Returns `argv` behind its launchers.

    `needed` are variables that must reach the program even through `env -i`.
    """
    words: list[str] = []
    for launcher in launchers:
        if isinstance(launcher, Mpi):
            from proctor.launchers.mpi.launch import launcher_words

            words += launcher_words(launcher, needed)
        else:
            words += launcher.argv
            if syntax_of(launcher.argv) is ENV and {"-", "-i", "--ignore-environment"} & set(words):
                words += (f"{name}={value}" for name, value in needed if value is not None)
    return [*words, *argv]


def read_option(words: Sequence[str], place: int, syntax: Syntax) -> Option:
    """Returns the option that begins with the word at `place`."""
    word, known = words[place], _value_counts(syntax)
    name, equals, joined = word.lstrip("-").partition("=")
    values = [joined] if equals else []
    if syntax.joins_values and name not in known and known.get(word[1:2]):
        name, values = word[1], [word[2:]]
    end = place + 1
    while len(values) < known.get(name, 0) and end < len(words):
        if values and "=" in values[0] and name in syntax.pair_setters.split():
            break
        values.append(words[end])
        end += 1
    return Option(name, tuple(values), end, is_certain=bool(values) or not name or name in known)


def variables_set_by(options: Sequence[str], syntax: Syntax) -> Environment:
    """Returns the variables that a launcher's options give to its ranks."""
    assignments: list[str] = []
    for option in _options(options, syntax):
        if option.name in (*syntax.setters.split(), *syntax.pair_setters.split()):
            assignments.append("=".join(option.values))
        elif option.name in syntax.list_setters.split():
            assignments += ",".join(option.values).split(",")
    if syntax.takes_assignments:
        assignments += options
    found = (re.fullmatch(r"(\w+)=(.*)", text, re.DOTALL) for text in assignments)
    return tuple((match[1], match[2]) for match in found if match)


def locate(word: str, cwd: str | None, path: str | None = None) -> str | None:
    """Returns the file that a launcher would start for this word."""
    if "/" not in word:
        return _on_path(word, path)
    file = os.path.join(cwd or "", word)
    return file if os.access(file, os.X_OK) and os.path.isfile(file) else None


def is_system_tool(program: str) -> bool:
    """Returns whether the program is an interpreter, a build tool or a part of the system."""
    places = map(os.path.split, (program, os.path.realpath(program)))
    return any(top in TOOL_FOLDERS or re.fullmatch(TOOL_NAMES, name) for top, name in places)


@lru_cache(maxsize=1024)
def _on_path(name: str, path: str | None) -> str | None:
    return None if name.isdecimal() or "=" in name else shutil.which(name, path=path)


@cache
def _value_counts(syntax: Syntax) -> dict[str, int]:
    """Returns the most values that each known option takes."""
    names = {
        0: syntax.switches,
        1: f"{syntax.valued} {syntax.counts} {syntax.setters} {syntax.list_setters}",
        2: f"{syntax.pairs} {syntax.pair_setters}",
    }
    return {name: count for count, spaced in names.items() for name in spaced.split()}


def _options(words: Sequence[str], syntax: Syntax) -> Iterator[Option]:
    place = 0
    while place < len(words):
        if words[place].startswith("-"):
            option = read_option(words, place, syntax)
            yield option
            place = option.end
        else:
            place += 1


def _program(
    argv: Words, syntax: Syntax, cwd: str | None, path: str | None, start: int = 0
) -> int | None:
    """Returns the place of the program among a launcher's arguments, if that is certain."""
    starts_ranks = syntax.kind is None
    if starts_ranks and ":" in argv:
        return None
    place, is_certain = start or len(name_of(argv).split()), True
    while place < len(argv) and not re.match(syntax.opaque, word := argv[place]):
        if word.startswith("-"):
            option = read_option(argv, place, syntax)
            place, is_certain = option.end, option.is_certain
        elif locate(word, cwd, path):
            if starts_ranks and not is_certain and _program(argv, syntax, cwd, path, place + 1):
                return None  # It may be the option's value, and the later one the program.
            return place if is_certain or "/" in word else None
        elif starts_ranks and is_certain and locate(f"./{word}", cwd):
            return place
        elif starts_ranks and is_certain and not syntax.takes_assignments:
            return None  # A program that only the launcher finds. What follows is its arguments.
        else:
            place, is_certain = place + 1, True
    return None


def _launcher(words: Words, syntax: Syntax) -> Launcher:
    if syntax.kind is not None:
        is_single = any(re.match(syntax.single, word) for word in words)
        return Wrapper(words, WrapperKind.SINGLE if is_single else syntax.kind)
    program, options, ranks = words[0], words[1:], 0
    for option in _options(options, syntax):
        if option.name in syntax.counts.split():
            count = "".join(option.values)
            ranks = int(count) if count.isdecimal() else 0
    variables = variables_set_by(options, syntax)
    return Mpi(ranks, program, Dialect.AS_WRITTEN, options, variables=variables)
