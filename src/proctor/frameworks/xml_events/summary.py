"""What the usual reporter prints, which is all there is where ours would change the test."""

import re
from typing import NamedTuple

from proctor.frameworks.base import LAST_BYTES
from proctor.model.evidence import ONLY_SUMMARY, Trace

NO_SUMMARY = (
    "Its output does not end with a summary. If its main() chooses another reporter, give it the "
    'override verdict = "exit-code".'
)


class Summary(NamedTuple):
    """Regexes for lines of the output."""

    passed: bytes
    """Cases have run and passed."""
    empty: bytes
    failed: bytes
    """The summary of a failed run, or a failed assertion."""
    began: bytes

    def last(self, output: bytes) -> str | None:
        """The name of the last of these that the output has. Cases may print earlier ones."""
        lines = zip(self._fields, self, strict=True)
        regex = b"|".join(b"(?P<%s>%s)" % (name.encode(), line) for name, line in lines)
        plain = re.sub(rb"\x1b\[[\d;]*m", b"", output)
        found = [one.lastgroup for one in re.finditer(regex, plain)]
        return found[-1] if found else None

    def trace(self, output: bytes) -> Trace:
        last = self.last(output)
        if last in ("passed", "failed"):
            return Trace(started=True, passed=last == "passed", gap=ONLY_SUMMARY)
        if last == "empty":
            return Trace(started=True, passed=True)
        if len(output) >= LAST_BYTES:
            return Trace(started=True, passed=True, gap="other output may hide its summary")
        return Trace(started=last is not None, running_message=NO_SUMMARY)
