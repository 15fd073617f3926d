"""Reads a job from a file or a data path, applies overrides, and explains what is wrong with it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from tfleet.errors import InputError
from tfleet.job.base import listed
from tfleet.job.spec import Job
from tfleet.names import distinct_name_from

MAX_JOB_BYTES = 1 << 18
# Pydantic puts the name of a union's branch in an error's location; users know only their own keys.
_BRANCH = re.compile(r"\[|^constrained-|^bool$|^ShuffledSplit$")


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars, so that `no` and `007` stay the text they are; no aliases, no repeated keys."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases expand exponentially
            raise yaml.YAMLError("aliases (*name) are not supported; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key.value, str) or key.value in mapping:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: expected each key once, as plain text")
            mapping[key.value] = self.construct_object(value, deep=True)
        return mapping


_SCALARS = {
    "null": r"~|null|",
    "bool": r"true|True|false|False",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?",
}
for _tag, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None


def parse_settings(settings: list[str]) -> dict[str, Any]:
    """Turns `train.epochs=5` and its like into overrides."""
    overrides = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set got {setting!r}. Expected KEY=VALUE, such as train.epochs=5.")
        overrides[key.strip()] = _setting(value, f"--set {key}")
    return overrides


def _setting(text: str, source: str) -> Any:
    """YAML for a list, a mapping or quoted text. Anything else is a number, a boolean, null, or itself."""
    bare = text.strip(" ")
    if len(bare) > 1 and (bare[0] in "[{" or bare[0] == bare[-1] in "'\""):
        return parse_yaml(bare, source)
    if any(re.fullmatch(pattern, bare) for pattern in _SCALARS.values()) and (bare or not text):
        return parse_yaml(bare, source)
    return bare or text


def is_job_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def default_name(data: Path) -> str:
    return distinct_name_from(data.name.partition(".")[0])


def load_job(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Job:
    """The job in a YAML file, or the default job for a data file.

    `overrides` are keyed by dotted path, as in `{"train.epochs": 5}`. `data.drop` adds to the job's list.
    """
    path = Path(source)
    if is_job_file(path):
        fields, folder = _read(path), path.resolve().parent
    else:
        fields, folder = {"data": {"path": str(source)}, "name": default_name(path.resolve())}, Path.cwd()
    fields.setdefault("name", distinct_name_from(path.stem))
    for key, value in (overrides or {}).items():
        _override(fields, key, value)
    try:
        return Job.model_validate(fields, context={"folder": folder})
    except ValidationError as error:
        raise InputError(f"The job for {source} is not valid:\n{_explain(error)}") from None


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no job file {path}. Check the path.")
    if path.stat().st_size > MAX_JOB_BYTES:
        raise InputError(f"{path} is larger than a job file's limit of {MAX_JOB_BYTES >> 10} KB.")
    fields = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(fields, dict):
        raise InputError(f"{path} holds no job. Expected keys such as name, data and model.")
    return fields


def _override(fields: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".", 2)  # a column's name may itself hold dots
    for section in sections:
        fields[section] = fields.get(section) or {}
        fields = fields[section]
        if not isinstance(fields, dict):
            raise InputError(f"Cannot set {key}: {section} is a single value, not a section.")
    if key == "data.drop":
        value = [name for names in (fields.get(last, []), value) for name in listed(names)]
    fields[last] = value


def _explain(error: ValidationError) -> str:
    lines: dict[str, str] = {}
    for problem in error.errors():
        keys = [str(key) for key in problem["loc"] if not _BRANCH.search(str(key))]
        if problem["type"] == "extra_forbidden":
            message = f"unknown key. Expected one of: {', '.join(_keys_at(keys[:-1]))}"
        elif problem["type"] == "missing":
            message = "required, but not given"
        else:
            message = f"got {repr(problem['input'])[:80]}. {problem['msg'].removeprefix('Value error, ')}"
        lines.setdefault(".".join(keys), message)
    return "\n".join(f"  {key}: {message}" for key, message in list(lines.items())[:10])


def _keys_at(sections: list[str]) -> list[str]:
    model: Any = Job
    for section in sections:
        annotation = model.model_fields[section].annotation
        model = next(t for t in (annotation, *get_args(annotation)) if hasattr(t, "model_fields"))
    return list(model.model_fields)
