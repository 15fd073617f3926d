"""Publishes a copy of the live version, and is killed before its Nth change to the store."""

import os
import shutil
import signal
import sys

from tfleet.store import Store, files, rollout, versions
from tfleet.store.retention import prune

name, steps_left = sys.argv[1], int(sys.argv[2])
store = Store.at("/store")
live = rollout.live(store, name)


def die_in_time(event, arguments):
    global steps_left
    writes = event == "open" and isinstance(arguments[1], str) and "w" in arguments[1]
    if (writes or event in ("os.rename", "shutil.rmtree")) and str(arguments[0]).startswith("/store"):
        steps_left -= 1
        if not steps_left:
            os.kill(os.getpid(), signal.SIGKILL)


with files.scratch(store.runs(name)) as draft:
    shutil.copytree(store.version(name, live), draft)
    sys.addaudithook(die_in_time)
    rollout.promote(store, name, versions.add(store, name, draft, versions.read(store, name, live)))
    prune(store, name, keep=1)
