"""Lets a rollout finish, or undo itself, when the connection that started it is lost."""

import os
import sys
import tempfile
import time


def outlive_caller() -> None:
    """Returns in a child with a session of its own. This process relays its output, and exits as it does."""
    with tempfile.TemporaryFile("a+b") as output, tempfile.TemporaryFile("a+b") as errors:
        streams = {output.fileno(): 1, errors.fileno(): 2}
        if not (child := os.fork()):
            os.setsid()
            for file, stream in streams.items():
                os.dup2(file, stream)
            return
        offsets, ended = dict.fromkeys(streams, 0), 0
        while not ended:
            time.sleep(0.05)
            ended, status = os.waitpid(child, os.WNOHANG)
            for file, stream in streams.items():
                while text := os.pread(file, 1 << 16, offsets[file]):
                    offsets[file] += os.write(stream, text)
    sys.exit(os.waitstatus_to_exitcode(status) % 256)
