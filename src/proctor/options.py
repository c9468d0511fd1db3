"""What the user asked for. The field names are the destinations in `cli.parser`."""

from msgspec import Struct


class Options(Struct, kw_only=True):
    command: str = "run"
    argv: list[str] = []
    targets: list[str] = []
    gtest_args: list[str] = []
    build_config: str | None = None

    include: str | None = None
    exclude: str | None = None
    labels: list[str] = []
    exclude_labels: list[str] = []
    gtest_filter: str | None = None
    inherited_filter: str | None = None
    test_name: str | None = None
    suite_name: str | None = None
    tier: str | None = None
    categories: str | None = None
    components: str | None = None
    shard: tuple[int, int] | None = None
    timings: str | None = None
    last_failed: bool = False
    rerun_failed: bool = False
    only: list[str] = []
    no_fixture_setup: str | None = None
    no_fixture_cleanup: str | None = None
    no_fixture: str | None = None

    jobs: int | None = None
    isolate: bool = False
    isolate_matching: str | None = None
    split: bool = False
    timeout: float | None = None
    retries: int | None = None
    repeat: tuple[str, int] | None = None
    fail_fast: bool = False
    fail_on_flaky: bool = False
    resume: bool = False
    dry_run: bool = False
    seed: int | None = None

    gpus: str | None = None
    jobs_per_gpu: int = 1
    resource_spec_file: str | None = None
    skip_unavailable: bool = False
    slurm: int | None = None
    slurm_args: str = ""

    json: str | None = None
    junit: str | None = None
    html: str | None = None
    verbose: bool = False
    quiet: bool = False
    output_on_failure: bool = False
    state_dir: str = ".proctor"
    output: str | None = None
    coverage_report: bool = False

    no_build: bool = False
    skip_tests: bool = False
    overwrite: bool = False
    report_suffix: str | None = None
    scope: str = "nightly"
    build_dir: str | None = None
    stop_on_rerun_failure: bool = False
    skip_mpi_check: bool = False
    system: str | None = None
    mpi_args: str | None = None
    mpich: bool = False

    tokens: bool = False
    covers: str | None = None

    run_folder: str | None = None
    result_files: list[str] = []
    pattern: str | None = None
    name: str = ""

    @property
    def case_filter(self) -> str | None:
        """The flag beats the inherited variable."""
        return self.inherited_filter if self.gtest_filter is None else self.gtest_filter

    @property
    def runs_tests(self) -> bool:
        return self.command == "run" and not self.dry_run
