"""`proctor bisect`: the earlier cases that make a case fail."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from proctor.bisecting.lookup import find_suspicion
from proctor.bisecting.search import LARGEST_SET, REPEATS, Cases, Finding, Kind, investigate
from proctor.bisecting.trials import Trials, is_failure
from proctor.errors import ExitCode
from proctor.options import Options
from proctor.reports import terminal
from proctor.reports.text import counted, one_line

CASES_SHOWN = 20


def execute(options: Options) -> int:
    suspicion = find_suspicion(Path(options.state_dir), options.name)
    name, earlier = one_line(suspicion.case), tuple(dict.fromkeys(suspicion.earlier))
    palette = terminal.Palette()

    def trial(cases: Cases) -> bool:
        status = trials.status_after(cases)
        if not options.quiet:
            company = f"after {counted(len(cases), 'case')}" if cases else "alone"
            terminal.show([f"  run {trials.count:>2}: {palette.status(status)} {company}"])
        return is_failure(status)

    with tempfile.TemporaryDirectory(prefix="proctor-bisect-") as scratch:
        trials = Trials(suspicion, options.timeout, Path(scratch))
        terminal.show([f"{name} failed after {counted(len(earlier), 'other case')}."])
        finding = investigate(earlier, trial)
    terminal.show(["", *_explain(name, finding, trials)])
    return ExitCode.OK if finding.kind is Kind.PLACED else ExitCode.TESTS_FAILED


def _explain(name: str, finding: Finding, trials: Trials) -> Iterator[str]:
    cases = finding.cases
    if finding.kind is Kind.UNRELIABLE:
        yield (
            f"{name} is merely unreliable: it failed {finding.failures_alone} of {REPEATS} runs "
            f"alone, and {finding.failures_after} of {REPEATS} after {counted(len(cases), 'case')}."
        )
        yield "No earlier case is shown to be the cause. --repeat until-fail:N may catch it again."
        return
    if finding.kind is Kind.FAILS_ALONE:
        yield f"{name} fails alone, in {REPEATS} runs of {REPEATS}, so it needs no earlier case."
        cases = ()
    else:
        yield f"{name} passes alone, and fails after {counted(len(cases), 'case')}:"
        yield from (f"  {one_line(case)}" for case in cases[:CASES_SHOWN])
    if len(cases) > CASES_SHOWN:
        yield f"  and {len(cases) - CASES_SHOWN:,} more"
    if len(cases) > LARGEST_SET:
        yield "With so many, the cause is what they add up to, such as a leak. Fewer may do."
    yield "This shows it:"
    yield f"  {one_line(trials.shell_command(cases))}"
