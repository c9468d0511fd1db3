"""Running and asking with `--changed`."""


def changed(proctor, *args, **settings):
    return proctor.run(*args, "--changed", **settings)


def why(proctor, *args, **settings):
    """Returns the reason for each test that --changed selects."""
    tests = proctor.list(*args, "--changed", "--why", **settings).report["tests"]
    return {test["name"]: test["why"] for test in tests}
