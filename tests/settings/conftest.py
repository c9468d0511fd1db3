from textwrap import dedent

import pytest


@pytest.fixture
def toml(tmp_path):
    """Writes the settings file of the folder in which proctor runs."""

    def write(text, name="proctor.toml"):
        (tmp_path / name).write_text(dedent(text))
        return tmp_path / name

    return write
