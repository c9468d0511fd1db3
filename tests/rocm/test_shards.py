import json
import shutil
from xml.etree import ElementTree

import pytest

from harness import Proctor, Puppet

CASES = [f"A.case{number}" for number in range(9)]


def run_shards(proctor, count, *arguments):
    return [proctor.run(*arguments, "--shard", f"{n}/{count}") for n in range(1, count + 1)]


def merge(proctor, runs, *flags):
    files = [getattr(run, "json_file", run) for run in runs]
    merged = proctor("merge", *files, "--json", "merged.json", *flags)
    merged.json_file = proctor.folder / "merged.json"
    return merged


def test_one_long_entry_is_divided_by_case(proctor, puppet, tree, tmp_path):
    binary = puppet(CASES)
    runs = run_shards(proctor, 3, tree(f"add_test(long {binary})"))
    assert [len(run.tests) for run in runs] == [3, 3, 3]
    assert sorted(binary.ran()) == CASES
    merged = merge(proctor, runs, "--junit", "all.xml", "--html", "all.html")
    assert (merged.code, merged.report["summary"]["passed"]) == (0, 9)
    assert len(ElementTree.parse(tmp_path / "all.xml").findall(".//testcase")) == 9
    numbers = [process["number"] for process in merged.report["processes"]]
    assert len(set(numbers)) == len(numbers) >= 3


def test_paths_and_history_do_not_change_the_division(proctor, puppet, tree):
    here = puppet(["A.case0 sleep=200", "A.case1 first=1 fail", *CASES[2:]], "here/unit")
    there = puppet(CASES, "far/away/unit")
    first = tree(f"add_test(all {here})", name="here/build")
    second = tree(f"add_test(all {there})", name="far/out")
    proctor.run(first, "--split")
    here.forget()
    runs = [
        proctor.run(first, "--shard", "1/2"),
        proctor.run(second, "--shard", "2/2", "--state-dir", "fresh"),
    ]
    assert sorted(here.ran() + there.ran()) == CASES
    assert merge(proctor, runs).code == 0


def test_timings_give_a_slow_case_its_own_shard(proctor, puppet):
    binary = puppet(CASES)
    timings = merge(proctor, run_shards(proctor, 2, binary))
    timings.tests["A.case4"]["duration"] = 600
    timings.json_file.write_text(json.dumps(timings.report))
    slow, rest = run_shards(proctor, 2, binary, "--timings", timings.json_file)
    assert (list(slow.tests), len(rest.tests)) == (["A.case4"], 8)
    assert proctor.run(binary, "--shard", "1/2", "--timings", "absent.json").code == 2


def test_timings_serve_a_renamed_binary_and_the_cases_of_a_whole_entry(proctor, puppet, tree):
    def first_shard(target, earlier, slow):
        earlier.tests[slow]["duration"] = 600
        earlier.json_file.write_text(json.dumps(earlier.report))
        return set(proctor.list(target, "--shard", "1/2", "--timings", earlier.json_file).tests)

    binary, renamed = puppet(CASES), puppet(CASES, name="renamed")
    assert first_shard(renamed, proctor.run(binary), "A.case4") == {"A.case4"}
    single = puppet(["B.only"], name="single")
    folder = tree(f"add_test(many {binary})", f"add_test(long {single})")
    assert first_shard(folder, proctor.run(folder), "long") == {"B.only"}


def test_dependents_stay_together_and_fixtures_are_copied(proctor, tree, entry, tmp_path):
    once = f"test ! -e {tmp_path}/cleaned && touch {tmp_path}/cleaned"
    folder = tree(
        entry("up", FIXTURES_SETUP="f"),
        entry("down", once, FIXTURES_CLEANUP="f"),
        *(entry(f"user{n}", FIXTURES_REQUIRED="f") for n in range(8)),
        entry("execute"),
        entry("validate", DEPENDS="execute"),
        entry("profile"),
        entry("summary", DEPENDS="misspelt"),
    )
    runs = run_shards(proctor, 2, folder)
    for run in runs:
        assert {"up", "down"} <= set(run.tests)
        assert ("execute" in run.tests) == ("validate" in run.tests)
        assert ("profile" in run.tests) == ("summary" in run.tests)
    merged = merge(proctor, runs)
    assert (merged.code, len(merged.report["tests"])) == (1, 14)
    assert (runs[0].statuses["down"], merged.statuses["down"]) == ("passed", "failed")


def test_an_empty_shard_succeeds_but_an_empty_selection_does_not(proctor, puppet):
    binary = puppet("A.only")
    runs = run_shards(proctor, 3, binary)
    assert [(run.code, len(run.tests)) for run in runs] == [(0, 1), (0, 0), (0, 0)]
    assert merge(proctor, runs).code == 0
    assert merge(proctor, runs[:2]).code == 1
    assert proctor.run(binary, "--shard", "3/3", "-R", "nothing").code == 4


def test_logs_are_found_beside_a_downloaded_result(proctor, puppet, tmp_path):
    binary = puppet("A.a print=the+reason fail")
    proctor("run", binary, "--shard", "1/1", "-o", "out/run", "--json", "out/result.json")
    shutil.move(tmp_path / "out", tmp_path / "downloaded")
    merged = merge(proctor, ["downloaded/result.json"])
    assert merged.code == 1
    assert "the reason" in merged.stdout


@pytest.fixture(scope="module")
def green(tmp_path_factory):
    folder = tmp_path_factory.mktemp("green")
    runs = run_shards(Proctor(folder), 3, Puppet.create(folder / "unit", CASES))
    assert [run.code for run in runs] == [0, 0, 0]
    return [run.json_file.read_text() for run in runs]


def unplan(report):
    report["run"]["shard"]["planned"].remove(report["tests"].pop()["id"])


def borrow(shards):
    shards[1]["tests"].append(shards[0]["tests"][0])
    shards[1]["run"]["shard"]["planned"].append(shards[0]["tests"][0]["id"])


FAULTS = {
    "shard 2/3 is missing": lambda shards: shards.pop(1),
    "shard 1/3 is doubled": lambda shards: shards.append(shards[0]),
    "plans differ": lambda shards: shards[1]["run"].update(plan="other"),
    "missing planned tests": lambda shards: shards[1]["tests"].pop(),
    "has doubled tests": lambda shards: shards[1]["tests"].append(shards[1]["tests"][0]),
    "not to run": lambda shards: shards[1]["tests"].append(shards[0]["tests"][0]),
    "tests are missing": lambda shards: unplan(shards[1]),
    "more than one shard": borrow,
    "is incomplete": lambda shards: shards[1]["run"].update(complete=False),
    "exit code 2": lambda shards: shards[1]["run"].update(exit_code=2),
    "no coverage": lambda shards: shards[1]["run"].update(errors=["no coverage"]),
    "did not end cleanly": lambda shards: shards[1]["tests"][0].update(provisional=True),
    "1 crashed": lambda shards: shards[1]["tests"][0].update(status="crashed"),
}


def write_all(folder, shards):
    files = [folder / f"{number}.json" for number in range(len(shards))]
    for file, shard in zip(files, shards, strict=True):
        file.write_text(json.dumps(shard))
    return files


@pytest.mark.parametrize("cause", FAULTS)
def test_merge_names_each_fault(proctor, green, tmp_path, cause):
    shards = list(map(json.loads, green))
    FAULTS[cause](shards)
    merged = merge(proctor, write_all(tmp_path, shards))
    assert merged.code == merged.report["run"]["exit_code"] == 1
    assert cause in merged.output
    assert len(merged.tests) == len(merged.report["tests"])
    assert proctor("merge", "merged.json").code == 1


def test_flaky_fails_a_merge_only_on_request(proctor, green, tmp_path):
    shards = list(map(json.loads, green))
    shards[0]["tests"][0]["status"] = "flaky"
    files = write_all(tmp_path, shards)
    assert [merge(proctor, files, *flags).code for flags in ([], ["--fail-on-flaky"])] == [0, 1]


def test_a_cut_file_is_refused_and_leaves_no_old_report(proctor, green, tmp_path):
    files = write_all(tmp_path, list(map(json.loads, green)))
    assert merge(proctor, files).code == 0
    files[2].write_text(green[2][:200])
    merged = merge(proctor, files)
    assert merged.code == 2
    assert "2.json" in merged.stderr
    assert not merged.json_file.exists()


def test_a_shards_result_is_not_overwritten(proctor, green, tmp_path):
    files = write_all(tmp_path, list(map(json.loads, green)))
    assert proctor("merge", "--json", *files).code == 2
    assert proctor("merge", *files).code == 0
