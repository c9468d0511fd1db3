import json

import pytest


@pytest.fixture
def config(tmp_path):
    """Makes a suite config of a program. Each test is its filter, or its keys."""

    def make(program, **tests):
        listed = [
            {"name": name, **({"test_filter": test} if isinstance(test, str) else test)}
            for name, test in tests.items()
        ]
        document = {
            "preset": "generic",
            "build_configuration": {"enabled": False},
            "test_configurations": {"all": {"binary": str(program), "tests": listed}},
            "test_suites": [{"name": "s", "config": "all"}],
        }
        (tmp_path / "suite.json").write_text(json.dumps(document))
        return tmp_path / "suite.json"

    return make
