"""Parses a YOLO `data.yaml` as plain text values: no tag builds an object, and `download` is never run."""

from typing import Any

import yaml

from pixmill.base.display import byte_size, printable
from pixmill.base.errors import SourceError
from pixmill.sources.labels import MAX_LABEL, class_name, numbered_classes, whole_number

MAX_BYTES = 4 << 20
_MOST_DEPTH = 32
NOTHING = ("", "~", "null", "Null", "NULL", "None")


def read_config(text: str, shown: str) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Return the class names, and all values."""
    values = _load(text, shown)
    if not isinstance(values, dict) or not values.keys() & {"names", "nc"}:
        raise SourceError(f"{shown}: has neither `names` nor `nc`; pass the data.yaml of a YOLO dataset")
    count = whole_number(values["nc"]) if isinstance(values.get("nc"), str) else None
    if values.get("names", "") not in NOTHING:
        names = _names(values["names"], shown)
    elif count is not None and 0 < count <= MAX_LABEL + 1:
        names = numbered_classes(count - 1)
    else:
        raise SourceError(f"{shown}: `nc` must be a number of classes, up to {MAX_LABEL + 1:,}")
    if count is not None and count != len(names):
        raise SourceError(f"{shown}: `nc` is {count:,}, and `names` has {len(names):,}; fix one of them")
    return names, values


def _load(text: str, shown: str) -> Any:
    if len(text) > MAX_BYTES:
        raise SourceError(f"{shown}: is larger than {byte_size(MAX_BYTES)}; check that it is the right file")
    text, depth = text.expandtabs(2).replace(":\xa0", ": "), 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MOST_DEPTH:
                raise SourceError(f"{shown}: nests deeper than {_MOST_DEPTH} levels; check that it is the right file")
        return next(filter(None, yaml.load_all(text, yaml.BaseLoader)), None)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "a bad character"
        line = f" line {mark.line + 1}" if mark else ""
        raise SourceError(f"{shown}{line}: is not valid YAML ({printable(problem)}); fix it") from None


def _names(value: object, shown: str) -> tuple[str, ...]:
    if isinstance(value, dict):
        by_id = {whole_number(key): name for key, name in value.items()}
        if set(by_id) != set(range(len(value))):
            raise SourceError(f"{shown}: the ids in `names` must count from 0 with no gaps; fix them")
        value = [by_id[number] for number in range(len(by_id))]
    if not isinstance(value, list) or not value or not all(isinstance(name, str) and name for name in value):
        raise SourceError(f"{shown}: `names` must be a list of class names, or a map from ids to names")
    return tuple(class_name(name.strip()) for name in value)
