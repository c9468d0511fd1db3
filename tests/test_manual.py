"""The manual's commands work as printed, its links lead somewhere, and it names every flag."""

import re
import shlex
import shutil
import subprocess
from typing import NamedTuple

import pytest

from harness import PROCTOR, ROOT, clean_environment

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]
COMMANDS = ["run", "tune", "list", "check", "report", "merge", "history", "bisect", "debug"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Step(NamedTuple):
    command: str
    shown: str | None = None


def steps(language, block):
    if language == "toml":
        return [Step(f"printf %s {shlex.quote(block)} > proctor.toml")]
    if language == "sh":
        return [Step(line) for line in block.splitlines()]
    assert language == "console"
    _, *parts = re.split(r"^\$ ", block, flags=re.MULTILINE)
    return [Step(*part.split("\n", 1)) for part in parts]


def steps_of(page):
    return [step for block in BLOCK.findall((ROOT / page).read_text()) for step in steps(*block)]


def as_pattern(shown):
    """`...` stands for any text, and a duration for any other."""
    parts = [re.escape(part.strip()) for part in shown.split("...")]
    return re.sub(r"\d+\\\.\d+\\ s", r"[\\d.]+ s", ".*".join(parts))


def follow(step, folder):
    script = f'set -e; proctor() {{ {shlex.join(PROCTOR)} "$@"; }}\n{step.command}'
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=clean_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    told = f"$ {step.command}\n{done.stdout}"
    assert done.returncode == (1 if "\nFAILED: " in (step.shown or "") else 0), told
    if step.shown:
        assert re.fullmatch(as_pattern(step.shown), done.stdout.strip(), re.DOTALL), told


@pytest.fixture
def clone(tmp_path):
    leftovers = shutil.ignore_patterns("build", ".proctor", "proctor.toml", "test_artifacts*")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=leftovers)
    return tmp_path


def test_getting_started_and_the_readmes_failure_go_as_shown(clone):
    enter, build, *tour = steps_of("docs/getting-started.md")
    folder = clone / enter.command.removeprefix("cd ")
    follow(build, folder)
    [failure] = [step for step in steps_of("README.md") if step.shown]
    follow(failure, folder)
    shutil.rmtree(folder / ".proctor")

    for step in tour:
        follow(step, folder)

    assert "Align.KeepsMultiples" in (folder / "results.xml").read_text()


def test_the_worked_batch_goes_as_shown(clone):
    enter, *tour = steps_of("docs/batching.md")
    assert any(step.shown for step in tour)
    for step in tour:
        follow(step, clone / enter.command.removeprefix("cd "))


def test_the_quickstart_passes_in_few_batches_and_the_readmes_commands_work_on_it(proctor, clone):
    # Installing needs root and a network, so the script is followed from its first build step.
    script = (ROOT / "scripts" / "quickstart").read_text()
    follow(Step(script[script.index("cmake -S") :].replace(".venv/bin/", "")), clone)
    folder = clone / "examples" / "quickstart"
    batched = proctor.run("-j2", "--batch", "--state-dir", clone / "batched", cwd=folder)
    assert batched.code == 0
    assert batched.report["summary"]["passed"] > 200
    assert len(batched.report["processes"]) < 20
    (folder / "build" / "unit_tests").symlink_to("scan_test")

    for step in steps_of("README.md"):
        if step.command.startswith("scripts/"):
            assert shutil.which(ROOT / step.command.split()[0])
        elif not step.shown and "pip install" not in step.command:
            follow(step, folder)

    assert (folder / "report.html").exists()


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", text):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}
    assert linked >= {*ROOT.glob("docs/*.md"), ROOT / "CONTRIBUTING.md"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_the_manual(proctor, command):
    words = set(re.findall(r"(?<![\w-])-[\w-]+", "".join(page.read_text() for page in PAGES)))
    flags = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", proctor(command, "--help").stdout, re.M)
    assert flags
    assert [names for names in flags if words.isdisjoint(names.split(", "))] == []
