"""`proctor report`: shows a past run again, or writes its reports."""

from pathlib import Path

from proctor.model.errors import ExitCode
from proctor.model.result_file import read_report
from proctor.model.results import Report
from proctor.options import Options
from proctor.reports import files, outcome
from proctor.reports.summary import print_summary
from proctor.state import folders, journal


def execute(options: Options) -> int:
    files.check_writable(options)
    report = _read(options)
    print_summary(report, options)
    files.write_reports(report, options)
    passed = outcome.verdict(report, outcome.failures(report, options)) == "passed"
    return ExitCode.OK if passed else ExitCode.TESTS_FAILED


def _read(options: Options) -> Report:
    if options.run_folder is None:
        return journal.read_report(folders.last_run(Path(options.state_dir)))
    place = Path(options.run_folder)
    return read_report(place) if place.is_file() else journal.read_report(place)
