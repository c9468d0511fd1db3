"""Holds proctor's verdicts on drawn suites against two oracles: CTest, and the cases' own ledger.

    PYTHONPATH=tests python -m verdicts.differential FIRST END

It tries the seeds from FIRST to just before END, and prints a line for each. The folder of a draw
that went wrong is kept. oracles.py has the rules.
"""

import json
import os
import pkgutil
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

from frameworks.builds import BOOST_BUILDS, BUILDS
from verdicts import oracles
from verdicts.draws import LEAKED, Draw

import proctor
from harness import Puppet, clean_environment, gtest_puppet
from proctor.cli.main import main

UNNEEDED = ("__main__", "rocfft", "slurm", "coverage", "checking", "bisect", "doctor", "page")
CTEST_LINE = re.compile(r"^[ \d/]*Test +#\d+: (\S+) \.+ *\**(\w+)", re.MULTILINE)
CTEST_STATUSES = {"Passed": "passed", "Skipped": "skipped"}


def call(arguments, folder):
    """The real command line, in a fork of this process, which saves starting Python."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        os.chdir(folder)
        console = os.open("console", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(console, 1)
        os.dup2(console, 2)
        os.closerange(3, 1024)
        main(arguments)
    finally:
        os._exit(99)


def run_proctor(arguments, folder):
    """Returns the exit code and the tests, without the failures of the binary itself."""
    result = folder / "result.json"
    result.unlink(missing_ok=True)
    code = call(["run", *arguments, "--json", str(result)], folder)
    tests = json.loads(result.read_text())["tests"] if result.exists() else []
    own = (one for one in tests if not one.get("details", {}).get("synthetic"))
    return code, {one["name"]: one for one in own}


def run_ctest(draw, folder):
    """Returns the exit code and the entries, each with the status of its last attempt."""
    repeat = ["--repeat", "until-pass:2"] if draw.retries else []
    done = subprocess.run(["ctest", *repeat], cwd=folder / "tree", capture_output=True, text=True)
    lines = CTEST_LINE.findall(done.stdout)
    tests = {name: {"status": CTEST_STATUSES.get(word, "failed")} for name, word in lines}
    return done.returncode, tests


def end_servers(file):
    """Ends the servers that cases have started and that still run. Returns their number."""
    ended = 0
    for pid in file.read_text().split() if file.exists() else []:
        try:
            if Path(f"/proc/{pid}/cwd").readlink().is_relative_to(file.parent):
                os.kill(int(pid), signal.SIGKILL)
                ended += 1
        except (FileNotFoundError, ProcessLookupError):
            continue
    file.unlink(missing_ok=True)
    return ended


def observe(script, folder, run, *arguments):
    """Calls `run`, and returns its verdicts with what the cases did meanwhile."""
    puppet, faults = Puppet(folder / "unit"), folder / "faults"
    for left in [*folder.glob("unit.runs.*"), *faults.iterdir()]:
        left.unlink()
    puppet.forget()
    code, tests = run(*arguments, folder)
    faulty = {file.name for file in faults.iterdir()}
    if LEAKED not in faulty:
        faulty = {case for case in faulty if script.get(case) != "leaks"}
    servers = end_servers(folder / "unit.servers")
    return oracles.Seen(code, tests, Counter(puppet.ran()), faulty - {LEAKED}, servers)


def try_draw(draw, folder):
    found, earlier = [], None
    for script in draw.scripts:
        arguments = draw.write(script, folder / "unit", folder.parent / "helper", folder / "faults")
        declared = observe(script, folder, run_ctest, draw)
        seen = observe(script, folder, run_proctor, arguments)
        found += oracles.by_ledger(draw, script, seen)
        found += oracles.by_ctest(draw, script, seen, declared)
        is_same = earlier and script is draw.scripts[0] and oracles.is_repeatable(draw, script)
        if is_same and earlier.code and not seen.code:
            found.append("history has turned it green")
        earlier = seen
    return found


def prepare():
    environment = clean_environment(OMPI_ALLOW_RUN_AS_ROOT=1, OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
    os.environ.clear()
    os.environ.update(environment)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for module in pkgutil.walk_packages(proctor.__path__, "proctor."):
        if not any(part in module.name for part in UNNEEDED):
            import_module(module.name)
    builds = {build.framework: build for build in reversed((BUILDS | BOOST_BUILDS).values())}
    programs = {name: build.program() for name, build in builds.items()}
    return programs | {"gtest": gtest_puppet()}


def try_seeds(seeds):
    """Returns how many went wrong."""
    programs, root, wrong = prepare(), Path(tempfile.mkdtemp(prefix="draws-")), 0
    Puppet.create(root / "helper", ["H.passes", "H.fails fail"])
    for name, program in programs.items():
        shutil.copy(program, root / name)
    for seed in seeds:
        draw, folder = Draw.of(seed), root / str(seed)
        (folder / "faults").mkdir(parents=True)
        os.link(root / draw.framework, folder / "unit")
        if found := try_draw(draw, folder):
            wrong += 1
            print(f"{seed} WRONG: {'; '.join(found)}\n  {draw}\n  see {folder}", flush=True)
        else:
            print(f"{seed} right", flush=True)
            shutil.rmtree(folder)
    if not wrong:
        shutil.rmtree(root)
    return wrong


if __name__ == "__main__":
    sys.exit(try_seeds(range(int(sys.argv[1]), int(sys.argv[2]))) > 0)
