"""Every kind of page in headless Chromium, on a wide screen and on a phone."""

import html
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.report.pages import parse, part
from tfleet.report import pages
from tfleet.report.finished_run import FinishedRun
from tfleet.store import Store

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's package chromium")

# The pages forbid scripts, so this one measures them from the page that frames them.
MEASURE = """
onload = () => document.getElementById("found").textContent = JSON.stringify([...frames_].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
  const labels = all("svg text").filter(label => label.textContent.trim());
  return {
    name: frame.name,
    sections: all("section").filter(section => box(section).height > 80).length,
    faults: [
      ...page.documentElement.scrollWidth > frame.clientWidth ? ["scrolls sideways"] : [],
      ...all("img").filter(image => !image.naturalWidth).map(() => "a broken image"),
      ...all("polyline:has(title), .spark path").filter(line => !box(line).width).map(() => "a blank chart"),
      ...frame.contentWindow.performance.getEntriesByType("resource").map(entry => "loads " + entry.name),
      ...labels.filter(a => labels.some(b => a != b && meet(box(a), box(b))))
        .map(label => "overlaps: " + label.textContent),
    ],
  };
}));
const frames_ = document.getElementsByTagName("iframe");
"""


def test_pages_fit_their_screen_and_load_nothing(versions, hostile, images, autoencoder, shelf, tmp_path):
    results = (*versions, hostile, images, autoencoder)
    drawn = {f"{r.name}:{r.version}": Path(r.run, "report.html").read_text() for r in results}
    drawn["comparison"] = pages.comparison_page([FinishedRun.find(Store.at(shelf), name) for name in drawn])
    frames = "".join(
        f'<iframe name="{name} at {width}" width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for name, page in drawn.items()
        for width in (1200, 390)
    )
    path = tmp_path / "frames.html"
    path.write_text(
        f'<html><meta charset="utf-8"><p id="found"></p>{frames}<script>{MEASURE}</script></html>'
    )
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}", *offline]
    done = subprocess.run(["chromium", *flags, "--dump-dom", path.as_uri()], capture_output=True, check=True)
    found = json.loads(part(parse(done.stdout.decode()), "found").text)
    assert [page["sections"] for page in found] == [5] * 10 + [3] * 2
    assert {page["name"]: page["faults"] for page in found if page["faults"]} == {}
