"""Progress goes to standard error, which leaves standard output to a command's result."""

import sys


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
