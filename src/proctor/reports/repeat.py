"""The command that runs one test again."""

import shlex

from proctor.model.results import NO_DETAILS, Result
from proctor.model.test import Status
from proctor.settings.parts import Settings

KEPT = (
    "build_config", "components", "categories", "tier", "timeout", "resource_spec_file",
    "slurm", "slurm_args", "system", "build_dir", "mpi_args", "jobs_per_gpu", "state_dir",
    "no_build", "mpich", "skip_mpi_check", "skip_unavailable", "settings_file", "profile", "arch",
    "gpus_per_test",
    "preset", "wrapper", "test_action",
)  # fmt: skip


class Repeater:
    def __init__(self, settings: Settings, pinned: list[str]) -> None:
        given, sources, flags = settings.flat(), settings.sources, list(pinned)
        for name in KEPT:
            flag = "--" + name.replace("settings_file", "settings").replace("_", "-")
            if name in given and flag not in flags:
                flags += [flag] if given[name] is True else [flag, str(given[name])]
        self._start = shlex.join(["proctor", "run", *sources.targets, *flags])
        self._gpus, self._is_local = settings.resources.gpus, not settings.resources.slurm
        self._end = " " + shlex.join(["--", *sources.arguments]) if sources.arguments else ""
        self._state = ["--state-dir", given["state_dir"]] if "state_dir" in given else []
        self._whole = shlex.join(["proctor", *(w for w in settings.argv if w != "--resume")])

    def command(self, result: Result) -> str | None:
        details = result.details or NO_DETAILS
        if details.synthetic:
            return self._whole
        if details.passes_alone:
            return shlex.join(["proctor", "bisect", result.id, *self._state])
        if result.status in (Status.PASSED, Status.SKIPPED):
            return None
        gpus = (self._is_local and ",".join(details.gpus)) or self._gpus
        own = ["--gpus", gpus, "--only", result.id] if gpus else ["--only", result.id]
        return f"{self._start} {shlex.join(own)}{self._end}"
