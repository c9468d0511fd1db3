"""`proctor list --tokens`: rocFFT's accuracy tokens, and a benchmark's problems that lack one."""

import sys

from proctor import rocfft
from proctor.model.errors import ExitCode, ProctorError
from proctor.model.results import SCHEMA
from proctor.options import Options
from proctor.sources.rocm.conventions import has_flag
from proctor.sources.rocm.presets import load_presets
from proctor.support import messages

BENCHMARK_PREFIX = "Token:"


def execute(options: Options) -> int:
    if not options.tokens or len(options.targets) != 1:
        raise ProctorError("tokens come from one binary: proctor list --tokens BINARY [--covers F]")
    if options.include or options.exclude or options.gtest_filter or options.shard or options.tier:
        raise ProctorError("--tokens lists all of a binary's tokens; leave out the selection flags")
    benchmarked, failed_lines = _read_benchmarks(options.covers) if options.covers else ([], [])
    active = _active_tokens(options)
    document: dict[str, object] = {"schema": SCHEMA, "tokens": sorted(active)}
    shown = sorted(set(benchmarked) - active if options.covers else active)
    if options.covers:
        document["uncovered"] = shown
    if options.json:
        from proctor.reports.files import write_document
        from proctor.support.jsontext import encode_json

        write_document(options.json, encode_json(document))
    if options.json != "-":
        messages.write(sys.stdout, "".join(f"{token}\n" for token in shown))
    if options.covers:
        total = len(set(benchmarked))
        messages.write(sys.stderr, f"{len(shown)} of {total} tokens have no accuracy test\n")
    for line in failed_lines:
        messages.error(f"{options.covers}, line {line}: a benchmark failed: it printed no token")
    return ExitCode.TESTS_FAILED if failed_lines else ExitCode.OK


def _active_tokens(options: Options) -> set[str]:
    [binary] = options.targets
    preset = rocfft.preset_for(binary, load_presets(options.components))
    arguments = list(options.gtest_args)
    if options.seed is not None and preset.seed_flag and not has_flag(arguments, preset.seed_flag):
        arguments += [preset.seed_flag, str(options.seed)]
    return rocfft.active_tokens(binary, arguments, preset)


def _read_benchmarks(path: str) -> tuple[list[str], list[int]]:
    """The tokens, and the numbers of the lines that say "Token:" and nothing more."""
    from proctor.sources.documents.reader import read_text

    lines = enumerate(map(str.strip, read_text(path).split("\n")), start=1)
    tokens = {number: line.removeprefix(BENCHMARK_PREFIX).strip() for number, line in lines if line}
    if not tokens:
        raise ProctorError(f"{path} holds no token, so the benchmark has failed; run it again")
    for number, token in tokens.items():
        if len(token.split()) > 1:
            raise ProctorError(
                f"{path}, line {number}: {token[:60]!r} is not a token; give one token to a line, "
                f"as `grep {BENCHMARK_PREFIX}` takes them from a benchmark's output"
            )
    failed = [number for number, token in tokens.items() if not token]
    return [token for token in tokens.values() if token], failed
