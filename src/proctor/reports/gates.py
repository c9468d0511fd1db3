"""`--min-passed` and `--fail-on-skip`: what makes a run red though no test failed."""

from collections.abc import Iterator

from proctor.model.results import Result
from proctor.model.test import Status
from proctor.reports.outcome import details_of, has_passed
from proctor.reports.text import counted, headline, one_line
from proctor.settings.parts import Execution

NAMES_SHOWN = 5


def unmet(results: list[Result], asked: Execution) -> Iterator[str]:
    if asked.min_passed:
        passes = list(filter(has_passed, results))
        idle = sum(details_of(result).ran_no_case for result in passes)
        if len(passes) - idle < asked.min_passed:
            aside = f", apart from {idle:,} that ran no case" if idle else ""
            yield (
                f"{counted(len(passes) - idle, 'test')} passed{aside}, and --min-passed asks for "
                f"{asked.min_passed:,}"
            )
    for pattern in asked.fail_on_skip:
        if found := _skips_matching(pattern, results):
            names = ", ".join(one_line(result.name) for result in found[:NAMES_SHOWN])
            yield (
                f"--fail-on-skip {pattern!r} matches {counted(len(found), 'skip')}: {names}"
                f"{', ...' if found[NAMES_SHOWN:] else ''} ({headline(found[0].message)})"
            )


def _skips_matching(pattern: str, results: list[Result]) -> list[Result]:
    from proctor.support.patterns.dialect import compile_pattern

    compiled = compile_pattern(pattern)
    assert compiled
    skips = (result for result in results if result.status is Status.SKIPPED)
    return [result for result in skips if compiled.search(result.message)]
