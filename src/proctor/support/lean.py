"""Parts of the standard library, for code that runs before each rank of an MPI test.

Importing `signal`, `contextlib` and `ctypes` themselves takes as long as starting Python.
"""

import _ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from contextlib import suppress

    prctl: Callable[..., int]
else:
    import _signal as signal  # The same, with numbers in place of enums.

    class suppress:
        def __init__(self, *errors):
            self._errors = errors

        def __enter__(self):
            pass

        def __exit__(self, kind, error, traceback):
            return isinstance(error, self._errors)

    class _CFunction(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL

    prctl = _CFunction(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"))

__all__ = ["prctl", "signal", "suppress"]
