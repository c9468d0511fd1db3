"""Lists and selects pytest's cases for proctor, and reports each as a line of JSON.

It runs in the tests' own Python, so it imports nothing of proctor's, and lies alone in its folder.
"""

import json
import os
from collections.abc import Iterator
from typing import Any

import pytest

LONGEST_MESSAGE = 4000


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--proctor-case", action="append", help="run only this case")
    parser.addoption("--proctor-list", help="write the names of the cases to this file")
    parser.addoption("--proctor-events", help="report to this file")


def pytest_configure(config: Any) -> None:
    # Of xdist's processes, only the one that gathers the results reports.
    if (path := config.getoption("proctor_events")) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporter(path, config))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if wanted := set(config.getoption("proctor_case") or ()):
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in wanted])
        items[:] = [item for item in items if item.nodeid in wanted]


def pytest_collection_finish(session: Any) -> None:
    if path := session.config.getoption("proctor_list"):
        with open(path, "w") as file:
            json.dump([item.nodeid for item in session.items], file)


class Reporter:
    def __init__(self, path: str, config: Any) -> None:
        self._path = path
        self._config = config
        self._pid = os.getpid()
        self._reports: dict[str, list[Any]] = {}

    def pytest_sessionstart(self) -> None:
        self._say(event="begin")

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._say(event="fault", message=f"cannot collect {report.nodeid}: {_message(report)}")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        # Under xdist several cases run at once, so none is the running one.
        if not self._config.pluginmanager.has_plugin("dsession"):
            self._say(event="start", case=nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.setdefault(report.nodeid, []).append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._end(nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Iterator[None]:
        yield
        # A case that has killed its xdist worker has a report, and no end.
        for nodeid, reports in list(self._reports.items()):
            if any(report.failed for report in reports):
                self._end(nodeid)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        # pytest.exit() in a case can end the session with any status.
        if not self._reports:
            has_no_case = exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED
            self._say(event="finish", passed=has_no_case or not (exitstatus or session.testsfailed))

    def _end(self, nodeid: str) -> None:
        reports = self._reports.pop(nodeid, [])
        failed = [report for report in reports if report.failed]
        skipped = [report for report in reports if report.skipped and not _is_subtest(report)]
        self._say(
            event="failed" if failed else "skipped" if skipped else "passed",
            case=nodeid,
            seconds=sum(report.duration for report in reports if not _is_subtest(report)),
            message=_message((failed or skipped)[0]) if failed or skipped else "",
        )

    def _say(self, **event: object) -> None:
        if os.getpid() == self._pid:
            with open(self._path, "a") as file:
                file.write(json.dumps(event) + "\n")


def _is_subtest(report: Any) -> bool:
    return hasattr(report, "context")


def _message(report: Any) -> str:
    if report.skipped and hasattr(report, "wasxfail"):
        return f"it failed as expected: {report.wasxfail}".rstrip(": ")
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    text = f"{crash.path}:{crash.lineno}: {crash.message}" if crash else str(report.longrepr)
    return text[:LONGEST_MESSAGE]
