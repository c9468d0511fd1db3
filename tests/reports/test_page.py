"""The HTML report, in Chromium."""

import shutil

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from proctor.model.results import Process, Result, RunInfo, make_report
from proctor.model.test import Status
from proctor.reports.files import write_reports
from proctor.settings.parts import Reporting

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens report.html without its run folder, and fails on any error or request."""
    problems, contexts = [], []

    def open_page(**settings):
        shutil.rmtree(tmp_path / ".proctor", ignore_errors=True)
        address = (tmp_path / "report.html").as_uri()
        contexts.append(browser.new_context(offline=True, **settings))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda request: request.url != address and problems.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def test_failures_by_cause_then_search_and_filters(proctor, puppet, show):
    script = [
        "A.one print=clue fail",
        "A.two fail",
        "B.dies crash",
        "B.slow sleep=200",
        "B.no skip",
    ]
    proctor("run", puppet(script), "-j1", "--html", "report.html")
    page = show()

    assert page.locator("section:visible").first.get_attribute("id") == "failures"
    expect(page.locator(".cause.failed .name")).to_have_text(["A.one", "A.two"])
    expect(page.locator(".cause.crashed .name")).to_have_text(["B.dies"])
    expect(page.locator(".cause .output")).to_contain_text("clue")
    expect(page.locator(".cause .repeat")).to_contain_text("A.one")
    assert "B.slow" in page.locator("#slowest .name").all_text_contents()

    page.fill("#search", "b. DIES")
    expect(page.locator("#tests .name")).to_have_text(["B.dies"])
    expect(page.locator(".cause")).to_have_count(1)
    page.fill("#search", "told to fail")
    expect(page.locator("#tests .name")).to_have_text(["A.one", "A.two"])
    page.fill("#search", "")
    page.click("[data-status=skipped]")
    page.click("[data-status=passed]")
    expect(page.locator("#tests .name")).to_have_text(["B.slow", "B.no"])
    expect(page.locator("#failures")).to_be_hidden()

    assert "failed: A.one" in show(java_script_enabled=False).inner_text("main")


def test_the_log_tells_causes_apart_where_the_exit_code_does_not(proctor, tree, show):
    said = {
        "a": "error: no device 0x7f01",
        "b": "error: out of memory",
        "c": "error: no device 0x9",
    }
    lines = [f'add_test({name} sh -c "echo hello; echo {said[name]}; exit 1")' for name in said]
    proctor("run", tree(*lines), "--html", "report.html")
    page = show()
    expect(page.locator(".cause .title")).to_contain_text(["no device", "out of memory"])
    expect(page.locator(".cause").first.locator(".name")).to_have_text(["a", "c"])


def test_output_names_and_attachments_stay_text(proctor, tree, tmp_path, show):
    markup = "</script><script>document.title='x'</script><!--<script><img src=x>{{7*7}}&lt;"
    (tmp_path / "said.html").write_bytes(markup.encode() + b"\xff")
    folder = tree(
        f'add_test("<img src=y>" sh -c "cat {tmp_path}/said.html; exit 1")',
        f'set_tests_properties("<img src=y>" PROPERTIES ATTACHED_FILES {tmp_path}/said.html)',
        name="<img src=z>",
    )
    proctor("run", folder)
    proctor("report", "--html", "report.html")
    page = show()

    expect(page.locator(".cause .name")).to_have_text("<img src=y>")
    expect(page.locator(".cause .output")).to_contain_text([markup, markup])
    assert page.locator("img").count() == 0
    assert page.title().startswith("Failed")
    with page.expect_download() as download:
        page.click(".cause a")
    assert download.value.path().read_bytes() == (tmp_path / "said.html").read_bytes()


def test_the_timeline_has_a_lane_for_each_gpu_or_worker(proctor, puppet, show):
    binary = puppet(["@start sleep=100", *(f"A.case{n} sleep=100" for n in range(8))])
    flags = ["--gpus", "4,5", "--jobs-per-gpu", "2", "--isolate"]
    proctor("run", binary, *flags, "--html", "report.html")
    page = show()
    names = page.locator("#lanes .lane > :first-child")
    expect(names).to_have_text(["GPU 4", "GPU 5"])
    page.select_option("#lane-kind", "worker")
    expect(names).to_have_count(4)
    expect(page.locator("#timeline h2")).to_contain_text("of start-up")


def write_page(tmp_path, results, processes, duration):
    run = RunInfo(complete=True, exit_code=1, plan="", duration=duration)
    write_reports(make_report(run, results, processes), Reporting(html=f"{tmp_path}/report.html"))


def test_a_lane_shows_start_up_work_failure_and_idle_time(tmp_path, show):
    results = [
        Result("good", "good", "suite", Status.PASSED, 2.0, 1, "", process=1),
        Result("bad", "bad", "suite", Status.FAILED, 2.0, 1, "no", process=2),
    ]
    processes = [
        Process(1, "first", 0, start=0, end=4, tests=1, startup=2, node="node7"),
        Process(2, "second", 0, start=4, end=6, tests=1, node="node7"),
    ]
    write_page(tmp_path, results, processes, duration=8)
    page = show()
    expect(page.locator("#lanes .lane > span")).to_have_text(["node7 worker 0", "25% idle"])

    lane = page.locator("#lanes canvas")
    pixel = "(lane, at) => [...lane.getContext('2d').getImageData(lane.width * at, 8, 1, 1).data]"
    *painted, idle = (lane.evaluate(pixel, second / 8) for second in (1, 3, 5, 7))
    assert ["rgb"[rgba.index(max(rgba[:3]))] for rgba in painted] == ["b", "g", "r"]
    assert idle[3] == 0

    width = lane.bounding_box()["width"]
    at = lambda second: {"x": width * second / 8, "y": 8}  # noqa: E731
    lane.hover(position=at(1))
    expect(page.locator("#tooltip")).to_contain_text("2.00 s of start-up")
    lane.click(position=at(5))
    expect(page.locator("#tests .name")).to_have_text(["bad"])
    lane.drag_to(lane, source_position=at(4.5), target_position=at(5.5))
    assert lane.evaluate(pixel, 0.05) == painted[2]


def test_a_huge_run_builds_few_elements_and_every_test_can_be_found(tmp_path, show):
    results = [
        Result(str(n), f"Huge.case/{n}", "huge", Status.PASSED, n / 1e3, 1, "", process=n // 100)
        for n in range(200_000)
    ]
    results[::10] = [
        replace(one, status=Status.FAILED, message=f"huge.cpp:{one.process}: wrong")
        for one in results[::10]
    ]
    processes = [Process(n, "huge", n % 8, n // 8, n // 8 + 1, 100) for n in range(2000)]
    write_page(tmp_path, results, processes, duration=250)
    assert (tmp_path / "report.html").stat().st_size < 15_000_000
    page = show()

    assert page.evaluate("document.querySelectorAll('*').length") < 3000
    expect(page.locator("#slowest .name").first).to_have_text("Huge.case/199999")
    page.click("#tests .more")
    expect(page.locator("#tests .name")).to_have_count(200)
    page.fill("#search", "case/123456")
    expect(page.locator("#tests .name")).to_have_text(["Huge.case/123456"])
