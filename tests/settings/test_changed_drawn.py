"""On drawn projects and edits, `--changed` selects every test that CTest's full run fails."""

import random
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from ctest.oracle import entry

from harness import compile_program, script

EDITS = 8
LAUNCHERS = [
    *([],) * 3,
    ["env", "A=b"],
    ["cmake", "-E", "env", "A=b"],
    ["timeout", "60"],
    ["mpiexec.mpich", "-n", "1"],
]


def built(*flags):
    return compile_program("uses.c", *flags, compiler="gcc", libraries=("-ldl",))


def library(code):
    return built(f"-DLIBRARY={code}", "-shared", "-fPIC", "-Wl,-soname,libused.so")


def program(code):
    return built(f"-DPROGRAM={code}", "-Wl,--no-as-needed", str(library(0)))


class Project:
    """Each part is a file that is good or bad. A test fails if it uses a bad one."""

    def __init__(self, root, seed):
        self.random = random.Random(seed)
        self.root, self.tree = root, root / "tree"
        self.tree.mkdir()
        self.parts = {}
        """How to make each part good or bad, by its path."""
        self.bad = set()
        self.tests = {}
        """The command and the properties of each test, in declared order."""
        self.programs = [self._copied(f"bin/program{n}", program) for n in range(2)]
        self.libraries = [self._copied(f"lib{n}/libused.so", library) for n in range(2)]
        self.inputs = [self._draw_input(f"input{n}") for n in range(6)]
        for number in range(4):
            draw = self.random.choice([self._add_single, self._add_chain, self._add_fixture])
            draw(f"t{number}")

    def edit(self):
        """Breaks or mends a part, or gives a test another command. Returns what it did."""
        if self.random.random() < 0.15:
            name = self.random.choice(sorted(self.tests))
            command, properties = self.tests[name]
            self.tests[name] = [*command, self.random.choice(self.inputs)], properties
            return f"extended {name}"
        mends = self.bad and self.random.random() < 0.6
        path = self.random.choice(sorted(self.bad if mends else self.parts))
        self.bad ^= {path}
        self.parts[path](path in self.bad)
        return f"{'broke' if path in self.bad else 'mended'} {path}"

    def write(self):
        lines = (entry(name, *words, **more) for name, (words, more) in self.tests.items())
        (self.tree / "CTestTestfile.cmake").write_text("\n".join(lines))

    def _part(self, name, make):
        path = self.root / name
        path.parent.mkdir(exist_ok=True)

        def remake(is_bad):
            path.unlink(missing_ok=True)
            make(path, is_bad)

        self.parts[path] = remake
        remake(False)
        return path

    def _copied(self, name, build):
        # The copy keeps its old time, as one that is installed does.
        return self._part(name, lambda path, is_bad: shutil.copy2(build(int(is_bad)), path))

    def _data(self, name):
        return self._part(name, lambda path, is_bad: path.write_text(str(int(is_bad))))

    def _draw_input(self, name):
        """Returns an argument for uses.c. It reaches its part only through a link."""

        def appears(path, is_bad):
            if is_bad:
                path.touch()

        kind = self.random.choice(["read", "load", "run", "run", "absent", "empty"])
        if kind == "read":
            target = self._data(f"data/{name}")
        elif kind == "load":
            target = self._copied(f"plugins/{name}.so", library)
        elif kind == "absent":
            target = self._part(f"data/{name}", appears)
        elif kind == "empty":
            target = self._part(f"{name}.d/file", appears).parent
        elif self.random.random() < 0.5:
            target = self._copied(f"bin/{name}", program)
        else:
            helper = self._part(f"{name}.sh", lambda path, bad: script(path, f"exit {int(bad)}"))
            target = script(self.root / f"{name}.outer", f". {helper}")
        (self.tree / name).symlink_to(target)
        return f"{kind}=./{name}"

    def _add(self, name, *steps, **properties):
        folder = self.random.choice(self.libraries).parent
        launcher = [*self.random.choice(LAUNCHERS), "env", f"LD_LIBRARY_PATH={folder}"]
        own = self.random.sample(self.inputs, self.random.randint(0, 2))
        self.tests[name] = [*launcher, self.random.choice(self.programs), *steps, *own], properties

    def _add_single(self, name):
        self._add(name)

    def _add_chain(self, name):
        """Adds tests that pass a file on, whether they declare that or not."""
        is_declared, source, file = self.random.random() < 0.5, self._data(f"data/{name}"), name
        self._add(f"{name}.0", f"from={source}", f"write={file}")
        for step in range(1, self.random.randint(2, 3)):
            if self.random.random() < 0.5:
                steps = f"from={self._data(f'data/{name}.{step}')}", f"append={file}"
            else:
                steps, file = (f"from={file}", f"write={name}.{step}"), f"{name}.{step}"
            self._add(f"{name}.{step}", *steps, **self._after(name, step, is_declared))
        step += 1
        self._add(f"{name}.{step}", f"read={file}", **self._after(name, step, is_declared))

    def _after(self, name, step, is_declared):
        return {"DEPENDS": f"{name}.{step - 1}"} if is_declared else {}

    def _add_fixture(self, name):
        source = self._data(f"data/{name}")
        self._add(f"{name}.up", f"from={source}", f"write={name}", FIXTURES_SETUP=name)
        for user in range(2):
            self._add(f"{name}.user{user}", f"read={name}", FIXTURES_REQUIRED=name)
        self._add(f"{name}.down", f"remove={name}", FIXTURES_CLEANUP=name)


def red_under_ctest(tree):
    """Runs all tests on a copy, so that their files do not help or hinder the next run."""
    copy = tree.with_name("copy")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(tree, copy, symlinks=True)
    # Its input stays open: MPICH dies of SIGPIPE if it passes the end on to a rank that has gone.
    argv = "ctest", "--quiet", "--output-junit", "out.xml"
    with subprocess.Popen(argv, cwd=copy, stdin=subprocess.PIPE) as ctest:
        ctest.wait()
    cases = ElementTree.parse(copy / "out.xml").iter("testcase")
    return {case.get("name") for case in cases if case.get("status") != "run"}


@pytest.mark.parametrize("seed", range(3))
def test_no_edit_hides_a_failure(proctor, tmp_path, seed):
    project, edits, left_out = Project(tmp_path, seed), [], 0
    project.write()
    assert proctor.run(project.tree, "--changed").not_passed == {}
    assert proctor.run(project.tree, "--changed").statuses == {}
    for _ in range(EDITS):
        edits.append(project.edit())
        project.write()
        red = red_under_ctest(project.tree)
        run = proctor.run(project.tree, "--changed")
        assert run.not_passed.keys() == red, edits
        left_out += run.report["run"]["left_out"]
    assert left_out > 0
