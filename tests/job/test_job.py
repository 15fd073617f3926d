"""Job files, names and CPU limits."""

import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfleet.cpus import cpu_count
from tfleet.errors import InputError
from tfleet.job import Job, load_job, parse_settings
from tfleet.job.code_files import source_files
from tfleet.job.load import default_name
from tfleet.names import check_name, distinct_name_from, name_from


@pytest.fixture
def load(tmp_path):
    def run(text, *settings):
        (tmp_path / "My Job.yaml").write_bytes(text.encode())
        return load_job(tmp_path / "My Job.yaml", parse_settings(list(settings)))

    return run


def test_paths_are_beside_the_job_and_text_stays_text(load, tmp_path):
    text = "\ufeffdata: {path: a.csv, target: no, drop: 007}\r\nmodel: m.py\r\nparams: {rate: 1e-3}\r\n"
    job = load(text, "data.drop=on", "data.columns.home.dest=category", "train.epochs=5")
    assert (job.name, job.data.path, job.model.function) == ("my-job", [tmp_path / "a.csv"], "build")
    assert (job.data.target, job.data.drop, job.data.columns) == (
        ["no"],
        ["007", "on"],
        {"home.dest": "category"},
    )
    assert (job.params, job.train.epochs) == ({"rate": 0.001}, 5)
    assert Job.model_validate_json(job.model_dump_json()) == job


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {path: a}\ntrain: {epoch: 3}", r"train\.epoch: unknown key\. Expected one of: epochs"),
        ("data: {path: a}\ntrain: {augment: {flop: true}}", "Expected one of: rotation"),
        ("data: {path: a, split: {seed: 1}}", r"data\.split.*random_state"),
        ("data: {path: a}\ntrain: {epochs: 0}", r"train\.epochs: got 0"),
        ("data: {path: 's3://bucket/a'}", "mount the bucket"),
        ("name: Bad Name\ndata: {path: a}", "such as 'bad-name'"),
        ("train: {}", "data: required"),
        ("data: {path: a}\ndata: {path: b}", "line 2: expected each key once"),
        ("a: &x [1]\nb: *x", "aliases"),
        ("[" * 100_000, "not valid YAML"),
        ("#" * 300_000, "limit of 256 KB"),
        ("", "holds no job"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_job_is_explained(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_only_the_modules_that_the_model_imports_are_its_code(load, tmp_path):
    (tmp_path / "parts").mkdir()
    for name, text in {
        "m.py": "import keras, parts.a",
        "parts/__init__.py": "",
        "parts/a.py": "",
        "other.py": "",
    }.items():
        (tmp_path / name).write_text(text)
    assert set(source_files(load("data: {path: a}\nmodel: m.py"))) == {
        "m.py",
        "parts/__init__.py",
        "parts/a.py",
    }


@pytest.mark.parametrize(
    "text", [",", "|", "\t", " ", "-", "#", "*", ">", ":", "%Y", "a: b", "a #1", "@", "'", "["]
)
def test_a_bare_setting_is_the_text_that_it_is(text):
    assert parse_settings([f"key={text}"]) == {"key": text}


def test_other_settings_are_yaml():
    given = {
        "-200": -200,
        "[]": [],
        "[a, 1]": ["a", 1],
        "{a: 1e-3}": {"a": 0.001},
        "'7'": "7",
        "": None,
        "true": True,
    }
    assert {text: parse_settings([f"key={text}"])["key"] for text in given} == given


def test_default_names_tell_files_apart_in_any_script():
    assert [default_name(Path(file)) for file in ("Sales 2024.csv.gz", "café.csv")] == ["sales-2024", "cafe"]
    files = ["北京.csv", "上海.csv", "北京 2024.csv", "上海 2024.csv", "Москва.csv", "Киев.csv"]
    assert len({default_name(Path(file)) for file in files}) == len(files)
    assert default_name(Path("がく.csv")) == default_name(Path(unicodedata.normalize("NFD", "がく.parquet")))


@given(st.text())
def test_any_file_name_gives_a_valid_model_name(text):
    assert check_name(distinct_name_from(text))
    assert check_name(name_from(text)) == name_from(name_from(text))


@pytest.mark.parametrize(
    "limit",
    [{"cpu.max": "50000 100000"}, {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}],
)
def test_threads_follow_the_containers_cpu_limit(tmp_path, limit):
    (tmp_path / "cpu").mkdir()
    for name, text in limit.items():
        (tmp_path / name).write_text(text)
    assert cpu_count(tmp_path) == 1
