"""Verdict patterns that do not do what their author meant."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from proctor.checking.mistakes import Remark, mistake, note
from proctor.model.test import Test
from proctor.support.patterns.syntax import Anchor, BadPattern, Characters, Node, parse

PERL_CLASS = re.compile(r"(?<!\\)(?:\\\\)*\\([bdDnsStwW])")


def faulty_patterns(tests: Sequence[Test]) -> Iterator[Remark]:
    for test in tests:
        rules = test.recipe.rules
        properties = {
            "PASS_REGULAR_EXPRESSION": rules.pass_patterns,
            "FAIL_REGULAR_EXPRESSION": rules.fail_patterns,
            "SKIP_REGULAR_EXPRESSION": rules.skip_patterns,
            "TIMEOUT_AFTER_MATCH": test.recipe.limit.after_match_patterns,
        }
        for name, patterns in properties.items():
            for pattern in patterns:
                if fault := _fault(pattern):
                    text = f"{name} '{pattern}' {fault.text}"
                    yield Remark(fault.is_mistake, text, (test.name,))


@lru_cache(maxsize=1024)
def _fault(pattern: str) -> Remark | None:
    try:
        tree = parse(pattern)
    except BadPattern as cause:
        return mistake(f"never matches, since CTest cannot compile this regex: {cause}")
    if all(map(_ends_within_a_line, tree.branches)):
        return note("never matches: '$' is the end of all output, and a newline comes before that")
    if escape := PERL_CLASS.search(pattern):
        return note(f"has '\\{escape[1]}', which in CMake is just the letter '{escape[1]}'")
    return None


def _ends_within_a_line(branch: Sequence[Node]) -> bool:
    if len(branch) < 2 or branch[-1] is not Anchor.END:
        return False
    return isinstance(branch[-2], Characters) and branch[-2].literal not in (None, "\n")
