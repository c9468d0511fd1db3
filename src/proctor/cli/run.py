"""`proctor run`."""

from importlib import import_module
from pathlib import Path

from proctor.cli import loading
from proctor.model.errors import ExitCode, ProctorError
from proctor.options import Options
from proctor.sources.target import Target
from proctor.support import tools


def execute(options: Options) -> int:
    _check_flags(options)
    if options.dry_run:
        from proctor.running.preview import preview

        return preview(loading.load(options), options)

    from proctor.reports.files import check_writable

    # First of all, so that no failure below can leave an earlier run's green report in place.
    check_writable(options)
    keys = loading.RunKeys.of(options)
    targets = _load_beside_imports(options)
    if options.skip_tests:
        return _only_build_and_cover(targets, options)
    return _run(targets, options, keys)


def _load_beside_imports(options: Options) -> list[Target]:
    """Loading mostly waits for `ctest`, and the engine takes about as long to import."""
    tools.while_waiting.append(lambda: import_module("proctor.running.session"))
    try:
        return loading.load(options)
    finally:
        tools.while_waiting.clear()


def _check_flags(options: Options) -> None:
    if options.stop_on_rerun_failure and not options.rerun_failed:
        raise ProctorError("--stop-on-rerun-failure needs --rerun-failed; add that")
    if options.retries is not None and options.repeat and options.repeat[0] != "until-fail":
        raise ProctorError("--retries and --repeat both say how often to retry; give one of them")
    if options.jobs_per_gpu != 1 and not (options.gpus or options.slurm):
        raise ProctorError("--jobs-per-gpu needs --gpus; add --gpus auto")
    if options.slurm_args and not options.slurm:
        raise ProctorError("--slurm-args needs --slurm; add --slurm NODES")


def _run(targets: list[Target], options: Options, keys: loading.RunKeys) -> int:
    from proctor.running.session import Session
    from proctor.state import folders, journal

    state_dir = Path(options.state_dir)
    folder = loading.earlier_run(options, keys) if options.resume else _new_folder(targets, options)
    log = journal.Journal(folder, append=options.resume)
    past = None if log.is_empty else journal.read(folder)
    if past is None:
        folders.clear(folder)
    # At once, lest a --resume after an early kill take up an older run.
    folders.remember(state_dir, folder, [keys.selection])
    try:
        session = Session(targets, options, log, past)
        return session.run(lambda: folders.remember(state_dir, folder, [keys.targets, None]))
    finally:
        folders.discard_if_unused(folder)
        folders.prune(state_dir)


def _new_folder(targets: list[Target], options: Options) -> Path:
    from proctor.state import folders

    wanted = options.output or next(filter(None, (t.workspace() for t in targets)), None)
    folder = Path(wanted).absolute() if wanted else folders.new_run(Path(options.state_dir))
    folders.make(folder)
    return folder


def _only_build_and_cover(targets: list[Target], options: Options) -> int:
    folder = _new_folder(targets, options)
    for target in targets:
        target.prepare([], folder)
        target.tear_down(folder)
    if options.coverage_report:
        from proctor.coverage import collect

        tests = [test for target in targets for test in target.tests]
        collect.start(targets, tests, folder, options)
        collect.finish(targets, tests, folder, options)
    return ExitCode.OK
