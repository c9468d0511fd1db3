import pytest
from ctest.oracle import VERSIONS, Pair


@pytest.fixture(params=VERSIONS)
def pair(request, proctor):
    return Pair(VERSIONS[request.param], proctor)
