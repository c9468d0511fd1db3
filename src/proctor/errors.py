"""The public name of the error that proctor's functions raise."""

from proctor.model.errors import ProctorError

__all__ = ["ProctorError"]
