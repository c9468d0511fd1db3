"""The launchers that proctor sees through, with a row for each."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from proctor.model.command import WrapperKind

NO_WORD = "(?!)"


class Syntax(Struct, frozen=True):
    """Describes a launcher. Options are named without their dashes, and parted by spaces.

    Its program is the first word that can be run and is no option's value. An option that the row
    lacks may or may not have a value, so a bare name on PATH after it is in doubt.
    """

    kind: WrapperKind | None = WrapperKind.SHARED
    """None if it starts ranks."""
    switches: str = ""
    """Options without a value, or with one only after `=`."""
    valued: str = ""
    """Options with one value. Those of `counts` and `setters` need not be repeated here."""
    pairs: str = ""
    """Options with a key and a value."""
    joins_values: bool = False
    """Whether a one-letter option takes the rest of its word as its value, as in `-n2`."""
    single: str = NO_WORD
    """A word that matches ties the wrapper's effect to one process."""
    opaque: str = NO_WORD
    """After a word that matches, the program cannot be told, or cannot be replaced."""
    moves: str = NO_WORD
    """After a word that matches, a relative path is not from the command's folder."""
    fails_listings: bool = False
    """Whether it fails a program that only lists its cases."""

    counts: str = ""
    """Options that give the number of ranks. The last one holds."""
    setters: str = ""
    """Options that set a variable for the ranks, as NAME=VALUE."""
    pair_setters: str = ""
    """The same, as NAME=VALUE or as NAME VALUE."""
    list_setters: str = ""
    """The same, as NAME=VALUE,NAME=VALUE."""
    takes_assignments: bool = False
    """Whether a word NAME=VALUE before the program sets a variable for the ranks."""
    rank_variables: str = ""
    """The variables in which it may tell a rank its number. The first that is set holds."""
    input_options: str = ""
    """The words that make it give its standard input to `{rank}` alone."""
    copies_program: bool = False
    """Whether it may copy the program to each host by default, and run the copy."""


# Open MPI, MPICH and its offspring, and Cray's PALS all call theirs mpiexec. Where they disagree on
# whether an option has a value, as with -d, -s and -xterm, it is left out.
MPIEXEC = Syntax(
    None,
    switches="oversubscribe nooversubscribe allow-run-as-root tag-output timestamp-output "
    "merge-stderr-to-stdout report-bindings use-hwthread-cpus display-map display-allocation "
    "nolocal noprefix pernode bycore bynode byslot bind-to-core bind-to-socket get-stack-traces "
    "report-state-on-timeout q quiet v verbose "
    "l prepend-rank genvall genvnone envall envnone enable-x disable-x print-all-exitcodes "
    "disable-auto-cleanup disable-hostname-propagation pmi-port skip-launch-node "
    "label no-label transfer no-transfer line-buffer abort-on-failure no-abort-on-failure",
    valued="map-by bind-to rank-by N npernode npersocket H host hostfile machinefile rankfile rf "
    "default-hostfile launch-agent path prefix wd wdir stdin timeout tune am output display "
    "output-filename runtime-options personality cpu-set cpu-list preload-files unset-env "
    "f hosts hostlist ppn launcher launcher-exec bootstrap bootstrap-exec rmk demux iface membind "
    "genvlist envlist prepend-pattern outfile-pattern errfile-pattern localhost gpus-per-proc "
    "depth cpu-bind mem-bind pmi rlimits umask",
    pairs="mca gmca omca prtemca gprtemca pmixmca gpmixmca",
    opaque="--?(app|configfile|preload-binary)(=|$)",
    moves=r"--?(wd|wdir|set-cwd-to-session-dir)\b",
    counts="n np c",
    setters="x set-env",
    pair_setters="env genv",
    rank_variables="OMPI_COMM_WORLD_RANK PMI_RANK PMIX_RANK PMI_ID PALS_RANKID SLURM_PROCID",
    copies_program=True,
)
SRUN = Syntax(
    None,
    switches="l label u unbuffered exclusive exact overlap O overcommit s oversubscribe Q quiet "
    "v verbose k no-kill K kill-on-bad-exit E preserve-env I immediate X disable-status pty "
    "contiguous spread-job propagate nice resv-ports",
    valued="J job-name p partition A account w nodelist x exclude q qos C constraint N nodes "
    "c cpus-per-task t time m distribution G gpus i input o output e error D chdir L licenses "
    "M clusters W wait d dependency mpi gres mem comment reservation jobid cpu-bind gpu-bind "
    "ntasks-per-node gpus-per-node gpus-per-task prolog epilog task-prolog task-epilog",
    joins_values=True,
    opaque="--(multi-prog|container|bcast)",
    moves="-D|--chdir",
    counts="n ntasks",
    list_setters="export",
    rank_variables="SLURM_PROCID",
    input_options="--input={rank}",
)
FLUX_RUN = Syntax(
    None,
    switches="l label-io u unbuffered x exclusive v verbose",
    valued="N nodes c cores-per-task g gpus-per-task tasks-per-node gpus-per-node t time-limit "
    "q queue o setopt S setattr job-name cwd input output error env-remove env-file taskmap",
    joins_values=True,
    moves="--cwd",
    counts="n ntasks",
    setters="env",
    rank_variables="FLUX_TASK_RANK",
)
# Its -n counts resource sets, each of which may have several ranks.
JSRUN = Syntax(
    None,
    valued="n nrs a tasks_per_rs c cpu_per_rs g gpu_per_rs r rs_per_host b bind h chdir "
    "d launch_distribution l latency_priority smpiargs",
    joins_values=True,
    opaque="-f|--(appfile|erf_input)",
    moves="-h|--chdir",
    counts="p np",
    setters="E env",
    rank_variables="JSM_NAMESPACE_RANK OMPI_COMM_WORLD_RANK PMIX_RANK",
)
LRUN = replace(JSRUN, switches="nolbind", valued=f"{JSRUN.valued} N T")
APRUN = Syntax(
    None,
    switches="b bypass-app-transfer q quiet T sync-output ss",
    valued="N pes-per-node d cpus-per-pe j cpus-per-cu S pes-per-numa-node cc cpu-binding "
    "L node-list l node-list-file m memory-per-pe wdir pmi",
    joins_values=True,
    moves="--wdir",
    counts="n pes",
    setters="e environment-override",
    rank_variables="ALPS_APP_PE PALS_RANKID",
    copies_program=True,
)
MPIRUN_RSH = Syntax(
    None,
    switches="export export-all rsh ssh fastssh legacy",
    valued="hostfile ppn launcher sg",
    opaque="--?config(=|$)",
    counts="n np",
    takes_assignments=True,
    rank_variables="MV2_COMM_WORLD_RANK MPIRUN_RANK PMI_ID",
)
ENV = Syntax(
    switches="i ignore-environment",
    valued="u unset C chdir",
    opaque="-S|--split-string",
    moves="-C|--chdir",
)
LAUNCHERS = {
    "env": ENV,
    "cmake -E env": Syntax(valued="modify"),
    "setsid": Syntax(switches="w wait c ctty", opaque="-f$|--fork"),
    "timeout": Syntax(WrapperKind.SINGLE),
    "nice": Syntax(),
    "taskset": Syntax(),
    "numactl": Syntax(switches="l localalloc a all b balancing"),
    "valgrind": Syntax(switches="q quiet v verbose s", single="--[a-z-]+-file="),
    # It exits with 255 if the program makes no CUDA call.
    "compute-sanitizer": Syntax(single="--(log-file|save)", fails_listings=True),
    "mpirun": MPIEXEC,
    "mpiexec": MPIEXEC,
    "orterun": MPIEXEC,
    "prterun": MPIEXEC,
    "oshrun": MPIEXEC,
    "shmemrun": MPIEXEC,
    "srun": SRUN,
    "flux run": FLUX_RUN,
    "jsrun": JSRUN,
    "lrun": LRUN,
    "aprun": APRUN,
    "mpirun_rsh": MPIRUN_RSH,
}
WORDS_IN_NAME = {name.split()[0]: len(name.split()) for name in LAUNCHERS}
"""For each program, how many words name the launcher: 2 for `flux run`."""


def name_of(argv: Sequence[str]) -> str:
    """Returns the key in `LAUNCHERS` that the words would have, if they began with a launcher."""
    program = argv[0].rpartition("/")[2] if argv else ""
    if program.startswith("mpi"):
        # Debian has mpiexec.mpich and mpirun.openmpi.
        return program.partition(".")[0]
    return " ".join([program, *argv[1 : WORDS_IN_NAME.get(program, 1)]])


def syntax_of(argv: Sequence[str]) -> Syntax | None:
    """Returns the row of the launcher that the words begin with, if it is a known one."""
    return LAUNCHERS.get(name_of(argv))
