import pytest
from ctest.oracle import SYSTEM, VERSIONS, Pair


@pytest.fixture(params=VERSIONS)
def pair(request, proctor):
    return Pair(VERSIONS[request.param], proctor)


@pytest.fixture
def system_pair(proctor):
    """For what the random trees compare on both versions."""
    return Pair(SYSTEM, proctor)
