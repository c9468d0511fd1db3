"""The table of flags: all that is known of a flag is declared here, once.

The parser, the help, the completion, the keys and schema of proctor.toml, the layering and a
failure's repeat command are derived from it. To add a flag, add a row here and a field of the same
name in `settings.parts`.
"""

from functools import partial
from typing import NamedTuple

from proctor.settings import values
from proctor.settings.values import (
    BYTES,
    COUNT,
    FILE,
    FOLDER,
    GLOBS,
    INTEGER,
    OPTIONS,
    POSITIVE,
    REGEX,
    RESULT_FILE,
    SECONDS,
    SWITCH,
    Value,
    constant,
    one_of,
)  # fmt: skip

# The sets of commands that take a flag.
RUNNING = ("run", "tune")
SELECTING = (*RUNNING, "list")
LOADING = (*SELECTING, "check", "debug")
WITH_TARGETS = (*LOADING, "doctor")
GATED = (*RUNNING, "merge")
REPORTING = (*GATED, "report")
WITH_SETTINGS = (*WITH_TARGETS, "report", "merge", "history", "bisect")
NOT_FOR_TUNE = {
    "exact", "resume", "dry_run", "show_only", "changed", "last_failed", "rerun_failed", "shard",
    "skip_tests", "coverage_report", "run_timeout", "stop_time", "output", "output_log",
    "output_junit", "test_xml",
}  # fmt: skip
"""The fields of the flags of a run that `tune` knows only to refuse them."""


class Flag(NamedTuple):
    """A row of the table."""

    spellings: str
    """Separated by spaces, the short ones first. Empty for a positional argument."""
    value: Value
    help: str | None
    """None hides it from the help, and from the settings file."""
    commands: tuple[str, ...] = RUNNING
    sets: str = ""
    """Its field in `settings.parts`, if that is not its name with underscores."""
    also_sets: str = ""
    """A second list that gets each of its values."""
    repeats: bool = False
    """It may be given several times, and its field is a list."""
    is_required: bool = False
    """Only for a positional argument."""
    is_ignored: bool = False
    """It is accepted for CTest's sake, and sets no field."""
    warning: str = ""
    """Why an ignored flag has no effect, unless proctor does as it asks anyway."""
    in_repeat: bool = False
    """A failure's repeat command keeps it."""

    variable: str = ""
    """A variable that stands for the flag, and so beats the settings file."""
    beaten_by: tuple[str, ...] = ()
    """Variables in another tool's format. If one is set, the file's value does not apply."""
    replaced_by: str = ""
    """Like `variable`, but it counts only where the settings file has a value to replace.

    Otherwise it is left to the kinds of target that have always read it.
    """

    in_file: bool = True
    """Its long spellings are keys of the settings file."""
    rival: str = ""
    """The field of a flag that it contradicts. Giving this flag drops the file's value for that."""
    is_input: bool = False
    """It names a path that is read. In the settings file, that is relative to the file."""
    is_report: bool = False
    """It names a report. Only a run takes it from the settings file, and not with `--only`."""
    is_departure: bool = False
    """It runs tests in another way than they were declared, so `--exact` drops the file's value."""
    yields_to_only: bool = False
    """The file's value could leave out or fail the one test of `--only`, which drops it."""
    defaults_everywhere: bool = False
    """Commands that load no targets take it from the settings file too, if they have the flag."""

    @property
    def long_spellings(self) -> list[str]:
        return [spelling for spelling in self.spellings.split() if spelling.startswith("--")]

    @property
    def name(self) -> str:
        return self.long_spellings[0]

    @property
    def field(self) -> str:
        return self.sets or self.name[2:].replace("-", "_")

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.field, self.also_sets) if self.also_sets else (self.field,)


Positional = partial(Flag, "", in_file=False)
Selector = partial(Flag, commands=SELECTING, yields_to_only=True)
ByEntry = partial(Selector, commands=(*SELECTING, "check"))
Gate = partial(Flag, commands=GATED, defaults_everywhere=True)
ShowOnly = partial(Flag, sets="show_only", in_file=False)
ForConfigs = partial(Flag, commands=LOADING)
Ignored = partial(Flag, help=None, is_ignored=True)

# fmt: off
GROUPS: dict[str, list[Flag]] = {
    "positional arguments": [
        Positional(Value("NAME"), "the name or id of a test", ("debug",), sets="name",
                   is_required=True),
        Positional(Value("TARGET", path="file"), "a test program or a folder of them, a CTest "
                   "folder, an install prefix or a suite config (default: the current folder, else "
                   "build/)", WITH_TARGETS, sets="targets", repeats=True, rival="configs",
                   beaten_by=("TEST_COMPONENT", "THEROCK_BIN_DIR")),
        Positional(Value("NAME"), "the name or id of a case that failed", ("bisect",), sets="name",
                   is_required=True),
        Positional(Value("RUN", path="file"), "a run folder (the last)", ("report",),
                   sets="run_folder"),
        Positional(RESULT_FILE, "the results of the shards", ("merge",), sets="result_files",
                   repeats=True, is_required=True),
        Positional(REGEX, "only names that match", ("history",), sets="pattern"),
        Positional(one_of("bash", "zsh"), "the shell", ("completion",), sets="shell",
                   is_required=True),
    ],
    "everyday": [
        Flag("--write", SWITCH, "merge the settings into the settings file", ("tune",)),
        Flag("--budget", SECONDS, "for all trials (five times the run as declared, 120 at least)",
             ("tune",)),
        Flag("--debugger", Value("COMMAND"), "with its options (gdb, else rocgdb, else lldb)",
             ("debug",)),
        Flag("--rank", COUNT, "the MPI rank to debug (the one that failed, else 0)", ("debug",)),
        Flag("--all-ranks", SWITCH, "a debugger on each MPI rank", ("debug",)),
        Flag("--same-build", SWITCH, "shards of different builds fail the merge", ("merge",)),
        ByEntry("-R --tests-regex", REGEX, "only names that match", sets="include"),
        ByEntry("-E --exclude-regex", REGEX, "no names that match", sets="exclude"),
        ByEntry("-L --label-regex", REGEX,
                "only tests with a matching label; if repeated, all must match",
                sets="labels", repeats=True),
        Flag("-j --parallel", Value("N", values.count, when_bare=0),
             "job slots; 0 or no number is all usable cores",
             sets="jobs", replaced_by="CTEST_PARALLEL_LEVEL"),
        Selector("--changed", SWITCH, "leave out tests that passed and have not changed"),
        Selector("--last-failed", SWITCH, "only tests that failed when they last ran"),
        Flag("--batch", SWITCH, "let one-case entries share processes", SELECTING,
             is_departure=True),
        Flag("--split", SWITCH, "make each case of an entry a test; implies --batch", SELECTING,
             is_departure=True),
        Flag("--timeout", SECONDS, "for each test; 0 is none", (*RUNNING, "bisect"),
             in_repeat=True),
        Flag("--retries", COUNT, "a pass on a retry is 'flaky'", rival="repeat"),
        Flag("--fail-fast --stop-on-failure", SWITCH, "stop at the first failure"),
        Flag("--profile", Value("NAME"), "a profile of the settings file, proctor.toml",
             WITH_SETTINGS, in_repeat=True, in_file=False),
        Flag("--dry-run", SWITCH, "print the commands and variables; run no test"),
        Flag("--junit", FILE, "results as JUnit XML", REPORTING,
             is_report=True, beaten_by=("GTEST_OUTPUT",), rival="output_junit"),
        Flag("--html", FILE, "one self-contained page", REPORTING, is_report=True),
        Flag("-v -V --verbose", SWITCH, "show every test and its output", WITH_SETTINGS,
             rival="quiet"),
        Flag("-q -Q --quiet", SWITCH, "show only failures and totals", WITH_SETTINGS,
             rival="verbose"),
    ],
    "targets": [
        Flag("--components", FILE, "more TheRock components and project presets", WITH_TARGETS,
             in_repeat=True, is_input=True),
        Flag("--categories", FILE, "apply a test_categories.yaml to a GoogleTest binary",
             WITH_TARGETS, in_repeat=True, is_input=True),
        Flag("--seed", INTEGER, "the seed for binaries that draw cases at random", WITH_TARGETS),
        Flag("--tokens", SWITCH, "print rocFFT's active accuracy tokens", ("list",)),
        Flag("--covers", FILE, "with --tokens: which of these have no accuracy test", ("list",)),
    ],
    "selection": [
        ByEntry("-LE --label-exclude", REGEX,
                "no tests with a matching label; if repeated, all must match",
                sets="exclude_labels", repeats=True),
        Selector("--gtest_filter", Value("FILTER", may_start_with_dash=True),
                 "only the cases that GoogleTest would select",
                 sets="filter", beaten_by=("GTEST_FILTER",)),
        ByEntry("--test-name", GLOBS, "whole names joined by ':'; a leading '-' excludes"),
        ByEntry("--suite-name", GLOBS, "the same, for suites"),
        Flag("--tier", Value("TIER"), "quick, standard, comprehensive or full",
             (*SELECTING, "debug"), in_repeat=True, replaced_by="TEST_TYPE"),
        Flag("--only", Value("ID"), "this test and those that it depends on", SELECTING,
             repeats=True, in_file=False),
        Selector("--shard", Value("I/N", values.shard), "part I of N, from 1; divides entries",
                 beaten_by=("GTEST_TOTAL_SHARDS", "TOTAL_SHARDS")),
        Flag("--ignore-variable", Value("GLOB"),
             "inherited variables that are no change to --changed; may be repeated", SELECTING,
             repeats=True),
        Flag("--why", SWITCH, "with --changed: give the reason for each test", ("list",),
             in_file=False),
        Selector("--timings", RESULT_FILE, "balance shards by these durations", is_input=True),
    ],
    "execution": [
        Flag("--warm", COUNT, "start up to N processes early, to wait before their first case",
             is_departure=True),
        Flag("--exact", SWITCH, "ignore the departures of the settings file", SELECTING,
             in_repeat=True),
        Flag("--list-first", SWITCH, "start no program while it is being listed"),
        Flag("--isolate", SWITCH, "a process for each case", is_departure=True),
        Flag("--isolate-matching", REGEX, "a process for each case that matches",
             is_departure=True),
        Flag("--max-failures", COUNT, "stop after N failures; 0 is never"),
        Flag("--run-timeout", SECONDS, "for the whole run, which --resume can finish; 0 is none"),
        Flag("--stop-time", Value("HH:MM", values.time_of_day), "the same, as a time of day"),
        Flag("--resume", SWITCH, "finish the last run of this command", in_file=False),
        Flag("--wrapper", Value("COMMAND"), "goes before each test's program, as valgrind does",
             in_repeat=True),
        Flag("--no-stacks", SWITCH, "do not run a crashed test again under gdb",
             variable="PROCTOR_NO_STACKS"),
        Flag("--coverage-report", SWITCH, "collect and report coverage, from GCC or clang"),
    ],
    "gates: exit code 1 though no test failed": [
        Gate("--min-passed", COUNT, "if fewer tests passed", yields_to_only=True),
        Gate("--fail-on-skip", Value("REGEX", values.checked_regex, is_text=True),
             "if a skip's message matches; may be repeated", repeats=True),
        Gate("--fail-on-flaky", SWITCH, "if a test is flaky"),
    ],
    "resources": [
        Flag("--gpus", Value("auto|0,1,..."), "give each process its own devices",
             (*RUNNING, "debug")),
        Flag("--jobs-per-gpu", POSITIVE, "processes on a device (1)",
             in_repeat=True, is_departure=True),
        Flag("--gpus-per-test", Value("N|all", values.gpu_count),
             "devices for each test that declares no number (1)", in_repeat=True),
        Flag("--skip-unavailable", SWITCH,
             "skip tests that need more GPUs or hosts than there are, or mpirun", in_repeat=True),
        Flag("--slurm", Value("NODES", values.positive), "spread the run over Slurm nodes",
             in_repeat=True),
        Flag("--slurm-args", OPTIONS, "options for salloc, such as partition and time",
             in_repeat=True),
    ],
    "settings": [
        Flag("--settings", FILE,
             "defaults and overrides (proctor.toml, here or in the source folder)", WITH_SETTINGS,
             sets="settings_file", in_repeat=True, in_file=False),
        Flag("--arch", Value("ARCH"), "the GPU architecture (AMDGPU_FAMILIES, else detected)",
             WITH_SETTINGS, in_repeat=True, beaten_by=("AMDGPU_FAMILIES",)),
    ],
    "output": [
        Flag("--json", FILE, "the results or the list as JSON; '-' is stdout",
             (*REPORTING, "list"), is_report=True),
        Flag("--junit-brief", SWITCH, "leave passes and skips out of the JUnit XML", REPORTING),
        Flag("--test-xml", SWITCH, "CTest's Testing/TAG and Test.xml, in the tree", is_report=True),
        Flag("--label-summary", SWITCH, "show the time of each label", REPORTING),
        Flag("-o --output", FOLDER, "this run's journal, logs, attachments and coverage"),
        Flag("--state-dir", FOLDER, "history and run folders (PROCTOR_STATE_DIR, .proctor)",
             WITH_SETTINGS, in_repeat=True, variable="PROCTOR_STATE_DIR", defaults_everywhere=True),
    ],
    "more of CTest's flags": [
        Flag("--test-dir", FOLDER, "a CTest folder", WITH_TARGETS,
             sets="targets", repeats=True, is_input=True),
        Flag("-C --build-config", Value("CONFIG"), "the CMake configuration, such as Release",
             WITH_TARGETS, in_repeat=True),
        Selector("-FS --fixture-exclude-setup", REGEX, "add no set-up tests for these fixtures",
                 sets="no_fixture_setup"),
        Selector("-FC --fixture-exclude-cleanup", REGEX, "add no clean-up tests for these fixtures",
                 sets="no_fixture_cleanup"),
        Selector("-FA --fixture-exclude-any", REGEX, "add neither", sets="no_fixture"),
        Flag("--repeat", Value("MODE:N", values.repeat),
             "until-pass, until-fail or after-timeout, as in CTest",
             rival="retries", beaten_by=("GTEST_REPEAT",)),
        Flag("--resource-spec-file", FILE, "CTest's resource spec", (*RUNNING, "debug"),
             in_repeat=True, is_input=True),
        Flag("--output-on-failure", SWITCH, "show a failure's output at once, too",
             variable="CTEST_OUTPUT_ON_FAILURE"),
        Flag("--preset", Value("NAME"), "a test preset of CMakePresets.json", LOADING,
             in_repeat=True, in_file=False),
        ByEntry("-I --tests-information", Value("START,END,STRIDE,N..."),
                "entries by their numbers; or a file with these"),
        ByEntry("-U --union", SWITCH, "those of -I, and also those of -R and -L"),
        ByEntry("--tests-from-file", FILE, "only the names in it, one to a line", is_input=True),
        ByEntry("--exclude-from-file", FILE, "none of the names in it", is_input=True),
        ShowOnly("-N --show-only", constant("human"),
                 "number the tests and run none; --show-only=json-v1 for JSON"),
        # These are flags of their own, since an optional value would swallow a TARGET.
        ShowOnly("--show-only=human", constant("human"), None),
        ShowOnly("--show-only=json-v1", constant("json-v1"), None),
        ShowOnly("--show-only=json-v1-raw", constant("json-v1-raw"), None),
        ShowOnly("--print-labels", constant("labels"), "show the labels and run no test"),
        ShowOnly("--list-presets", constant("presets"), "show the test presets"),
        ShowOnly("--list-presets=defined", constant("presets=defined"), None),
        Flag("--no-tests", one_of("error", "ignore"), "ignore: an empty selection exits with 0",
             variable="CTEST_NO_TESTS_ACTION", yields_to_only=True),
        Flag("-T --test-action", Value("STEP", values.memcheck),
             "memcheck: under the tree's memory checker, else valgrind; test: --test-xml; "
             "coverage: --coverage-report", in_repeat=True),
        Flag("--output-junit", FILE, "--junit with the output of passes; relative to the tree",
             REPORTING, is_report=True, beaten_by=("GTEST_OUTPUT",), rival="junit"),
        Flag("--test-output-size-passed", BYTES,
             "of a pass's output in JUnit and Test.xml; 0 is all", REPORTING),
        Flag("--test-output-size-failed", BYTES, "of a failure's output in Test.xml; 0 is all"),
        Flag("--repeat-until-fail", Value("N", values.until_fail), "--repeat until-fail:N",
             sets="repeat"),
        Flag("--schedule-random", SWITCH, "start the entries in a random order"),
        Flag("--schedule-random-seed", INTEGER, "the seed of that order"),
        Flag("--test-load", COUNT, "add no process while the load average is N or more"),
        Flag("-O --output-log", FILE, "a copy of the console", is_report=True),
        Flag("-VV --extra-verbose", SWITCH, "-V", sets="verbose"),
        Flag("--interactive-debug-mode", one_of("0", "1"), "CTest's variables for it",
             (*RUNNING, "debug")),
        Ignored("--progress", SWITCH),
        Flag("--no-label-summary", constant(False), None, sets="label_summary"),
        Ignored("--force-new-ctest-process", SWITCH),
        Ignored("--no-subproject-summary", SWITCH),
        Ignored("--no-compress-output", SWITCH),
        Ignored("--max-width", COUNT),
        Ignored("--test-timeout", Value("SECONDS"),
                warning="as in ctest, where it is only for --build-and-test; use --timeout"),
        Ignored("--test-output-truncation", Value("MODE"),
                warning="a report keeps the start, the end and the first error of a long output"),
    ],
    "suite configs: the flags of RCCL's test runner": [
        Flag("-c --config", FILE, "a suite config", WITH_TARGETS,
             sets="targets", also_sets="configs", repeats=True, is_input=True),
        Selector("--rerun-failed", SWITCH,
                 "--last-failed; for a suite config, rerun failures with debug variables"),
        ForConfigs("--scope", one_of("nightly", "smoke"), "all enabled suites, or the smoke ones"),
        ForConfigs("--system", Value("PROFILE"), "the profile of variables and MPI options",
                   in_repeat=True),
        ForConfigs("--no-build", SWITCH, "use the build as it is", in_repeat=True),
        ForConfigs("--build-dir", FOLDER, "a prebuilt tree", in_repeat=True),
        ForConfigs("--skip-tests", SWITCH, "only build, or only report coverage"),
        ForConfigs("--overwrite", SWITCH, "no timestamp in the workspace's name"),
        ForConfigs("--report-suffix", Value("TEXT"), "goes into the workspace's name"),
        ForConfigs("--stop-on-rerun-failure", SWITCH, "end the run if a rerun fails"),
        ForConfigs("--skip-mpi-check", SWITCH, "leave out tests with several ranks",
                   in_repeat=True),
        ForConfigs("--mpi-args", OPTIONS, "more options for mpirun", in_repeat=True),
        ForConfigs("--mpich", SWITCH, "use MPICH's syntax", in_repeat=True),
    ],
}
"""The rows under their headings, in the order of the help."""
# fmt: on

FLAGS = [flag for group in GROUPS.values() for flag in group]


def flags_of(command: str) -> list[Flag]:
    """Returns the rows that a command takes, its positional arguments included."""
    return [flag for flag in FLAGS if command in flag.commands]
