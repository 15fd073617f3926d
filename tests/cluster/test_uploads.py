"""Which uploads are removed."""

import os
import time

from tfleet.cluster import uploads
from tfleet.store import Store


def test_uploads_go_once_no_run_needs_them(tmp_path):
    def upload(folder, days, file="data.csv"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / file).touch()
        os.utime(tmp_path / folder, (when := time.time() - days * 86400, when))

    def run(path, plan, code="", finished=True):
        (folder := tmp_path / "runs" / path / "code").mkdir(parents=True)
        (folder / "model.py").write_text(code)
        folder.with_name("plan.json").write_text(f"/store/datasets/{plan}/data.csv")
        if finished:
            folder.with_name("result.json").touch()

    ages = {"edited": 2, "latest": 30, "resumable": 30, "in-code": 30, "forgotten": 8, "untried": 1, "new": 0}
    for name, days in ages.items():
        upload(f"datasets/{name}", days)
    upload("datasets/unedited", 2, "other.csv")
    upload("uploads/failed/abandoned", 8)
    upload("uploads/m/submitted", 0)
    run("m/1", "edited")
    run("m/2", "resumable", finished=False)
    run("m/3", "unedited")
    run("m/4", "latest", code="open('/store/datasets/in-code/data.csv')")
    uploads.sweep(Store(tmp_path))
    left = {path.name for path in (*tmp_path.glob("datasets/*"), *tmp_path.glob("uploads/*/*"))}
    assert left == {"latest", "resumable", "in-code", "untried", "new", "unedited", "submitted"}
