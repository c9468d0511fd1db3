"""What is kept with a result: its own part of a shared log, its files, and how to repeat it."""

import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from proctor.execution.jobs import Outcome
from proctor.execution.output import log_name
from proctor.frameworks.gtest.trace import Ending
from proctor.model.results import Result, details_for
from proctor.model.test import FAILURES, Test
from proctor.options import Options

CASE_MARK = b"[ RUN      ] %s\n"
KEPT_OPTIONS = (
    "build_config", "components", "categories", "tier", "timeout", "gpus", "resource_spec_file",
    "slurm", "slurm_args", "system", "build_dir", "mpi_args", "jobs_per_gpu", "state_dir",
    "no_build", "mpich", "skip_mpi_check", "skip_unavailable",
)  # fmt: skip


def cut_own_log(folder: Path, result: Result, ran: list[str], position: int) -> None:
    """Stdout is no evidence, so where GoogleTest's marks are missing the whole log stays."""
    if result.log is None or result.process is None:
        return
    with suppress(OSError):
        output = (folder / result.log).read_bytes()
        start = output.find(CASE_MARK % ran[position].encode()) if position else 0
        is_last = position + 1 == len(ran)
        end = len(output) if is_last else output.find(CASE_MARK % ran[position + 1].encode(), start)
        name = log_name(result.process, result.name)
        if 0 <= start < end and name != result.log:
            (folder / name).write_bytes(output[start:end])
            result.log = name


def attach_files(folder: Path, test: Test, result: Result) -> None:
    extras = test.extras
    if extras.measurements:
        details_for(result).measurements = dict(extras.measurements)
    files = extras.attachments + (
        extras.attachments_on_failure if result.status in FAILURES else ()
    )
    if result.process is None:
        return
    home = Path("attachments", Path(log_name(result.process, test.name)).stem)
    for index, file in enumerate(dict.fromkeys(files)):
        details, name = details_for(result), os.path.basename(file)
        copy = home / (f"{index}-{name}" if str(home / name) in details.attachments else name)
        try:
            (folder / home).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / copy)
            details.attachments.append(str(copy))
        except OSError as error:
            note = f"cannot attach {file}: {error.strerror or error}"
            result.message = f"{result.message}\n{note}".strip()


def case_counts(outcome: Outcome) -> dict[str, str]:
    """Of an entry that ran whole."""
    counts: dict[str, int] = {}
    if outcome.ranks:
        from proctor.judging import ranks

        counts = ranks.case_counts(outcome.ranks)
    elif outcome.trace:
        endings = [case.ending for case in outcome.trace.cases]
        passed, skipped = endings.count(Ending.PASSED), endings.count(Ending.SKIPPED)
        counts = {"passed": passed, "failed": len(endings) - passed - skipped, "skipped": skipped}
    return {f"cases {ending}": str(number) for ending, number in counts.items()}


class Repeater:
    """Writes the command that runs one test again."""

    def __init__(self, options: Options, pinned: list[str]) -> None:
        defaults = Options()
        flags = list(pinned)
        for name in KEPT_OPTIONS:
            flag, value = "--" + name.replace("_", "-"), getattr(options, name)
            if value != getattr(defaults, name) and flag not in flags:
                flags += [flag] if value is True else [flag, str(value)]
        self._start = shlex.join(["proctor", "run", *options.targets, *flags])
        self._end = " " + shlex.join(["--", *options.gtest_args]) if options.gtest_args else ""
        self._state = (
            [] if options.state_dir == defaults.state_dir else ["--state-dir", options.state_dir]
        )
        self._whole = shlex.join(
            ["proctor", *(word for word in options.argv if word != "--resume")]
        )

    def command(self, result: Result) -> str:
        details = details_for(result)
        if details.synthetic:
            return self._whole
        if details.passes_alone:
            return shlex.join(["proctor", "bisect", result.id, *self._state])
        return f"{self._start} --only {shlex.quote(result.id)}{self._end}"
