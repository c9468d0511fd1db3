"""Process groups for tests to join.

A test that led its own group could not call setsid(2), and the `setsid` command would fork and
return 0. So each group is led by a process that only sleeps, and serves one job after another.
"""

import os

LEADER = ("sleep", "2147483647")


class Groups:
    def __init__(self, unreaped: set[int]) -> None:
        """The leaders' pids are added to `unreaped`, and whoever reaps them takes them out."""
        self._unreaped = unreaped
        self._idle: list[int] = []

    def take(self) -> int:
        while self._idle:
            if (group := self._idle.pop()) in self._unreaped:
                return group
        quiet = [(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in range(3)]
        program = os.path.join("/bin", LEADER[0])
        group = os.posix_spawn(program, LEADER, {}, file_actions=quiet, setpgroup=0)
        self._unreaped.add(group)
        return group

    def give_back(self, group: int) -> None:
        self._idle.append(group)
