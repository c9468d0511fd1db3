"""A folder of test programs, completion in shells, and the layout of --help."""

import re
import shlex
import shutil
import subprocess

from harness import PROCTOR, clean_environment


def test_a_folder_of_test_programs_is_a_target_only_by_name(proctor, puppet, toml, tmp_path):
    one, two = puppet(["A.good"], "bin/one"), puppet(["B.bad fail"], "bin/two")
    folder = one.path.parent
    shutil.copy(one, folder / "libhelpers.so.1")
    (folder / "tool").write_text(f"#!/bin/sh\ntouch {tmp_path}/started\n")
    (folder / "tool").chmod(0o755)
    run = proctor.run(folder)
    assert {test["id"]: test["status"] for test in run.report["tests"]} == {
        "one::A.good": "passed",
        "two::B.bad": "failed",
    }
    assert run.stderr.endswith("which do not run: tool\n")
    assert not (tmp_path / "started").exists()
    assert proctor.run(cwd=folder).code == 2
    two.rewrite(["@start crash"])
    toml('[[override]]\nname = "two"\nskip = true\nreason = "it cannot start"')
    assert proctor.run(folder).statuses == {"A.good": "passed", "two": "skipped"}
    one.path.chmod(0o644)
    assert "chmod +x" in proctor.run(folder).stderr


def in_shell(shell, script):
    script = f'eval "$({shlex.join(PROCTOR)} completion {shell[0]})"\n{script}'
    done = subprocess.run([*shell, "-c", script], capture_output=True, text=True,
                          env=clean_environment(), check=True)  # fmt: skip
    return done.stdout.split()


def test_bash_completes_commands_flags_and_choices():
    script = """
        function=$(complete -p proctor | sed 's/.*-F //; s/ .*//')
        try() { COMP_WORDS=(proctor "$@") COMP_CWORD=$#; $function; echo "${COMPREPLY[@]}"; }
        try hist; try run --min; try run --scope sm
    """
    assert in_shell(["bash"], script) == ["history", "--min-passed", "smoke"]


def test_zsh_loads_its_completion(proctor, tmp_path):
    (tmp_path / "_proctor").write_text(proctor("completion", "zsh").stdout)
    script = (
        "zsh -n _proctor && fpath+=$PWD; autoload compinit; compinit -uD; print $_comps[proctor]"
    )
    done = subprocess.run(["zsh", "-fc", script], cwd=tmp_path, capture_output=True, text=True)
    assert ("proctor" in done.stdout, done.stderr) == (True, "")


def test_help_starts_with_everyday_flags_and_ends_with_other_tools(proctor):
    text = proctor("run", "--help").stdout
    headings = re.findall(r"^(\S.*):$", text, re.MULTILINE)
    assert headings[1] == "everyday"
    assert text.index("--changed") < text.index("--slurm ") < text.index("CTest's flags")
    assert text.index("CTest's flags") < text.index("-FS") < text.index("RCCL's")
