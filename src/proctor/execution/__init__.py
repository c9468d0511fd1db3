"""Execution owns processes and judges nothing."""
