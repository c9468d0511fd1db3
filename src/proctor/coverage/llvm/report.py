"""Merges a run's profiles, and writes the HTML, per-function and lcov reports."""

import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from proctor.coverage import outputs, profiles
from proctor.coverage.llvm import toolchain
from proctor.coverage.objects import CoveredBuild
from proctor.coverage.outputs import Count, Summary
from proctor.model.errors import ProctorError
from proctor.sources.target import CoverageScope
from proctor.support import messages, tools

LIST = "logs/rawprofiles.list"
MERGED = "logs/merged.profdata"
MEASURES = ("lines", "functions", "regions", "branches")


class SourceFile(msgspec.Struct):
    filename: str
    summary: dict[str, Count]


class Mapping(msgspec.Struct):
    files: list[SourceFile]


class Export(msgspec.Struct):
    data: tuple[Mapping]


class LlvmReporter:
    def __init__(self, build: CoveredBuild) -> None:
        """Raises if a tool is missing."""
        self._build = build
        self._profdata = toolchain.find_profdata(build.scopes)
        self._cov = toolchain.find_cov(build.scopes)

    def write(self, run: Path, folder: Path) -> Summary:
        """Writes the reports of the profiles in `run` to `folder`."""
        raw = sorted((run / profiles.RAW).glob("*.profraw"))
        lost = self._merge(raw, folder)
        files = self._write_files(folder / MERGED, folder / outputs.FOLDER)
        totals = {measure: _total(files, measure) for measure in MEASURES}
        return Summary(totals, merged=len(raw) - lost, lost=lost)

    def _merge(self, raw: list[Path], folder: Path) -> int:
        """Merges the profiles that can be read, and returns how many are lost."""
        # llvm-profdata passes over an empty file in silence.
        written = [path for path in raw if path.stat().st_size]
        if not written:
            raise ProctorError(
                f"no test wrote a profile to {folder / profiles.RAW}. Run the tests again; "
                "a process that is killed writes none."
            )
        # What comes before a comma in this list is a weight.
        lines = (f"1,{path}\n" if "," in str(path) else f"{path}\n" for path in written)
        (folder / LIST).write_bytes(os.fsencode("".join(lines)))
        merge = [self._profdata, "merge", "--sparse", "--failure-mode=all"]
        files = [f"--input-files={folder / LIST}", f"--output={folder / MERGED}"]
        said = toolchain.call([*merge, *files]).stderr
        lost = [path for path in raw if not path.stat().st_size or os.fsencode(f"{path}: ") in said]
        state = "truncated or unreadable, as when a test crashes or is killed"
        profiles.warn_of_lost(lost, len(raw), state)
        return len(lost)

    def _write_files(self, merged: Path, report: Path) -> list[SourceFile]:
        cov, objects, scopes = self._cov, self._build.objects, self._build.scopes
        # With one object as a plain argument, every LLVM takes the further ones as sources.
        common = [objects[0], *(f"--object={path}" for path in objects[1:])]
        common.append(f"--instr-profile={merged}")
        files = _source_files(cov, common, scopes)
        common += (file.filename for file in files)
        demangler = ["--Xdemangler=c++filt"] if shutil.which("c++filt") else []
        html = ["--format=html", f"--output-dir={report}", f"--project-title={scopes[0].title}"]
        commands = (
            [cov, "show", *common, *demangler, *html],
            [cov, "report", *common, *demangler, "--show-functions"],
            [cov, "export", *common, "--format=lcov"],
        )
        report.mkdir(exist_ok=True)
        with ThreadPoolExecutor() as pool:
            pages, functions, lcov = pool.map(toolchain.call, commands)
        (report / outputs.FUNCTIONS).write_bytes(functions.stdout)
        (report / outputs.LCOV).write_bytes(lcov.stdout)
        if pages.stderr.strip():
            messages.warn(f"llvm-cov said:\n{tools.excerpt(pages.stderr)}")
        return files


def _total(files: list[SourceFile], measure: str) -> Count:
    counts = [file.summary[measure] for file in files if measure in file.summary]
    return Count(sum(each.count for each in counts), sum(each.covered for each in counts))


def _source_files(cov: str, common: list[str], scopes: Sequence[CoverageScope]) -> list[SourceFile]:
    exported = toolchain.call([cov, "export", *common, "--summary-only"]).stdout
    try:
        files = msgspec.json.decode(exported, type=Export).data[0].files
    except msgspec.DecodeError as error:
        raise ProctorError(
            f"the coverage report failed: cannot read what {cov} exported: {error}. "
            "Check that it is LLVM's llvm-cov."
        ) from None
    kept = [file for file in files if not any(_hides(scope, file.filename) for scope in scopes)]
    if not kept:
        raise ProctorError(
            f"the coverage report is empty: the ignore patterns hide all {len(files)} source "
            f"files of {common[0]}. Instrument the library too, or change the patterns."
        )
    if not any(os.path.exists(file.filename) for file in kept):
        raise ProctorError(
            f"the coverage report needs the sources, such as {kept[0].filename}. "
            "Put them where they were at the build."
        )
    return kept


def _hides(scope: CoverageScope, filename: str) -> bool:
    """Returns whether one of the scope's ignore patterns matches a source file."""
    path = Path(filename)
    if scope.root:
        for root, whole in ((scope.root, path), (os.path.realpath(scope.root), path.resolve())):
            if whole.is_relative_to(root):
                filename = f"/{whole.relative_to(root)}"
                break
    return any(re.search(pattern, filename) for pattern in scope.ignore)
