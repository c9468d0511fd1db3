"""A job's time limits."""

from math import inf

from proctor.execution.jobs import Job
from proctor.model.evidence import Stop


class Clock:
    def __init__(self, job: Job, now: float) -> None:
        self.started = self.last_step = now
        self.startup = 0.0
        self.limit = job.limit.own or 0.0
        self._job = job
        self._deadline = now + self.limit if self.limit else inf
        # The start-up may take all of the budget, and is not charged to it.
        self._budget_deadline = now + (job.recipe.limit.budget or inf)
        self._budgets = dict(job.budgets)
        self._charged = ""
        self._restarted = False

    @property
    def deadline(self) -> float:
        return min(self._deadline, self._budget_deadline)

    def reason(self) -> tuple[Stop, float]:
        if self._budget_deadline < self._deadline:
            return Stop.BUDGET, self._job.limit.budget
        return Stop.TIME_LIMIT, self.limit

    def step(self, now: float, case: str | None) -> None:
        """A case or a suite has started or ended, and now this case runs, or this suite is open."""
        limit = self._job.limit
        if not self.startup:
            self.startup = now - self.started
            if limit.budget:
                self._budget_deadline = now + limit.budget
        if self._job.case_limits:
            self._turn_to(case, now)
        self.last_step = now
        if self._job.limit_each_case:
            # In a process of its own, the case would have paid for the start-up too.
            startup = self.startup if limit.includes_startup else 0
            self._deadline = now + self.limit - startup if self.limit else inf

    def restart(self, now: float) -> None:
        """The output has matched a pattern of TIMEOUT_AFTER_MATCH."""
        if not self._restarted:
            self._restarted = True
            self.limit = self._job.limit.after_match
            self._deadline = now + self.limit if self.limit else inf

    def _turn_to(self, case: str | None, now: float) -> None:
        if self._charged:
            self._budgets[self._charged] -= now - self.last_step
        outside = self._job.limit.own or 0.0, ""
        self.limit, self._charged = self._job.case_limits.get(case or "", outside)
        self._budget_deadline = now + self._budgets.get(self._charged, inf)
