"""Refusals of our arguments that come after the cases, or from ranks."""

from ctest.oracle import entry
from frameworks.builds import only


@only("doctest-debian")
def test_an_application_may_refuse_them_after_its_cases(proctor, puppet, tree):
    scripts = {
        "picky": ["a", "@exit if=watched exit=64"],
        "broken": ["a", "@exit exit=3"],
        "once": ["a", "@exit first=1 exit=3"],
        "fails": ["a fail", "@exit if=watched exit=64"],
    }
    run = proctor.run(tree(*(entry(name, puppet(one, name)) for name, one in scripts.items())))
    assert run.statuses == dict.fromkeys(scripts, "failed") | {"picky": "passed"}


@only("catch2-debian")
def test_ranks_may_refuse_them(proctor, puppet, tree):
    binary = puppet(["@start if=watched exit=64", "a"])
    run = proctor.run(tree(entry("ranks", "mpiexec.mpich", "-n", "2", binary, "a")))
    assert (run.statuses, binary.ran()) == ({"ranks": "passed"}, ["a", "a"])
