"""Plumbing that knows nothing of tests."""
