"""Which reader each suffix belongs to, and what to do with a format that none reads."""

from pathlib import Path

from tfleet.errors import InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PARQUET = (".parquet", ".pq", ".parq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson")
IMAGES = "JPEG, PNG, WebP, BMP or GIF"
_FORMS = {
    **dict.fromkeys((".csv", ".tsv", *PARQUET, *WORKBOOKS, *JSON_LINES), "tables"),
    **dict.fromkeys((".npz", ".npy", ".h5", ".hdf5"), "arrays"),
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif"), "images"),
}
_BY_PANDAS = "Load it with pandas.{}, and save it with to_parquet"
MODEL_ADVICE = (
    "Give the data here, and the code that builds the model in a job file, as `model: FILE.py:build`"
)
_UNREAD = {
    (".arff",): (
        "an ARFF file",
        "Save the lines after @data as a .csv file, below a line with the attributes' names",
    ),
    (".tfrecord", ".tfrecords", ".tfrec"): (
        "a TFRecord file",
        "Parse it into arrays, and save them with numpy.savez(FILE, x=..., y=...)",
    ),
    (".keras", ".pb", ".onnx", ".tflite", ".pt", ".pth", ".safetensors", ".ckpt"): (
        "a model file",
        MODEL_ADVICE,
    ),
    (".py", ".ipynb"): ("code", MODEL_ADVICE),
    (".xz", ".7z", ".tar", ".tgz", ".rar"): ("an archive", "Unpack it first"),
    (".numbers",): ("a Numbers document", "Export it to Excel or CSV"),
    (".json",): (
        "JSON",
        f"If it has an object on each line, rename it to .jsonl. Or else: {_BY_PANDAS.format('read_json')}",
    ),
    (".pkl", ".pickle"): ("a pickle", _BY_PANDAS.format("read_pickle")),
    (".feather", ".arrow"): ("a Feather file", _BY_PANDAS.format("read_feather")),
    (".dta",): ("a Stata file", _BY_PANDAS.format("read_stata")),
    (".db", ".sqlite", ".sqlite3"): ("a database", _BY_PANDAS.format("read_sql")),
}


def suffix_of(path: Path) -> str:
    """The suffix that says what a file holds, under any that says how it is compressed."""
    packed = path.suffix.lower() in COMPRESSIONS or (path.suffix.lower() == ".zip" and Path(path.stem).suffix)
    return (Path(path.stem) if packed else path).suffix.lower()


def form_of(path: Path) -> str | None:
    """tables, arrays or images. Excel's lock files are none."""
    return None if path.name.startswith("~$") else _FORMS.get(suffix_of(path))


def refuse_unread(path: Path) -> None:
    suffix = suffix_of(path).partition("-")[0]  # shards are named like train.tfrecord-00000-of-00004
    for suffixes, (what, advice) in _UNREAD.items():
        if suffix in suffixes:
            raise InputError(f"{path} is {what}, which tfleet does not read as data. {advice}.")
