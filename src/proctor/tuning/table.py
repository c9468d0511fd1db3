"""Words what `tune` has tried, and what it has found."""

from collections.abc import Iterable, Iterator

from proctor.reports.text import counted, headline, one_line, span
from proctor.support.names import some
from proctor.tuning.records import Entries, Place
from proctor.tuning.reference import Reference
from proctor.tuning.search import Checked, Conclusion, Row

HEADING = f"{'Tried':<36}{'Time':>13}{'Exceptions':>12}  Result"


def line_of(row: Row, declared: Entries) -> str:
    trial, result = row.trial, row.conclusion.value
    time = span(trial.seconds) if trial.is_complete else f"> {span(trial.seconds)}"
    if row.conclusion is Conclusion.REFERENCE:
        assert trial.report
        result += f", with {counted(len(trial.report.tests), 'test')}"
        result += ". These fail" if row.places else ""
    if row.places:
        result += f": {_names(row.places, {**trial.entries, **declared})}"
    elif trial.error:
        result += f": {headline(trial.error)}"
    return f"{row.label:<35} {time:>13}{len(row.tuning.places):>12}  {result}"


def conclusion(reference: Reference, best: Checked, is_tuned: bool) -> Iterator[str]:
    entries = reference.trial.entries
    flaky = [(key, case) for key, cases in reference.flaky.items() for case in sorted(cases)]
    if flaky:
        yield f"Flaky as declared, and left so: {_names(flaky, entries)}"
    if reference.excused:
        names = _names(sorted(reference.excused), entries)
        yield f"Your own flags or overrides change the verdict of {names}"
    if not is_tuned:
        yield "No setting was shown to save a tenth of the time and keep every verdict."
        return
    declared, tuned = span(min(reference.times)), span(best.seconds)
    yield f"The tests take {declared} as declared, and {tuned} with these settings."


def _names(places: Iterable[Place], entries: Entries) -> str:
    names = (case or (entries[key].name if key in entries else key) for key, case in places)
    return one_line(some(list(dict.fromkeys(names))))
