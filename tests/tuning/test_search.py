"""The search's choices, on a model of a suite whose times and verdicts are given."""

from collections import defaultdict

import pytest

from proctor.model.results import Asked, Place, Process, Result, RunInfo, make_report
from proctor.model.test import Status
from proctor.tuning.differences import differences
from proctor.tuning.records import EntryRun, Remedy, Trial, Tuning
from proctor.tuning.search import Conclusion, Given, Search

PASSED, FAILED, SKIPPED = Status.PASSED, Status.FAILED, Status.SKIPPED
NAMES = [f"t{number}" for number in range(8)]
GAINS = {"parallel": 0.3, "batch": 0.5}


class Suite:
    """Eight entries of one case each. A setting multiplies the time by its gain.

    `fails` tells from a test's name, the settings, the test's remedies and the request whether it
    fails.
    """

    def __init__(self, gains=GAINS, fails=lambda *_: False, seconds=100, startup=0.5, gpus=()):
        self.gains, self.fails, self.seconds, self.startup = gains, fails, seconds, startup
        self.gpus = gpus
        self.now, self.requests, self.rows = 0.0, [], []
        self.noise = iter(())

    def tuned(self, **given):
        self.given = Given(**given)
        self.search = Search(self.given, self.run, lambda: self.now, self.rows.append)
        self.search.run()
        return self.search.kept[-1].tuning

    def run(self, request):
        self.requests.append(request)
        tuning = request.tuning or Tuning()
        values = (self.given.departures if request.tuning else {}) | tuning.values
        remedies = defaultdict(set)
        for one in tuning.exemptions:
            remedies[one.entry].add(one.remedy)
        names = request.only or NAMES
        seconds = self.seconds * len(names) / len(NAMES) * next(self.noise, 1)
        for setting in values:
            seconds *= self.gains.get(setting, 1)
        entries = {
            name: EntryRun(
                name=name, suite="s", program="p", can_batch=True, can_wait=True,
                status=FAILED if self.fails(name, values, remedies[name], request) else PASSED,
                is_batched="batch" in values and Remedy.ISOLATE not in remedies[name],
            )
            for name in names
        }  # fmt: skip
        taken = min(seconds, request.limit)
        self.now += taken
        report = self.report(values, seconds)
        return Trial(
            seconds=taken, cpu_seconds=taken, is_complete=taken == seconds, entries=entries,
            report=report,
        )  # fmt: skip

    def report(self, values, seconds):
        jobs = values.get("parallel") or values.get("jobs-per-gpu", 1)
        each = seconds * jobs / len(NAMES)
        processes = [
            Process(n, name, n % jobs, n // jobs * each, (n // jobs + 1) * each, 1,
                    startup=self.startup * each, batchable="p")
            for n, name in enumerate(NAMES)
        ]  # fmt: skip
        results = [
            Result(name, name, "s", PASSED, each, 1, "", process=n) for n, name in enumerate(NAMES)
        ]
        asked = Asked(batch="batch" in values, jobs_per_gpu=values.get("jobs-per-gpu", 1))
        info = RunInfo(
            complete=True, exit_code=0, plan="", duration=seconds, jobs=jobs, asked=asked,
            nodes=[Place("", jobs, self.gpus, 4)],
        )  # fmt: skip
        return make_report(info, results, processes)

    def tried(self):
        return [row.label for row in self.rows]


def remedies_of(tuning):
    return {(one.entry, one.remedy) for one in tuning.exemptions}


@pytest.mark.parametrize(("startup", "first"), [(0.5, "-j4"), (0.95, "--batch")])
def test_the_largest_promise_is_tried_first(startup, first):
    suite = Suite(startup=startup)
    assert suite.tuned().values == {"parallel": 4, "batch": 1}
    assert suite.tried()[:2] == ["as declared", first]


def test_start_ups_are_removed_before_they_are_hidden():
    suite = Suite({"batch": 0.3, "warm": 0.3}, startup=0.7)
    suite.tuned(fixed={"parallel"})
    assert suite.tried()[1] == "--batch"


@pytest.mark.parametrize(("gain", "is_kept"), [(0.5, True), (0.85, True), (0.91, False)])
def test_a_setting_must_save_a_tenth(gain, is_kept):
    assert ("batch" in Suite({"batch": gain}).tuned(budget=2000).values) == is_kept


def test_a_gain_within_the_noise_of_the_reference_is_none():
    suite = Suite({"batch": 0.8}, seconds=1)
    suite.noise = iter([1, 1.2, 1.3])
    assert suite.tuned().values == {}


def test_a_narrow_win_over_a_slow_spell_is_none():
    suite = Suite({})
    suite.noise = iter([1.2])
    assert suite.tuned(budget=1000).values == {}


def test_one_lucky_run_of_a_short_suite_is_no_win():
    suite = Suite({}, seconds=1)
    suite.noise = iter([1, 1, 1, 0.5])
    assert suite.tuned().values == {}


def test_a_first_run_that_fills_the_caches_makes_no_setting_win():
    suite = Suite({})
    suite.noise = iter([3])
    assert suite.tuned().values == {}


def test_a_win_that_the_last_checks_do_not_repeat_is_none():
    suite = Suite({})
    suite.noise = iter([1, 0.5])
    assert suite.tuned(fixed={"batch", "warm", "threads"}, budget=1000).values == {}


def test_a_trial_ends_once_it_cannot_win():
    suite = Suite({"parallel": 50}, startup=0)
    suite.tuned()
    assert suite.rows[1].conclusion is Conclusion.TOO_SLOW
    assert suite.rows[1].trial.seconds == pytest.approx(88)


def test_a_thread_limit_is_tried_with_the_jobs_that_lose_without_it():
    suite = Suite({"parallel": 2, "threads": 0.2}, startup=0)
    assert suite.tuned().values == {"parallel": 4, "threads": 1}


def test_jobs_per_gpu_double_while_that_pays():
    suite = Suite({"jobs-per-gpu": 0.5}, gpus=("0",), startup=0)
    assert suite.tuned(fixed={"threads", "batch"}).values == {"jobs-per-gpu": 2}
    assert suite.tried()[1:3] == ["--jobs-per-gpu 2", "--jobs-per-gpu 4"]


def test_the_last_trial_is_what_is_written_and_no_timed_one_has_history():
    suite = Suite()
    tuning = suite.tuned()
    *timed, later, last = suite.requests
    assert (last.tuning, last.after, last.only) == (tuning, None, ())
    assert later.after
    assert not any(request.after for request in timed)


@pytest.mark.parametrize(("budget", "values"), [(110, {}), (135, {"parallel": 4})])
def test_the_best_checked_settings_stand_when_the_budget_ends(budget, values):
    suite = Suite()
    assert suite.tuned(budget=budget).values == values
    assert suite.now <= budget
    assert not suite.search.is_finished


def test_the_default_budget_is_five_references():
    def fails(name, values, remedies, _):
        return bool(values) and len(remedies) < 9

    suite = Suite({"parallel": 0.7, "batch": 0.7, "warm": 0.7}, fails, seconds=1000)
    assert suite.tuned().values == {}
    assert suite.now == pytest.approx(5000)


def test_given_flags_are_not_tuned_but_get_their_exceptions():
    def fails(name, values, remedies, _):
        return name == "t1" and "batch" in values and Remedy.ISOLATE not in remedies

    suite = Suite(fails=fails)
    tuning = suite.tuned(fixed={"batch", "parallel"}, departures={"batch": 1})
    assert (tuning.values, remedies_of(tuning)) == ({}, {("t1", Remedy.ISOLATE)})


@pytest.mark.parametrize(
    ("clashing", "enough", "expected"),
    [
        ({"t1"}, Remedy.SERIAL, Remedy.SERIAL),
        ({"t1", "t2"}, Remedy.LOCK, Remedy.LOCK),
        ({"t1", "t2"}, Remedy.SERIAL, Remedy.SERIAL),
    ],
)
def test_a_clash_gets_the_narrowest_override_that_ends_it(clashing, enough, expected):
    def fails(name, values, remedies, _):
        return name in clashing and "parallel" in values and not remedies & {enough, Remedy.SERIAL}

    tuning = Suite(fails=fails).tuned()
    assert "parallel" in tuning.values
    assert remedies_of(tuning) == {(name, expected) for name in clashing}


def test_a_setting_is_dropped_if_no_override_restores_a_verdict():
    suite = Suite(fails=lambda name, values, *_: name == "t1" and "parallel" in values)
    tuning = suite.tuned(budget=2000)
    assert (tuning.values, tuning.exemptions) == ({"batch": 1}, ())
    unsafe = [row.places for row in suite.rows if row.conclusion is Conclusion.UNSAFE]
    assert unsafe == [[("t1", "")]]


def test_a_failure_that_a_setting_hides_is_an_exception():
    def fails(name, values, remedies, _):
        return name == "t1" and ("warm" not in values or Remedy.COLD in remedies)

    tuning = Suite({"warm": 0.5}, fails).tuned(fixed={"batch", "parallel"})
    assert "warm" in tuning.values
    assert ("t1", Remedy.COLD) in remedies_of(tuning)


def test_a_program_in_which_each_batch_breaks_another_test_shares_nothing():
    def fails(name, values, remedies, request):
        shared = [key for key in NAMES if (key, "") not in (request.tuning or Tuning()).places]
        return "batch" in values and shared[-1:] == [name]

    suite = Suite(fails=fails)
    tuning = suite.tuned(fixed={"parallel", "warm"}, budget=2000)
    assert remedies_of(tuning) == {(name, Remedy.ISOLATE) for name in NAMES}
    assert suite.tried().count("--batch") == 4


def test_a_test_that_varies_as_declared_gets_no_departure():
    coin = iter([False, True, False, True] + [False, True] * 50)
    suite = Suite(fails=lambda name, *_: name == "t1" and next(coin))
    tuning = suite.tuned()
    assert suite.search.reference.flaky == {"t1": {""}}
    assert tuning.values == {"parallel": 4, "batch": 1}
    assert remedies_of(tuning) == {("t1", Remedy.ISOLATE), ("t1", Remedy.SERIAL)}


def test_a_test_that_needs_the_entries_before_it_is_not_taken_for_flaky():
    def fails(name, values, _, request):
        return name == "t1" and bool("parallel" in values or request.only)

    suite = Suite(fails=fails)
    assert suite.tuned(budget=900).values == {"batch": 1}
    assert not suite.search.reference.flaky


def test_a_clash_that_only_a_later_run_shows_is_mended_and_checked_again():
    def fails(name, values, remedies, request):
        return name == "t1" and bool(request.after) and Remedy.SERIAL not in remedies

    suite = Suite({"parallel": 0.3}, fails)
    tuning = suite.tuned(budget=2000)
    assert remedies_of(tuning) == {("t1", Remedy.SERIAL)}
    assert suite.requests[-1].tuning == tuning


def test_settings_that_fail_their_last_check_do_not_stand_when_the_budget_ends():
    suite = Suite({"parallel": 0.3}, lambda name, _, __, request: bool(request.after))
    assert suite.tuned(fixed={"batch", "warm", "threads"}, budget=170).values == {}


def entry(status=None, skips=0, fault=None, **cases):
    return {
        "e": EntryRun(
            name="e", suite="s", status=status, cases=cases, unnamed_skips=skips, fault=fault
        )
    }


@pytest.mark.parametrize(
    ("declared", "found", "differing"),
    [
        (entry(FAILED, a=FAILED, b=PASSED), entry(a=FAILED, b=PASSED), []),
        (entry(FAILED, a=FAILED, b=PASSED), entry(a=PASSED, b=FAILED), ["a", "b"]),
        (entry(FAILED, a=FAILED, b=PASSED), entry(FAILED, a=FAILED, b=FAILED), ["b"]),
        (entry(PASSED, a=PASSED, b=PASSED), entry(a=PASSED), ["b"]),
        (entry(PASSED, a=PASSED), entry(a=SKIPPED), ["a"]),
        (entry(PASSED, a=PASSED), entry(a=Status.FLAKY), ["a"]),
        (entry(PASSED, skips=1), entry(a=PASSED, b=SKIPPED), []),
        (entry(PASSED, skips=1), entry(a=SKIPPED, b=SKIPPED), [""]),
        (entry(PASSED, skips=1), entry(a=PASSED, b=PASSED), [""]),
        (entry(SKIPPED), entry(a=SKIPPED), []),
        (entry(FAILED, a=PASSED), entry(a=PASSED), [""]),
        (entry(a=FAILED, fault=FAILED), entry(a=FAILED), [""]),
        (entry(a=FAILED), entry(a=FAILED, fault=FAILED), [""]),
        (entry(FAILED), entry(Status.CRASHED), [""]),
        (entry(PASSED), {}, [""]),
    ],
)
def test_verdicts_are_compared_case_by_case(declared, found, differing):
    assert [one.case for one in differences(declared, found, is_partial=False)] == differing


def test_what_a_stopped_trial_has_not_reached_does_not_differ():
    declared = entry(FAILED, a=PASSED, b=FAILED, c=PASSED)
    found = entry(a=FAILED, b=Status.NOT_RUN)
    assert [one.case for one in differences(declared, found, is_partial=True)] == ["a"]
