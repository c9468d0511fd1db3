"""`proctor merge`: one report from the results of shards."""

from pathlib import Path

from proctor.model.errors import ProctorError
from proctor.model.result_file import read_report
from proctor.model.results import Report
from proctor.options import Options
from proctor.planning.shards.merge import Part, merge
from proctor.reports import files
from proctor.reports.summary import print_summary


def execute(options: Options) -> int:
    _spare_shards(options)
    files.check_writable(options)
    parts = [Part(file, _read(Path(file))) for file in options.result_files]
    report = merge(parts, options.fail_on_flaky)
    report.run.command = ["proctor", *options.argv]
    report.run.cwd = str(Path.cwd())
    print_summary(report, options)
    files.write_reports(report, options)
    return report.run.exit_code


def _spare_shards(options: Options) -> None:
    """`proctor merge --json *.json` must not cost the user the first shard's result."""
    for path in filter(None, (options.json, options.junit, options.html)):
        try:
            shard = read_report(path).run.shard if Path(path).is_file() else None
        except ProctorError:
            continue
        if shard is not None:
            raise ProctorError(
                f"{path} is the result of shard {shard.index}/{shard.count}, and would be "
                "overwritten; give the merged report a name of its own"
            )


def _read(file: Path) -> Report:
    """Paths become absolute, since the shards have different run folders."""
    report = read_report(file)
    folder = _run_folder(file.absolute(), report)
    for result in report.tests:
        if result.log:
            result.log = str(Path(folder, result.log))
        if result.details:
            result.details.attachments = [str(folder / path) for path in result.details.attachments]
    return report


def _run_folder(file: Path, report: Report) -> Path:
    """A run folder that was copied from another machine lies beside its result, or holds it."""
    recorded = Path(report.run.folder)
    log = next((result.log for result in report.tests if result.log), None)
    places = (file.parent / recorded.name, file.parent) if log else ()
    return next((place for place in places if Path(place, log or "").is_file()), recorded)
