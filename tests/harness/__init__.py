"""Helpers for tests that drive the real command against real programs."""

from harness.command import PROCTOR, Proctor, Run
from harness.environment import FOREIGN_PREFIXES, clean_environment
from harness.processes import AS_ROOT, ROOMY_LIMIT, is_alive, pids_in, wait_for_pids, wait_until
from harness.programs import (
    CACHE,
    PROGRAMS,
    ROOT,
    Puppet,
    Ran,
    compile_program,
    gtest_puppet,
    script,
)
from harness.suites import cases, divided, generic_config, one_case_entries

__all__ = [
    "AS_ROOT",
    "CACHE",
    "FOREIGN_PREFIXES",
    "PROCTOR",
    "PROGRAMS",
    "ROOMY_LIMIT",
    "ROOT",
    "Proctor",
    "Puppet",
    "Ran",
    "Run",
    "cases",
    "clean_environment",
    "compile_program",
    "divided",
    "generic_config",
    "gtest_puppet",
    "is_alive",
    "one_case_entries",
    "pids_in",
    "script",
    "wait_for_pids",
    "wait_until",
]
