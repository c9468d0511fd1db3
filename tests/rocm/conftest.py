import pytest


@pytest.fixture
def entry():
    """The lines that declare a CTest entry, which runs a shell command."""

    def lines(name, script="true", **properties):
        listed = " ".join(f"{key} [=[{value}]=]" for key, value in properties.items())
        declared = f"add_test({name} /bin/sh -c [=[{script}]=])"
        return declared + (f"\nset_tests_properties({name} PROPERTIES {listed})" * bool(listed))

    return lines


@pytest.fixture
def variables():
    """Reads what `env > FILE` wrote."""
    return lambda file: dict(line.partition("=")[::2] for line in file.read_text().splitlines())
