"""Finds the user's code on the stack."""

import inspect

_LIBRARIES = ("lockstep", "numpy")


def user_line() -> str:
    """The file and line of the innermost call that is not a library's."""
    frame = inspect.currentframe()
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return "<unknown>"
