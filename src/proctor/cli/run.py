"""`proctor run`: checks its flags, loads the targets and starts the session."""

from importlib import import_module
from pathlib import Path
from threading import Thread

from proctor.cli import loading
from proctor.cli.ctest import modes
from proctor.model.errors import ExitCode, ProctorError
from proctor.model.results import RunInfo, make_report
from proctor.reports.files import check_writable, write_reports
from proctor.settings.parts import Settings, changed
from proctor.sources.target import Target
from proctor.support import messages, tools


def execute(settings: Settings) -> int:
    return modes.execute(_execute, settings)


def remove_old_reports(settings: Settings) -> None:
    """Removes the reports that this run will write, so that no failure leaves an old green one."""
    if not settings.execution.dry_run:
        check_writable(settings)


def _execute(settings: Settings) -> int:
    remove_old_reports(settings)
    check_flags(settings)
    if settings.execution.dry_run:
        from proctor.running.preview import preview

        return preview(loading.load(settings, messages.console_stream()), settings)
    if settings.reporting.test_xml and settings.reporting.tree:
        from proctor.reports.ctest.testing_folder import renew_tag

        renew_tag(Path(settings.reporting.tree))
    if settings.execution.deadline is None:
        return _load_and_run(settings)
    from proctor.running.stopping import OutOfTime, watch_the_start

    try:
        watch_the_start(settings.execution)
        return _load_and_run(settings)
    except OutOfTime as late:
        info = RunInfo(complete=False, exit_code=late.exit_code, plan="", errors=[late.CAUSE])
        write_reports(make_report(info, [], []), settings.reporting)
        raise


def _load_and_run(settings: Settings) -> int:
    # Importing the rest of proctor takes about as long as `ctest` takes to list a tree.
    tools.while_waiting.append(lambda: import_module("proctor.running.session"))
    targets = loading.load(settings, messages.console_stream())
    _check_building_flags(targets, settings)
    if settings.building.skip_tests:
        return _only_build_and_cover(targets, settings)
    return _run(targets, settings)


def _check_building_flags(targets: list[Target], settings: Settings) -> None:
    if any(target.builds for target in targets):
        return
    given = changed(settings.building)
    if given.pop("skip_tests", False) and not settings.execution.coverage_report:
        raise ProctorError(
            "--skip-tests leaves nothing to do, since no TARGET is a suite config that could be "
            "built; leave it out, or add --coverage-report"
        )
    for name in given:
        messages.warn(f"--{name.replace('_', '-')} has no effect: no TARGET is a suite config")


def check_flags(settings: Settings) -> None:
    """Refuses flags that contradict each other, or that lack another."""
    execution, resources = settings.execution, settings.resources
    if settings.reporting.test_xml and settings.reporting.tree is None:
        raise ProctorError(
            "-T test writes Test.xml into a CTest tree; name one folder with a "
            "CTestTestfile.cmake, or use --junit FILE"
        )
    if execution.stop_on_rerun_failure and not settings.selection.rerun_failed:
        raise ProctorError("--stop-on-rerun-failure needs --rerun-failed; add that")
    if execution.retries is not None and execution.repeat and execution.repeat[0] != "until-fail":
        raise ProctorError("--retries and --repeat both say how often to retry; give one of them")
    has_devices = resources.gpus or resources.slurm
    if resources.jobs_per_gpu != 1 and not has_devices:
        raise ProctorError("--jobs-per-gpu needs --gpus; add --gpus auto")
    if resources.gpus_per_test and not has_devices:
        raise ProctorError("--gpus-per-test needs --gpus; add --gpus auto")
    if resources.slurm_args and not resources.slurm:
        raise ProctorError("--slurm-args needs --slurm; add --slurm NODES")
    if execution.test_load and resources.slurm:
        raise ProctorError("--test-load is for this machine; with --slurm, use -j")


def _run(targets: list[Target], settings: Settings) -> int:
    from proctor.running.session import Session
    from proctor.state import folders, journal

    state_dir, keys = Path(settings.reporting.state_dir), loading.RunKeys.of(settings)
    folder = (
        loading.earlier_run(settings)
        if settings.execution.resume
        else _new_folder(targets, settings)
    )
    log = journal.Journal(folder, append=settings.execution.resume)
    past = None if log.is_empty else journal.read(folder)
    if past is None:
        folders.clear(folder)
    # At once, lest a --resume after an early kill take up an older run.
    folders.remember(state_dir, folder, [keys.selection])
    # Removing an old run's logs waits for the disk, so it goes on beside the tests.
    pruning = Thread(target=folders.prune, args=[state_dir.absolute()])

    def begun() -> None:
        folders.remember(state_dir, folder, [keys.targets, None])
        pruning.start()

    try:
        return Session(targets, settings, log, past).run(begun)
    finally:
        folders.discard_if_unused(folder)
        if pruning.ident:
            pruning.join()
        else:
            folders.prune(state_dir)


def _new_folder(targets: list[Target], settings: Settings) -> Path:
    from proctor.state import folders

    workspaces = (target.workspace() for target in targets)
    wanted = settings.reporting.output or next(filter(None, workspaces), None)
    folder = (
        Path(wanted).absolute() if wanted else folders.new_run(Path(settings.reporting.state_dir))
    )
    folders.make(folder)
    return folder


def _only_build_and_cover(targets: list[Target], settings: Settings) -> int:
    folder = _new_folder(targets, settings)
    for target in targets:
        target.prepare([], folder)
        target.tear_down(folder)
    if settings.execution.coverage_report:
        from proctor.coverage import collect

        tests = [entry.as_test() for target in targets for entry in target.entries]
        collect.start(targets, tests, folder, settings)
        collect.finish(targets, tests, folder, settings)
    return ExitCode.OK
