"""Runs on both NFS clients. The first has the second do things, and prints what it then finds as JSON."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing.connection import Client, Listener
from pathlib import Path

from tfleet.cluster import probe
from tfleet.store import Store, fence, files, rollout, versions
from tfleet.store.run import Run
from tfleet.store.run_state import Trained
from tfleet.supervise.rendezvous import Rendezvous, Status

NUMBER, ROOT, SECOND = sys.argv[1], Path(sys.argv[2]), (sys.argv[3], 7000)
HELD = []


def publish(folder, name):
    store, gate = Store.at(folder), versions.Verdict(passed=True, reason="")
    record = versions.Record(
        created=datetime.now(UTC), run=1, job={}, data="", code={}, libraries={}, metrics={}, gate=gate
    )
    store.create()
    with files.scratch(store.root) as draft:
        draft.mkdir()
        (draft / "saved_model.pb").write_text(name)
        rollout.promote(store, name, versions.add(store, name, draft, record))


def finish(run):
    run.save(Trained(steps=7, examples_per_second=1, gpu=False))
    files.remove(run.path / "rendezvous")


def hold_for_check(folder):
    threading.Thread(target=probe.hold, args=[folder], daemon=True).start()


def write_if_allowed(path, text):
    with suppress(fence.Replaced):
        files.write(path, text)


def leave_fence():
    del os.environ[fence.VARIABLE]


def hold_locks(run):
    HELD.extend([run.lock().acquire(), lock := run.store.lock()])
    lock.__enter__()


def die():
    threading.Timer(0.5, subprocess.run, [["ip", "link", "set", "vec0", "down"]]).start()


def late_file(there):
    run = Run(ROOT / "late/runs/m/1")
    rendezvous = Rendezvous(run, "g")
    rendezvous.announce(1, Status(attempt=1, state="ready"))
    for _ in range(2):
        assert not run.load(Trained)
    there(finish, run)
    cached = not (run.path / Trained.file).exists()
    return {"cached": cached, "steps": run.load(Trained).steps, "peers": len(rendezvous.read())}


def first_promotions(there):
    lives = []
    for turn in range(25):
        (folder := ROOT / f"store-{turn}").mkdir()
        with ThreadPoolExecutor(2) as threads:
            both = [threads.submit(there, publish, folder, "b"), threads.submit(publish, folder, "a")]
            while not all(each.done() for each in both):
                rollout.read(Store.at(folder))
                time.sleep(0.02)
        for each in both:
            each.result()
        lives.append(rollout.read(Store.at(folder)).live)
    return lives


def check(there):
    there(hold_for_check, ROOT / "check")
    return probe.examine(ROOT / "check")


def fencing(there):
    (role := ROOT / fence.FOLDER / "m").parent.mkdir()
    there(fence.claim, role)
    there(write_if_allowed, ROOT / "fenced", "before")
    fence.claim(role)
    there(write_if_allowed, ROOT / "fenced", "after")
    there(leave_fence)
    return files.read(ROOT / "fenced").decode()


def dead_clients_locks(there):
    run = Run(ROOT / "late/runs/m/1")
    there(hold_locks, run)
    there(die)
    stuck = probe.is_locked(lock := Path(run.lock().lock_file))
    files.remove(lock)  # as a new driver does
    freed = not probe.is_locked(lock)
    publish(run.store.root, "m")  # waits for the lease to end
    return {"stuck": stuck, "freed": freed, "live": rollout.live(run.store, "m")}


def first():
    while True:
        with suppress(OSError):
            connection = Client(SECOND)
            break
        time.sleep(0.5)

    def there(*call):
        connection.send(call)
        connection.recv()

    for scenario in (late_file, first_promotions, fencing, check, dead_clients_locks):
        print("found", json.dumps({scenario.__name__: scenario(there)}))


def second():
    connection = Listener(SECOND).accept()
    while True:
        function, *arguments = connection.recv()
        connection.send(function(*arguments))


first() if NUMBER == "1" else second()
