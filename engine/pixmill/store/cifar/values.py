"""Converting unpickled values, which come in many types, to arrays and text."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Bytes, Ints, Pixels
from pixmill.base.columns import TextBuilder, TextColumn, chunks, encode
from pixmill.store.cifar.diagnosis import CifarError
from pixmill.store.cifar.unpickle import allowance, as_list, unpickle

MAX_CLASSES = 1 << 20

_ARRAY_OVERHEAD = 64


def load_dict(content: Bytes) -> dict[str, Any]:
    stored = unpickle(content)
    if not isinstance(stored, dict):
        raise CifarError("is a pickle, but not of a dict; save it as a dict with `data` and `labels`")
    return stored


def as_texts(stored: Any, key: str, file_size: int) -> TextColumn:
    if isinstance(stored, np.ndarray) and stored.ndim == 1 and stored.itemsize:
        stored = as_list(stored)
    if not isinstance(stored, list | tuple):
        raise CifarError(f"its `{key}` is not a list of names; save it as one")
    builder, left = TextBuilder(), allowance(file_size)
    for item in stored:
        if not isinstance(item, bytes | memoryview | str | int):
            raise CifarError(f"its `{key}` holds something that is not a name; save it as a list of strings")
        try:
            raw = bytes(item) if isinstance(item, bytes | memoryview) else encode(str(item))
        except UnicodeError:
            raw = str(item).encode("utf-8", "backslashreplace")
        if (left := left - len(raw)) < 0:
            raise CifarError(f"its `{key}` repeats names to many times the file's size; check the file")
        builder.add(raw)
    return builder.finish()


def as_numbers(stored: Any, key: str, room: int) -> NDArray[Any]:
    """Convert an array or evenly nested lists to an array of at most `room` bytes."""
    if isinstance(stored, bytes | memoryview):
        return np.frombuffer(stored, np.uint8)
    if isinstance(stored, list | tuple):
        stored = _stack(stored, key, room, 4)
    if not isinstance(stored, np.ndarray) or stored.dtype.kind not in "biuf":
        raise CifarError(f"its `{key}` is not made of numbers; save it as an array of integers")
    return stored


def _stack(items: Any, key: str, room: int, depth: int) -> NDArray[Any]:
    uneven = CifarError(f"its `{key}` is not an even array of numbers; save it as one")
    if isinstance(items, np.ndarray | bytes | memoryview):
        return as_numbers(items, key, room)
    if not isinstance(items, list | tuple) or not depth:
        raise uneven
    if len(items) > room:
        raise CifarError(f"its `{key}` repeats values to many times the file's size; save it as one array")
    kinds = set(map(type, items))
    if kinds <= {int, bool, float}:
        try:
            return np.frombuffer(bytes(items), np.uint8)
        except (TypeError, ValueError):
            return np.array(items)
    if len(items) * _ARRAY_OVERHEAD > room:
        raise CifarError(f"its `{key}` has more lists than the file's size accounts for; save it as one array")
    parts = [_stack(item, key, room // len(items), depth - 1) for item in items]
    if len({part.shape for part in parts}) > 1 or sum(part.nbytes for part in parts) > room:
        raise uneven
    return np.stack(parts)


def as_pixels(values: NDArray[Any]) -> Pixels:
    """Convert to uint8. A wider dtype is accepted only if every value is a whole number from 0 to 255."""
    if values.dtype == np.uint8:
        return values
    pixels = np.empty(values.shape, np.uint8)
    for part in chunks(len(values), max(1, (1 << 22) * len(values) // max(1, values.size))):
        with np.errstate(invalid="ignore"):
            pixels[part] = values[part]
        if not np.array_equal(pixels[part], values[part]):
            raise CifarError(
                f"its pixels are {values.dtype.name} from {values.min():g} to {values.max():g}, not whole numbers "
                "from 0 to 255; save them as uint8, without normalising"
            )
    return pixels


def as_labels(stored: Any, key: str, rows: int, room: int) -> Ints:
    """Convert a list, a column or one-hot rows to int64 (N,) labels. None and -1 mean no label."""
    if isinstance(stored, list) and any(item is None for item in stored):
        stored = [-1 if item is None else item for item in stored]
    values = as_numbers(stored, key, room)
    if not values.ndim or len(values) != rows:
        raise CifarError(
            f"has {rows:,} images but {len(values) if values.ndim else 1:,} `{key}`; save one for each image"
        )
    if values.size == rows:
        values = values.reshape(rows)
    elif values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        values = values.argmax(axis=1)
    else:
        sides = "x".join(map(str, values.shape[1:]))
        raise CifarError(
            f"each of its `{key}` is an array of {sides} numbers, not one class; save one id for each image"
        )
    with np.errstate(invalid="ignore"):
        labels = values.astype(np.int64)
    wrong = np.flatnonzero((labels != values) | (labels < -1) | (labels >= MAX_CLASSES))
    if len(wrong):
        raise CifarError(f"row {wrong[0]} has the label {values[wrong[0]]}; use ids from 0 to {MAX_CLASSES - 1:,}")
    return labels
