"""Reading a test_categories.yaml that selects pytest tests by folder and marker."""

import os
from functools import cache
from typing import NamedTuple

from proctor.frameworks.pytest.framework import WORKERS_FLAG
from proctor.model.test import Environment
from proctor.sources.rocm import nodes
from proctor.sources.rocm.nodes import Node
from proctor.support import tools

RUN_KEYS = (
    "test_paths", "pytest_markers", "exclude_markers", "pytest_args", "parallel_workers", "runs",
    "name", "labels", "description",
)  # fmt: skip
TARGET = "{AMDGPU_TARGETS}"


class Host(NamedTuple):
    python: str
    rocm: str
    architecture: str


class Run(NamedTuple):
    name: str
    category: str
    arguments: list[str]
    timeout: float | None
    """For each case."""


class CategoryFile(NamedTuple):
    folder: str
    runs: list[Run]
    env: Environment
    mistakes: list[str]


def read(path: str, host: Host) -> CategoryFile:
    top = nodes.load(path)
    reader = _Reader(top.at("execution_settings"), os.path.dirname(path), host)
    runs: list[Run] = []
    for category, node in top.at("test_categories").members().items():
        parts = {
            f"{category}/{''.join(part.at('name').words()) or number}": part
            for number, part in enumerate(node.at("runs").items(), 1)
        }
        runs += (
            reader.run(name, category, part) for name, part in (parts or {category: node}).items()
        )
    return CategoryFile(reader.folder, runs, reader.environment(), reader.mistakes)


class _Reader:
    def __init__(self, settings: Node, folder: str, host: Host) -> None:
        self.folder = os.path.abspath(folder)
        self.mistakes: list[str] = []
        self._settings = settings
        self._python, self._rocm, self._family = host
        self._target = os.getenv("AMDGPU_TARGETS", "").split(",")[0].strip() or self._family

    def environment(self) -> Environment:
        variables = self._settings.at("environment").members()
        return tuple((name, ";".join(self._texts(node))) for name, node in variables.items())

    def run(self, name: str, category: str, node: Node) -> Run:
        self.mistakes += node.misspelt(RUN_KEYS)
        arguments = [*self._paths(node.at("test_paths")), *self._markers(node)]
        arguments += self._texts(node.at("pytest_args"))
        own_timeout = self._settings.at("category_timeouts").at(category).number(0)
        timeout = _given("PYTEST_TEST_TIMEOUT") or own_timeout
        workers = node.at("parallel_workers").number(
            self._settings.at("parallel_workers").number(1)
        )
        workers = _given("PYTEST_NUM_WORKERS") or workers
        if workers < 2 or not _has_module(self._python, "xdist"):
            return Run(name, category, arguments, timeout or None)
        # It runs whole, so only pytest can limit each case.
        if timeout and _has_module(self._python, "pytest_timeout"):
            arguments.append(f"--timeout={timeout:g}")
        return Run(name, category, [*arguments, f"{WORKERS_FLAG}{int(workers)}"], None)

    def _paths(self, node: Node) -> list[str]:
        """If none exists, all stay, for pytest to refuse."""
        paths = list(node.words())
        if not paths:
            raise node.error("name the folders of this category's tests")
        found = [p for p in paths if os.path.exists(os.path.join(self.folder, p.split("::")[0]))]
        self.mistakes += (node.say(f"{path} does not exist") for path in paths if path not in found)
        return found or paths

    def _markers(self, node: Node) -> list[str]:
        def named(key: str) -> list[str]:
            markers = (one for one in node.at(key).words() if self._target or TARGET not in one)
            return [marker.replace(TARGET, self._target) for marker in markers]

        wanted = named("pytest_markers")
        unwanted = named("exclude_markers") + [f"skip-{self._family}"] * bool(self._family)
        terms = [f"({' or '.join(wanted)})"] * bool(wanted) + [f"not {one}" for one in unwanted]
        return ["-m", " and ".join(terms)] if terms else []

    def _texts(self, node: Node) -> list[str]:
        texts = (text.replace("{ROCM_PATH}", self._rocm) for text in node.words())
        return [text.replace(TARGET, self._target) for text in texts]


def _given(variable: str) -> float:
    return Node(os.environ.get(variable) or None, "the environment", (variable,)).number(0)


@cache
def _has_module(python: str, module: str) -> bool:
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
    return not tools.run([python, "-c", probe, module], timeout=60).code
