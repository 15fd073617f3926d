"""The manual's examples run, and its links lead somewhere. Other pages are run beside their topics' tests."""

import re
import shlex
import shutil

import pytest

from tests import support
from tfleet.job.gate import GateSpec
from tfleet.job.spec import Job, TrainSpec

PAGES = [support.ROOT / "README.md", *sorted(support.ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (support.ROOT / page).read_text(), re.DOTALL)


def test_a_model_of_ones_own_and_its_release(tmp_path):
    (tmp_path / "model.py").write_text(*blocks("docs/your-model.md", "python"))
    (tmp_path / "job.yaml").write_text(*blocks("docs/your-model.md", "yaml"))
    shutil.copy(support.ROOT / "serving/examples/houses.csv", tmp_path)
    (train,), (release,) = blocks("docs/your-model.md", "sh"), blocks("docs/releases.md", "sh")
    for line in [train, f"{train} --no-promote", *release.splitlines()]:
        done = support.cli(*shlex.split(line)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert done.stdout == "houses 1 is live\n"


def test_training_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TFLEET_STORE", raising=False)
    names = {}
    exec(*blocks("docs/job-file.md", "python"), names)
    assert names["result"].live


def test_every_key_of_the_job_file_is_documented():
    page = (support.ROOT / "docs/job-file.md").read_text()
    assert [
        key for spec in (Job, TrainSpec, GateSpec) for key in spec.model_fields if f"`{key}`" not in page
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
