"""Scheduling decides what starts next, and where. It is pure: no clock and no I/O."""
