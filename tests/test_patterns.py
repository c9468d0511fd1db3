"""CMake's regex dialect and the streaming matcher, against the real ctest."""

import random
import tracemalloc

import pytest
from ctest.oracle import NEWEST, VERSIONS, entry
from hypothesis import given
from hypothesis import strategies as st

from proctor.support.patterns import automaton
from proctor.support.patterns.dialect import compile_pattern, is_anchored
from proctor.support.patterns.streaming import OutputMatcher

SYNTAX = [
    *"aaabbc..**++??||(())[]^$-{}\\\n\r",
    *["[ab]", "[^a]", "[a-c]", "[^\n]", "[]a]", "[a-]", "[\\d]", "[b-a]", "[a-b-d]", "\\d", "é"],
    *[".*", "(a|b)", "(ab)", "\\n", "\\.", "{2}"],
]
OUTPUT = [
    *[bytes([letter]) for letter in b"aaaabbbcdn.-]\\{\n\n\r\r\0\xff"],
    *[b"\r\n", "é".encode(), b"{2}", b"<CTestLabel>", b"</CTestLabel>"],
    b"<CTestDetails>a</CTestDetails>",
]


def matches(pattern, *pieces):
    matcher = OutputMatcher({"group": [pattern]})
    for piece in pieces:
        matcher.feed(piece)
    matcher.finish()
    return matcher.matched == {"group": pattern}


def cut(data, chance, longest):
    while data:
        size = chance.randint(1, longest)
        yield data[:size]
        data = data[size:]


def random_pattern(chance, tokens=SYNTAX):
    return "".join(chance.choices(tokens, k=chance.randint(1, 6)))


def well_formed_pattern(chance, depth=2):
    def piece():
        atom = chance.choice(
            ["a", "b", "c", "ab", "abc", "cab", ".", "[ab]", "[^\n]", "[^c]", "\n"]
        )
        if depth and chance.random() < 0.25:
            atom = f"({well_formed_pattern(chance, depth - 1)})"
        return atom + chance.choice(["", "", "", "*", "+", "?"])

    def branch():
        return "".join(piece() for _ in range(chance.randint(1, 4))) + chance.choice(["", "b", "c"])

    return "|".join(branch() for _ in range(chance.choice([1, 1, 2])))


@pytest.mark.parametrize("version", VERSIONS)
def test_random_patterns_and_output_get_ctests_answer(version, tree, tmp_path):
    chance = random.Random(version)
    samples = {}
    for number in range(700):
        output = b"".join(chance.choices(OUTPUT, k=chance.randint(0, 10)))
        (tmp_path / str(number)).write_bytes(output)
        samples[str(number)] = random_pattern(chance), output
    folder = tree(
        *(
            # CMake drops a newline that opens a bracket argument, and a return before a newline.
            entry(name, "/bin/cat", tmp_path / name)
            + f"\nset_tests_properties({name} PROPERTIES PASS_REGULAR_EXPRESSION {escaped(text)})"
            for name, (text, _) in samples.items()
        )
    )
    theirs = VERSIONS[version].run(folder, "-j2").statuses
    wrong = [
        (pattern, output)
        for name, (pattern, output) in samples.items()
        if matches(pattern, *cut(output, chance, 6)) != (theirs[name] == "passed")
    ]
    assert wrong == []
    assert 50 < list(theirs.values()).count("passed") < 650


def escaped(text):
    spellings = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "$": "\\$"}
    return '"' + "".join(spellings.get(letter, letter) for letter in text) + '"'


def test_names_match_as_in_cmake(tmp_path):
    chance = random.Random(1)
    tokens = [token for token in SYNTAX if token.isascii()]
    patterns = [random_pattern(chance, tokens) for _ in range(3000)]
    samples = [
        (pattern, "".join(chance.choices("aabbcd.-]\\\n", k=chance.randint(0, 6))))
        for pattern in patterns
        if compile_pattern(pattern)
    ]
    script = tmp_path / "match.cmake"
    script.write_text(
        "cmake_minimum_required(VERSION 3.18)\n"
        + "".join(
            f"if({escaped(name)} MATCHES {escaped(pattern)})\n"
            "message(1)\nelse()\nmessage(0)\nendif()\n"
            for pattern, name in samples
        )
    )
    theirs = NEWEST.call("cmake", "-P", script).stdout.split()
    ours = [str(int(bool(compile_pattern(pattern).search(name)))) for pattern, name in samples]
    assert ours == theirs


@pytest.mark.parametrize(
    "pattern", ["a*?", "(?i)a", "(a", "a)", "[a", "[z-a]", "*a", "a\\", "(a*)+", "^*", "(a)" * 32]
)
def test_what_ctest_cannot_compile_never_matches(pattern):
    assert compile_pattern(pattern) is None
    assert not matches(pattern, b"a" * 40, pattern.encode())


@pytest.mark.parametrize(
    ("pattern", "anchored"),
    [("^a", True), ("a|(b$)?", True), ("[^a$]", False), ("\\^a\\$", False), ("(^", False)],
)
def test_anchors_are_told_from_plain_characters(pattern, anchored):
    assert is_anchored(pattern) == anchored


@given(st.text(max_size=30) | st.text("ab[]^-\\()|*+?.$", max_size=30), st.binary())
def test_any_text_is_either_refused_or_usable(pattern, output):
    compiled = compile_pattern(pattern)
    if pattern.isascii() and "\0" not in pattern:
        line = bytes(byte for byte in output if byte not in b"\0\r") + b"\n"
        assert matches(pattern, line) == bool(compiled and compiled.search(line.decode("latin-1")))


def test_leaping_over_text_ends_in_the_state_that_walking_does(monkeypatch):
    monkeypatch.setattr(automaton, "SHORT_TEXT", 32)
    monkeypatch.setattr(automaton, "WINDOW", 6)
    chance = random.Random(2)
    for _ in range(1500):
        pattern = well_formed_pattern(chance)
        if (leaping := automaton.start_state(pattern)) is None:
            continue
        walking = leaping
        for _ in range(6):
            usual = chance.choice([b"x", b"a", b"b", b"c", b"ab", b"x\n", b"ac"])
            words = chance.choices([usual, b"a", b"b", b"c", b"\n"], [150, 1, 1, 1, 1], k=100)
            text = chance.choice([b"", b"c", b"bc"]) + b"".join(words) + chance.choice([b"", b"a"])
            leaping = leaping.after(text)
            for start in range(0, len(text), 32):
                walking = walking.after(text[start : start + 32])
            assert leaping.positions == walking.positions, (pattern, text)


@pytest.mark.parametrize("filler", [b"x", b"a line of output\r\n"], ids=["endless", "lines"])
def test_a_match_spans_any_amount_of_output_in_flat_memory(filler):
    block = filler * (65536 // len(filler))
    matcher = OutputMatcher({"fail": ["START.*BAD"], "skip": ["(x+x+)+y", "BAD.*START"]})
    tracemalloc.start()
    matcher.feed(b"START")
    for _ in range(1024 if filler == b"x" else 64):
        matcher.feed(block)
    assert matcher.matched == {}
    matcher.feed(b"BA")
    matcher.feed(b"D")
    matcher.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matcher.matched == {"fail": "START.*BAD"}
    assert peak < 2_000_000


def test_a_tag_at_the_end_of_an_endless_line_removes_all_of_it():
    line = [b"BAD <CTestLabel>", *[b"x" * 65536] * 50]
    assert not matches("BAD", *line, b"</CTestLabel>\n")
    assert matches("BAD", *line, b"\n</CTestLabel>")


def test_endless_returns_are_kept_unless_a_newline_follows():
    returns = [b"\r" * 65536] * 20
    assert matches("^a\n$", b"a", *returns, b"\n")
    assert matches("^a\r+b\n$", b"a", *returns, b"b")


def test_a_pattern_with_very_many_states_stays_exact():
    pattern = "a" + "[ab]" * 14 + "c"
    noise = bytes(random.Random(3).choices(b"ab", k=6000))
    assert not matches(pattern, *cut(noise, random.Random(4), 900), b"b" * 15 + b"c")
    assert matches(pattern, *cut(noise, random.Random(4), 900), b"a" + b"b" * 14 + b"c")


def test_a_match_is_known_as_soon_as_its_line_ends():
    matcher = OutputMatcher({"ready": ["never", "is up"], "fail": ["BAD"]})
    matcher.feed(b"the server is up")
    assert matcher.matched == {}
    matcher.feed(b"\n")
    assert matcher.matched == {"ready": "is up"}
