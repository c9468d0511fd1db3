import pytest

from harness import compile_program


@pytest.fixture
def buggy():
    return compile_program("buggy.cpp", "-g", libraries=("-lgtest_main", "-lgtest", "-pthread"))


@pytest.fixture
def leaky():
    """Its argument says what it does wrong; see programs/leaky.c."""
    return lambda *flags: compile_program("leaky.c", "-g", *flags, compiler="gcc", libraries=())
