"""`proctor tune`: checks its flags, runs the search, and prints or writes what it found."""

import os
import shutil
import time
from pathlib import Path

from msgspec.structs import replace
from tomlkit.exceptions import TOMLKitError

from proctor.cli import loading
from proctor.cli.layers import FILE_NAME, settings_of
from proctor.cli.parser import parse
from proctor.cli.run import check_flags
from proctor.execution import guard
from proctor.model.errors import ExitCode, Interrupted, NothingSelected, ProctorError
from proctor.reports import terminal
from proctor.reports.files import check_writable, write_reports
from proctor.settings.flags import FLAGS, NOT_FOR_TUNE
from proctor.settings.parts import Layer, Reporting, Settings, changed
from proctor.sources.target import Target, pinned_flags
from proctor.state import folders
from proctor.support import messages
from proctor.tuning import records, table
from proctor.tuning.document import Document
from proctor.tuning.earlier import with_earlier
from proctor.tuning.overrides import Table, overrides_of
from proctor.tuning.records import Entries, Request, Tuning
from proctor.tuning.search import Given, Row, Search
from proctor.tuning.trials import Trials

FIELDS = {
    records.PARALLEL: "jobs",
    records.SPLIT: "split",
    records.BATCH: "batch",
    records.WARM: "warm",
    records.JOBS_PER_GPU: "jobs_per_gpu",
}
"""The keys of `[run]` that are tuned, and their fields."""
NEUTRAL = {
    records.PARALLEL: 1,
    records.SPLIT: False,
    records.BATCH: False,
    records.WARM: 0,
    records.JOBS_PER_GPU: 1,
}
REPORTS = ("json", "junit", "junit_brief", "html")


def execute(settings: Settings) -> int:
    typed = parse(settings.argv)
    _check_flags(settings, typed)
    document = Document(settings.origin.found_file or FILE_NAME, settings.origin.profile)
    if settings.query.write:
        document.check_writable()
    reporting = Reporting(**{field: typed[field] for field in REPORTS if field in typed})
    check_writable(replace(settings, reporting=reporting))
    targets = loading.load(settings, messages.console_stream())
    tuner = _Tuner(settings, typed, document, targets)
    scratch = folders.new_run(Path(settings.reporting.state_dir))
    # Only here is anything built. The log of a failed build stays in the folder.
    for target in targets:
        if target.builds:
            target.prepare([], scratch)
    try:
        code = tuner.search(scratch)
        guard.on_stop(lambda _: None)
        tuner.conclude(reporting)
        return code
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _check_flags(settings: Settings, typed: Layer) -> None:
    check_flags(settings)
    for flag in FLAGS:
        if flag.field in typed.keys() & NOT_FOR_TUNE and flag.spellings:
            raise ProctorError(f"{flag.name} does not go with tune; leave it out")
    if settings.execution.exact:
        raise ProctorError(
            "the settings have exact = true, which ignores all that tune finds; take it out"
        )
    if settings.selection.shard:
        raise ProctorError("tune must see all cases of a program; run it without a shard")


class _Tuner:
    """Joins the search to the command line and the settings file."""

    def __init__(
        self, settings: Settings, typed: Layer, document: Document, targets: list[Target]
    ) -> None:
        self._settings, self._document = settings, document
        pinned = parse(["run", *pinned_flags(targets)])
        self._typed = {**pinned, **typed, "settings_file": document.path}
        self._declared: Entries = {}
        self._search: Search | None = None
        self._thread_variables = [
            name for name in records.THREAD_VARIABLES if name not in os.environ
        ]
        try:
            self._given = self._find_given(targets)
            every_key = Tuning(dict.fromkeys([*FIELDS, records.THREADS], 1))
            self._settings_for(Request(tuning=every_key, limit=0))
        except (ProctorError, TOMLKitError):
            raise ProctorError(
                f"tune cannot add to {document.path} as it is laid out; write its tables as "
                "[run], [[override]] and [profile.NAME.run]"
            ) from None

    def search(self, scratch: Path) -> int:
        """Runs the search until it ends or a signal comes. Returns the exit code."""
        trials = Trials(self._settings_for, scratch, is_shown=self._settings.reporting.verbose)
        self._search = Search(self._given, trials.run, time.monotonic, self._show)
        terminal.show([table.HEADING])
        try:
            self._search.run()
        except Interrupted as interruption:
            return interruption.exit_code
        return ExitCode.OK

    def conclude(self, reporting: Reporting) -> None:
        """Prints the best checked settings, and writes them and the reference's reports."""
        search, document = self._search, self._document
        assert search
        if search.reference and (report := search.reference.trial.report):
            write_reports(report, reporting)
        lines = [""] if search.is_finished else ["", "The search ended early."]
        tuning = search.kept[-1].tuning if search.kept else Tuning()
        is_tuned = tuning != Tuning()
        if not (search.reference and search.kept and (is_tuned or search.is_finished)):
            terminal.show([*lines, "No setting has been checked, so none is changed."])
            return
        terminal.show([*lines, *table.conclusion(search.reference, search.kept[-1], is_tuned)])
        values, overrides = self._written(tuning)
        if is_tuned:
            terminal.show([*self._caveats(), ""])
        messages.write(messages.console_stream(), document.fragment(values, overrides))
        text = document.merged(values, overrides)
        if self._settings.query.write and text != document.text:
            document.write(text)
            terminal.show(["", f"# Written to {document.path}"])
        elif text != document.text:
            terminal.show(["", f"# --write merges this into {document.path}"])

    def _caveats(self) -> list[str]:
        lines = []
        if fixed := [f"--{key}" for key in FIELDS if FIELDS[key] in self._typed]:
            lines.append(f"Keep giving {' and '.join(fixed)}, since your flags are not written.")
        if self._has_selection():
            lines.append("They are checked for the selected tests only, and hold for all.")
        return lines

    def _has_selection(self) -> bool:
        """Returns whether the command line or a variable leaves out some tests or cases."""
        given = self._typed.keys() | {"filter", "inherited_filter"}
        return bool(given & changed(self._settings.selection).keys() - {"batch", "split"})

    def _show(self, row: Row) -> None:
        if row.trial.error and not self._declared:
            raise (NothingSelected if row.trial.selects_nothing else ProctorError)(row.trial.error)
        self._declared = self._declared or row.trial.entries
        terminal.show([table.line_of(row, self._declared)])

    def _find_given(self, targets: list[Target]) -> Given:
        untuned = self._settings_with(self._document.merged({}, []), {})
        without_file = self._settings_with("", {"profile": None, "exact": False})
        fixed = {key for key, field in FIELDS.items() if field in self._typed}
        departures = {key: int(self._typed[FIELDS[key]]) for key in fixed}
        if self._typed.get("split"):
            departures[records.BATCH] = 1
        resources = self._settings.resources
        has_level = "CTEST_PARALLEL_LEVEL" in os.environ or without_file.resources.jobs is not None
        if has_level or resources.gpus or resources.slurm:
            fixed.add(records.PARALLEL)
        if not (resources.gpus or resources.slurm):
            fixed.add(records.JOBS_PER_GPU)
        if records.THREAD_VARIABLES[0] in os.environ:
            fixed.add(records.THREADS)
        departures.pop(records.PARALLEL, None)
        divides = resources.jobs not in (None, 1) and any(t.has_bare_program for t in targets)
        if divides and records.PARALLEL in fixed:
            departures[records.PARALLEL] = resources.jobs or len(os.sched_getaffinity(0))
        asked = untuned.execution
        has_isolation = any(override.written.isolate for override in asked.overrides)
        own_jobs = resources.jobs if records.PARALLEL not in fixed else None
        return Given(
            fixed=fixed | departures.keys(),
            departures={key: n for key, n in departures.items() if n != NEUTRAL[key]},
            isolates=bool(asked.isolate or asked.isolate_matching or has_isolation),
            most_jobs=own_jobs if own_jobs != 1 else None,
            budget=self._settings.query.budget,
        )

    def _written(self, tuning: Tuning) -> tuple[dict[str, int | bool], list[Table]]:
        """Returns the keys of `[run]` and the overrides. A key that did not pay is turned off."""
        values: dict[str, int | bool] = {}
        for key, neutral in NEUTRAL.items():
            if key in tuning.values:
                values[key] = type(neutral)(tuning.values[key])
            elif key not in self._given.fixed and self._document.value(key) not in (None, neutral):
                values[key] = neutral
        if records.PARALLEL in tuning.values and not self._given.most_jobs:
            values[records.PARALLEL] = 0
        new = overrides_of(tuning, self._declared, self._thread_variables)
        judged = self._declared if self._can_judge_earlier() else {}
        return values, with_earlier(new, self._document.tuned_overrides, judged)

    def _can_judge_earlier(self) -> bool:
        """Returns whether the search tries all that the file's tuned overrides may be there for."""
        document = self._document
        for key, neutral in NEUTRAL.items():
            untried = document.values_of_heirs(key)
            if key in self._given.fixed:
                untried.append(document.value(key))
            if any(value not in (None, neutral) for value in untried):
                return False
        return not self._has_selection()

    def _settings_for(self, request: Request) -> Settings:
        text = self._document.merged(*self._written(request.tuning or Tuning()))
        if request.tuning is not None:
            return self._settings_with(text, {})
        undone = {flag.field: None for flag in FLAGS if flag.is_departure}
        settings = self._settings_with(text, {**undone, "exact": True})
        return replace(settings, resources=replace(settings.resources, jobs_only_for_entries=True))

    def _settings_with(self, text: str, changes: Layer) -> Settings:
        """Returns a run's settings, with `text` for the file's. A change to None drops a flag."""
        flags = {**self._typed, **changes, "settings_text": text}
        return settings_of("tune", {key: one for key, one in flags.items() if one is not None})
