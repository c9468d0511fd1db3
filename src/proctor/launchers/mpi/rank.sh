# Starts one rank of a plain program, "$@", and records its exit. shell.py defines `supervise`
# and the variables, whose prefix keeps them apart from those that the rank inherits.

descends_from_proctor() {
    read -r proctor_here </proc/sys/kernel/hostname
    [ "$proctor_here" = "$proctor_host" ] || return
    proctor_parent=$PPID
    while [ "$proctor_parent" != "$proctor_pid" ]; do
        read -r proctor_x proctor_x proctor_x proctor_parent proctor_x \
            <"/proc/$proctor_parent/stat" || return
    done
}

# Shells disagree on the letter for RLIMIT_LOCKS.
mark() { ulimit -S -x "$1" || ulimit -S -w "$1"; }

# Prints a `RankState` with this exit code.
record() { echo "{'host': '$proctor_host', 'keeper': $$, 'is_shell': True, 'code': $1}"; }

# Fails if the rank's number is not plain, or if its file exists already (`set -C`).
claim_rank() {
    case $proctor_rank in '' | *[!0-9]* | 0?*) return 1 ;; esac
    set -C
    record None >"$proctor_stem.state"
}

proctor_stem=$proctor_folder/rank-$proctor_rank
[ -p /proc/$$/fd/2 ] || supervise
{ descends_from_proctor && mark $((proctor_marks + $$)) && claim_rank; } 2>/dev/null || supervise

# A shell gives 128 + N for signal N. Only what it prints tells that from the same exit code, so
# a subshell waits for the rank and prints to a file. It prints nothing for SIGINT (130) and
# SIGPIPE (141). The rank opens our stderr anew: a copy could replace a descriptor such as PMI_FD.
# The traps let both shells outlive the signals that a launcher passes on to the whole group.
trap : USR1 USR2 ALRM ABRT
(
    trap : USR1 USR2 ALRM ABRT
    (exec "$@" 2>/proc/$$/fd/2)
    exit $?
) 2>"$proctor_stem.signal"
code=$?
if [ $code = 130 ] || [ $code = 141 ] ||
    { [ $code -gt 128 ] && [ -s "$proctor_stem.signal" ]; }; then
    signal=$((code - 128))
    record -$signal >>"$proctor_stem.state"
    ulimit -c 0
    trap - USR1 USR2 ALRM ABRT
    kill -$signal $$
else
    record $code >>"$proctor_stem.state"
fi
exit $code
