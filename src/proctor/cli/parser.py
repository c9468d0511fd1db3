"""Reads a command line by the table of flags, `settings.flags`."""

import argparse
from typing import Any

from proctor.cli.ctest import spellings
from proctor.settings.flags import LOADING, RUNNING, Flag, flags_of

UNSUPPORTED_RCCL_FLAGS = (
    "--emit-results", "--db-push", "--results-dir", "--run-label", "--tag", "--tags",
    "--db-timeout", "--rccl-build-type", "--exec-mode",
)  # fmt: skip
POSITIONAL = "positional "
"""Before a field's name, it keeps a positional argument apart from flags with the same field."""


def parse(argv: list[str]) -> dict[str, Any]:
    """Returns what a command line gives, by field. Its first word is a valid command.

    `argv` and `arguments`, the words after `--`, are always there. Exits at --help or bad usage.
    """
    command, *words = argv
    end = words.index("--") if "--" in words else len(words)
    own = with_values_joined(words[:end], flags_of(command))
    if command in RUNNING:
        own = spellings.with_steps_as_flags(own)
    parser = _CommandParser(command, _flags_for(own, command))
    if refusal := _refusal(own, command):
        parser.exit(2, f"proctor: error: {refusal}\n")
    given = vars(parser.parse_intermixed_args(spellings.without_union_values(own)))
    for key in [key for key in given if key.startswith(POSITIONAL)]:
        field, value = key.removeprefix(POSITIONAL), given.pop(key)
        if value not in (None, []):
            given[field] = value + given[field] if field in given else value
    return {**given, "argv": argv, "arguments": words[end + 1 :]}


def add_flags(
    parser: argparse.ArgumentParser, flags: list[Flag]
) -> list[tuple[Flag, argparse.Action]]:
    """Adds rows to a parser, and returns each with its action."""
    # A group takes arguments twice as fast as a parser, which formats each one as a check.
    add = parser.add_argument_group(argument_default=argparse.SUPPRESS).add_argument
    added = []
    for flag in flags:
        if flag.spellings:
            action = add(*flag.spellings.split(), dest=flag.field, **_option_keywords(flag))
        else:
            action = add(POSITIONAL + flag.field, **_positional_keywords(flag))
        added.append((flag, action))
    return added


def _flags_for(words: list[str], command: str) -> list[Flag]:
    """Returns a command's rows, without those that have only long spellings and are not given."""
    given = {*words, *(word.partition("=")[0] for word in words)}
    return [
        flag
        for flag in flags_of(command)
        if not flag.spellings.startswith("--") or given.intersection(flag.spellings.split())
    ]


class _CommandParser(argparse.ArgumentParser):
    def __init__(self, command: str, flags: list[Flag]) -> None:
        super().__init__(prog=f"proctor {command}", usage=_usage(command), allow_abbrev=False)
        self._command = command
        add_flags(self, flags)

    def format_help(self) -> str:
        from proctor.cli.help_page import help_page

        return help_page(self._command, self.format_usage())


class _AppendToLists(argparse.Action):
    """Appends a value to each of the lists that `const` names."""

    def __call__(self, _: object, given: argparse.Namespace, value: object, *__: object) -> None:
        for field in self.const:
            setattr(given, field, [*getattr(given, field, ()), value])


def _option_keywords(flag: Flag) -> dict[str, Any]:
    value = flag.value
    if value.metavar is None:
        help_text = flag.help or argparse.SUPPRESS
        return {"action": "store_const", "const": value.when_bare, "help": help_text}
    keywords = _value_keywords(flag)
    if flag.also_sets:
        keywords.update(action=_AppendToLists, const=flag.fields)
    elif flag.repeats:
        keywords.update(action="append")
    elif value.when_bare is not None:
        keywords.update(nargs="?", const=value.when_bare)
    return keywords


def _positional_keywords(flag: Flag) -> dict[str, Any]:
    keywords = _value_keywords(flag)
    if not flag.is_required:
        keywords.update(nargs="*" if flag.repeats else "?", default=[] if flag.repeats else None)
    elif flag.repeats:
        keywords.update(nargs="+")
    return keywords


def _value_keywords(flag: Flag) -> dict[str, Any]:
    return {
        "type": flag.value.parse,
        "choices": flag.value.choices or None,
        "metavar": flag.value.metavar,
        "help": flag.help or argparse.SUPPRESS,
    }


def _usage(command: str) -> str:
    words = ["%(prog)s"]
    positionals = [flag for flag in flags_of(command) if not flag.spellings]
    for flag in positionals:
        word = f"{flag.value.metavar}..." if flag.repeats else f"{flag.value.metavar}"
        words.append(word if flag.is_required else f"[{word}]")
    words.append("[options]")
    if any(flag.field == "targets" for flag in positionals):
        words.append("[-- ARGS FOR TEST PROGRAMS]")
    return " ".join(words)


def with_values_joined(words: list[str], flags: list[Flag]) -> list[str]:
    """Returns the words with `--flag=value` wherever argparse could take the value for a flag."""
    joining = [flag.name for flag in flags if flag.value.may_start_with_dash]
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in joining:
            joined[-1] += "=" + word
        else:
            joined.append(word)
    return joined


def _refusal(words: list[str], command: str) -> str | None:
    """Returns the message for the first flag of another tool that proctor leaves out."""
    for word in words:
        flag = word.partition("=")[0]
        if flag in UNSUPPORTED_RCCL_FLAGS and command in LOADING:
            return (
                f"{flag} is not supported; leave it out "
                "(--json, --junit and the run folder hold the results and logs)"
            )
    return spellings.refusal(words)
