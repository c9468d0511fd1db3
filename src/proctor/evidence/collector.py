"""Collects the files that one process reports to, and tells its writes from those of others."""

from __future__ import annotations

import os
from contextlib import suppress

from proctor.evidence import leases, placeholders
from proctor.evidence.collected import CollectedFiles
from proctor.support import processes

TYPE_CHECKING = False  # Importing `typing` would slow down the start of every rank.
if TYPE_CHECKING:
    from proctor.evidence.streams import StreamCopier

MOST_READS_AT_THE_END = 1000


class Collector:
    """Fills in the placeholders of a command, and watches the files and socket that they name."""

    def __init__(self, stem: str, program: str, rank: int = 0, is_held: bool = False) -> None:
        """Collects into files whose names start with `stem`.

        Without a `program`, all who report are believed. A process that `is_held` waits before its
        first case until `admit`.
        """
        self.pid = 0
        """The id of the process that was started, which may be a wrapper."""
        self.folders: list[str] = []
        """The folders that it has made for the process's own use."""
        self._stem = stem
        self._program = program
        self._rank = rank
        self._seen = CollectedFiles()
        self._streams: StreamCopier | None = None
        self._marker: leases.LeasedFile | None = None
        self._report: leases.LeasedFile | None = None
        self._barrier = leases.StartBarrier(f"{stem}.marker") if is_held else None
        self._test_process = 0
        """The process that wrote the marker, once that is known."""
        self._counters: int | None = None
        self._paths: list[str] = [self._barrier.path] if self._barrier else []

    @property
    def descriptor(self) -> int | None:
        """Returns the descriptor that calls for `collect` when it is readable, as SIGCHLD does."""
        return self._streams.poll.fileno() if self._streams else None

    def fill(self, argv: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        """Returns the arguments and variables with their placeholders filled in."""
        if any(placeholders.ADDRESS in value for value in env.values()):
            # Only now, as `socket` adds a tenth to the start of every rank.
            from proctor.evidence.streams import StreamCopier

            with suppress(OSError):
                self._streams = StreamCopier(self._stem, self._is_helper)
        if not self._streams:
            env = {name: value for name, value in env.items() if placeholders.ADDRESS not in value}
        filled = {name: self._fill(value) for name, value in env.items()}
        if self._marker and not self._program:
            self._marker.release()
        return [self._fill(word) for word in argv], filled

    def started(self, pid: int) -> None:
        self.pid = pid
        if not (self._marker or self._barrier):
            # Only root may open this once the process has ended.
            with suppress(OSError):
                self._counters = os.open(f"/proc/{pid}/task/{pid}/io", os.O_RDONLY)

    def exited(self) -> None:
        """Notes what shows, without a marker, how the process ended. Call it before reaping."""
        if self._marker or self._barrier:
            return
        caught = int(_proc_field(processes.read(self.pid, "status"), b"SigCgt:") or b"0", 16)
        self._seen.caught_signals = [bit + 1 for bit in range(32) if caught >> bit & 1]
        if self._counters is not None:
            with suppress(OSError, ValueError):
                self._seen.bytes_written = int(
                    _proc_field(os.read(self._counters, 4096), b"wchar:")
                )

    def admit(self) -> None:
        """Lets a held process begin its cases."""
        if self._barrier:
            self._barrier.lift()

    def collect(self) -> int:
        """Takes in what has been reported, and returns how many bytes of events came."""
        begins = self._marker and self._marker.has_waiting_writer
        ends = self._report and self._report.has_waiting_writer
        # While a process waits for a lease, it is sure to be there to be identified.
        copied = self._streams.copy(self.pid) if self._streams else 0
        if self._barrier and not self._seen.began and self._barrier.was_written():
            everyone = processes.with_descendants([self.pid])
            self._seen.began = True
            self._test_process = next((p for p in everyone if processes.runs(p, self._program)), 0)
        if begins and self._marker:
            self._on_marker_opened(self._marker)
        if ends and self._report:
            self._on_report_opened(self._report)
        return copied

    def collected(self) -> CollectedFiles:
        """Returns what has been collected so far."""
        if self._streams:
            self._seen.events, self._seen.trusted = self._streams.own_events()
        return self._seen

    def close(self) -> CollectedFiles:
        """Takes in the rest, frees the files and the socket, and returns all that was collected."""
        for _ in range(MOST_READS_AT_THE_END):
            if not (self._streams and self._streams.copy(self.pid)):
                break
        seen = self.collected()
        if self._counters is not None:
            os.close(self._counters)
            self._counters = None
        if self._streams:
            self._streams.close()
        if self._barrier:
            seen.began |= self._barrier.was_written()
            seen.unfinished = seen.began and os.path.exists(self._barrier.path)
            self._barrier.close()
        if self._marker:
            self._marker.release()
            size = _size(self._marker.path)
            # Without a lease, all that shows is that it is no longer the empty file that we made.
            seen.began |= bool(size or seen.reports) or (size is None and not seen.helped)
            seen.unfinished = bool(size)
        if self._report:
            self._report.release()
            if _size(self._report.path):
                seen.reports.append(self._report.path)
        return seen

    def paths(self) -> list[str]:
        """Returns the files that it has made, or that the process was to make."""
        return self._paths + (self._streams.paths() if self._streams else [])

    def _new_path(self, extension: str) -> str:
        self._paths.append(f"{self._stem}.{extension}")
        return self._paths[-1]

    def _fill(self, text: str) -> str:
        if "\0" not in text:
            return text
        text = text.replace(placeholders.RANK, f".rank{self._rank}" if self._rank else "")
        text = text.replace(placeholders.RANK_FOLDER, f"rank{self._rank}/" if self._rank else "")
        if placeholders.OWN_REPORT in text:
            start, _, path = text.partition(placeholders.OWN_REPORT)
            with suppress(FileNotFoundError):
                os.unlink(path)
            self._seen.reports.append(path)
            return start + path
        parts = text.split("\0")
        parts[1::2] = [self._value_of(f"\0{name}\0") for name in parts[1::2]]
        return "".join(parts)

    def _value_of(self, placeholder: str) -> str:
        """Makes the file, folder or address that a placeholder stands for, and returns its name."""
        if placeholder == placeholders.ADDRESS and self._streams:
            return self._streams.address
        if placeholder == placeholders.EVENTS:
            self._seen.events = self._new_path("events")
            return self._seen.events
        if placeholder == placeholders.MARKER and self._barrier:
            return self._barrier.path
        if placeholder == placeholders.MARKER:
            self._marker = leases.LeasedFile(self._new_path("marker"))
            return self._marker.path
        if placeholder == placeholders.REPORT:
            self._report = leases.LeasedFile(self._new_path("report"))
            return self._report.path
        if placeholder != placeholders.SCRATCH:
            raise ValueError("embedded null byte")
        folder = f"{self._stem}.scratch"
        os.mkdir(folder)
        self.folders.append(folder)
        return folder + "/"

    def _on_marker_opened(self, marker: leases.LeasedFile) -> None:
        """Notes whether the test or a helper program has begun its cases, and lets it go on."""
        waiting = self._waiting_writers() or []
        own = [pid for pid in waiting if not self._is_helper(pid)]
        if waiting and not own:
            self._seen.helped = True
            marker.renew()
        else:
            self._seen.began = True
            self._test_process = own[0] if own else 0
            with suppress(OSError):
                # The test removes the marker, and would wait for the disk if it had no other name.
                os.link(marker.path, self._new_path("pinned"))
            marker.release()

    def _on_report_opened(self, report: leases.LeasedFile) -> None:
        """Keeps the report if the test's own process is about to write it."""
        waiting = self._waiting_writers() if self._program else None
        if waiting is None or self._is_own(waiting):
            kept = self._new_path(f"report.{len(self._seen.reports)}")
            os.replace(report.path, kept)
            self._seen.reports.append(kept)
        elif waiting and not any(map(processes.is_mere_fork, waiting)):
            self._seen.helped = True
        else:
            self._seen.forked = True
        report.renew()

    def _waiting_writers(self) -> list[int] | None:
        """Returns who waits for a lease. Usually that is the test itself, which is quick to see."""
        if self._test_process in (0, self.pid) and leases.is_waiting(self.pid):
            return [self.pid]
        return leases.waiting_writers(self.pid)

    def _is_own(self, waiting: list[int]) -> bool:
        """Returns whether the waiting writers are the test's own process."""
        if not self._test_process:
            return not any(map(self._is_helper, waiting))
        # Only a main thread is seen to wait, so with nobody in sight it is another of its threads.
        return self._test_process in waiting or (
            not waiting and processes.is_running(self._test_process)
        )

    def _is_helper(self, pid: int) -> bool:
        """Returns whether the process is another program, which the test program has started."""
        if pid == self.pid or not self._program or processes.runs(pid, self._program):
            return False
        tests = (one for one in processes.with_descendants([self.pid]) if one != pid)
        return any(processes.runs(one, self._program) for one in tests)


def _proc_field(table: bytes, label: bytes) -> bytes:
    return table.partition(b"\n" + label)[2].partition(b"\n")[0].strip()


def _size(path: str) -> int | None:
    try:
        return os.path.getsize(path)
    except OSError:
        return None
