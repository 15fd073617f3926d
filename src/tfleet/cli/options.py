"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

DEFAULT_STORE = Path("store")

Name = Annotated[str, Argument(metavar="NAME", help="The model's name.", show_default=False)]
Version = Annotated[int, Argument(metavar="VERSION", help="A number from `versions`.", show_default=False)]
StorePath = Annotated[Path, Option("--store", envvar="TFLEET_STORE", help="The folder of runs and models.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]

Source = Annotated[Path, Argument(metavar="JOB_OR_DATA", help="A job file (.yaml), or data.")]
Target = Annotated[list[str] | None, Option("--target", help="The column to predict.")]
NewName = Annotated[str | None, Option("--name", help="The model's name. Default: the file's.")]
Workers = Annotated[int, Option(min=1, max=1024, help="How many workers share each batch.")]
Epochs = Annotated[int | None, Option(help="Passes over the training rows.")]
BatchSize = Annotated[int | None, Option(help="Rows in a step, over all workers.")]
Seed = Annotated[int | None, Option(help="Decides first weights, batches and dropout.")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set any key of the job.")]
NoPromote = Annotated[bool, Option("--no-promote", help="Publish the version, but do not serve it.")]

Chosen = Annotated[int | None, Option("--version", min=1, max=2**62, help="Default: the live version.")]
Tls = Annotated[bool, Option("--tls", help="Reach the server over TLS.")]
Authority = Annotated[Path | None, Option("--ca", metavar="FILE", help="As --tls, trusting this authority.")]
Token = Annotated[str | None, Option(envvar="TFLEET_TOKEN", help="The server's credential.")]
Timeout = Annotated[float, Option(min=0, help="Seconds for each request to the server.")]
Encoding = Annotated[str | None, Option(help="The file's encoding, if unclear.")]
Sheet = Annotated[str | None, Option(help="A workbook's sheet, if it has several.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="Its decimal mark, if unclear.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, Option(help="Its dates, if unclear.")]


def overrides(
    settings: list[str] | None,
    *,
    target: list[str] | None = None,
    name: str | None = None,
    drop: list[str] | None = None,
    **train: Any,
) -> dict[str, Any]:
    """The job's keys that the options set. Further keywords are keys of its `train` section."""
    from tfleet.job import parse_settings

    given = {"name": name, "data.target": target or None, "data.drop": drop or None}
    given |= {f"train.{key}": value for key, value in train.items()}
    return parse_settings(settings or []) | {key: value for key, value in given.items() if value is not None}
