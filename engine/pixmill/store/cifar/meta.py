"""Reading class names and the image shape from the files beside the batches."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pixmill.base.columns import decode
from pixmill.base.display import byte_size
from pixmill.base.text import guess_encoding
from pixmill.store.cifar.diagnosis import CifarError, blaming, check_head, is_pickle, not_a_pickle_error
from pixmill.store.cifar.members import Member
from pixmill.store.cifar.pixels import RowForm, parse_form
from pixmill.store.cifar.values import as_texts, load_dict

_MAX_TEXT_BYTES = 64 << 20


@dataclass
class Meta:
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The class names, under `fine` and `coarse`."""
    origins: dict[str, str] = field(default_factory=dict)
    """The file that gave each of those."""
    form: RowForm | None = None


def read_meta(members: dict[str, Member]) -> Meta:
    """Read the meta files. If several give the same information, the first wins."""
    meta = Meta()
    for name, member in members.items():
        with blaming(member.where):
            found: dict[str, Any] = {}
            if name == "image_shape.txt":
                found["image_shape"] = [int(side) for side in re.findall(r"\d{1,9}", _text(member))]
            elif name == "label_map.json":
                found["label_names"] = None if "fine" in meta.names else _json(_text(member))
            elif name.endswith(".txt"):
                kind = "coarse_label_names" if name.startswith("coarse") else "label_names"
                found[kind] = [line for line in map(str.strip, re.split("[\r\n]", _text(member))) if line]
            else:
                check_head(member.head)
                if not is_pickle(member.head):
                    raise not_a_pickle_error(member.head)
                found = load_dict(member.content)
            add_facts(meta, found, member)
    return meta


def add_facts(meta: Meta, found: dict[str, Any], member: Member) -> None:
    for key, kind in (("label_names", "fine"), ("fine_label_names", "fine"), ("coarse_label_names", "coarse")):
        if found.get(key) is not None and kind not in meta.names:
            meta.names[kind], meta.origins[kind] = _names(found[key], key, len(member.content)), member.name
    if meta.form is None and "image_shape" in found:
        meta.form = parse_form(found["image_shape"])
        if meta.form is None:
            raise CifarError("gives no image shape; write channels, height and width, as in 3 32 32")


def _text(member: Member) -> str:
    if len(member.content) > _MAX_TEXT_BYTES:
        raise CifarError(f"is larger than {byte_size(_MAX_TEXT_BYTES)}; check that it is the right file")
    if member.head.startswith((b"version https://git-lfs", b"<!")):
        check_head(member.head)
    raw = member.content.tobytes()
    text = raw.decode(guess_encoding(raw), "replace")
    if "\0" in text:
        raise CifarError("is not a text file; save it as UTF-8 text")
    return text


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CifarError(f"is not valid JSON ({error}); fix it or remove it") from None


def _names(stored: Any, key: str, file_size: int) -> tuple[str, ...]:
    """Return class names from a list, `{name: id}` or `{id: name}`.

    Classes that share a name get their ids appended.
    """
    if isinstance(stored, dict):
        ids = [str(number) for number in range(len(stored))]
        by_name = {str(number): name for name, number in stored.items() if isinstance(number, int | str | np.integer)}
        by_id = next((table for table in (by_name, stored) if set(table) == set(ids)), None)
        if by_id is None:
            raise CifarError('does not number its classes from 0 without gaps; write {"name": id} for each class')
        stored = [by_id[number] for number in ids]
    names = [decode(raw) for raw in as_texts(stored, key, file_size).iter_raw()]
    counts = Counter(names)
    return tuple(f"{name} ({number})" if counts[name] > 1 else name for number, name in enumerate(names))
