"""Puts the page together."""

import base64
import hashlib
import shlex
import time
from pathlib import Path

import jinja2
import msgspec

from proctor.model.results import Report
from proctor.reports import outcome
from proctor.reports.page.data import page_data
from proctor.reports.text import counted, printable, span

ASSETS = Path(__file__).parent
SCRIPTS = ("common.js", "lists.js", "timeline.js", "main.js")
FAILURES_WITHOUT_SCRIPT = 100


def render(report: Report) -> bytes:
    failed = outcome.failures(report)
    script = "".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)
    # Without "<", nothing in the data can end its script element.
    data = msgspec.json.encode(page_data(report, failed)).replace(b"<", rb"\u003c")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(printable=printable, span=span, counted=counted)
    page = environment.get_template("page.html").render(
        run=report.run,
        size=len(report.tests),
        counts=report.summary,
        totals=outcome.totals(report.summary),
        verdict=outcome.verdict(report, failed),
        errors=outcome.run_errors(report, failed),
        failed=failed[:FAILURES_WITHOUT_SCRIPT],
        subject=", ".join(Path(target).name or target for target in report.run.targets),
        command=shlex.join(report.run.command),
        started=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(report.run.started)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data.decode(),
    )
    return page.encode()
