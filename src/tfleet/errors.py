"""Errors that reach users as a message and an exit code, never as a traceback."""


class TfleetError(Exception):
    """Something went wrong, and the message says what to do about it."""

    exit_code = 1


class InputError(TfleetError, ValueError):
    """A file, option or model is unusable. The message says what came, what was expected and the fix."""

    exit_code = 2


class Interrupted(TfleetError):
    """A signal stopped the run, which resumes when it is started again."""


REFUSED_BY_GATE = 3


def reported(message: str, exit_code: int | None) -> TfleetError:
    """The error that another process ended with."""
    return (InputError if exit_code == InputError.exit_code else TfleetError)(message)
