import shutil

import msgspec
import pytest
from playwright.sync_api import expect, sync_playwright

from proctor.model.results import RunInfo, make_report

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # The headless shell opens a page for a fraction of what the whole browser's window costs.
    names = "chromium-headless-shell", "chromium", "google-chrome"
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "install chromium-headless-shell or chromium"
    with sync_playwright() as playwright:
        # Or it would draw through an emulated GPU, which costs more than drawing directly.
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens report.html without its run folder, and fails on any error or request.

    With `headers`, the page comes from a stand-in for a plain HTTP server, inside the browser.
    """
    problems, contexts = [], []

    def open_page(fragment="", headers=None, **settings):
        shutil.rmtree(tmp_path / ".proctor", ignore_errors=True)
        file = tmp_path / "report.html"
        address = file.as_uri() if headers is None else "http://reports.invalid/report.html"
        contexts.append(browser.new_context(offline=True, **settings))
        page = contexts[-1].new_page()
        if headers is not None:
            page.route("**/*", lambda route: route.fulfill(path=file, headers=headers))
        if not headers:
            page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url != address and problems.append(request.url))
        page.goto(address + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def report_of(proctor, tmp_path):
    """Runs `proctor report --html report.html` on records that no quick run would give."""

    def report(results, processes=(), *flags, **info):
        length = max((process.end for process in processes), default=1)
        info = {"complete": True, "exit_code": 0, "plan": "", "duration": length} | info
        made = make_report(RunInfo(**info), results, list(processes))
        (tmp_path / "made.json").write_bytes(msgspec.json.encode(made))
        run = proctor("report", "made.json", "--html", "report.html", *flags)
        assert run.code in (0, 1), run.output
        return run

    return report
