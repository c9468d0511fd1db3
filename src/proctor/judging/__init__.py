"""Judging turns what a process did into verdicts. It is pure: no clock and no I/O."""
