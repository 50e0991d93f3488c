"""Recognises the Python objects that hold images, and finds the cheapest way to their items."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from PIL import Image

from pixmill.base.errors import UsageError
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.settings.source_options import SourceOptions
from pixmill.sources.python.items import Item, choose_columns

_DESCRIPTION_KEYS = {"images", "parts", "format", "root", "tables", "targets", "preset"}
_TORCH, _FOLDER = "torch.utils.data", "torchvision.datasets.folder"
_BATCH = 64


@dataclass(frozen=True)
class Part:
    """One split's items, and what their dataset says about them."""

    items: Any
    is_indexed: bool
    """Whether `items` is a dataset for the workers to index. Otherwise this process iterates over it once."""
    classes: Sequence[str] = ()
    """The name of each integer label."""
    targets: Sequence[Any] | None = None
    """The labels that `classes` is known to name. A transform may have given the items others."""
    keys: Sequence[Any] | None = None
    name: str = "data"


def find_data(source: Any) -> tuple[dict[str, Any], Any]:
    """Return the data of each split, where "" stands for no split, or else `source` as paths or a description."""
    if isinstance(source, Mapping):
        if source.keys() & _DESCRIPTION_KEYS or not source:
            return {}, source
        if odd := [name for name in source if str(name).lower() not in SPLIT_NAMES]:
            raise UsageError(
                f"the source has the key {odd[0]!r}; call a dict's splits train, val and test, "
                "or give a description its `images`"
            )
        return {str(name): _checked(data) for name, data in source.items()}, ()
    if _is_dataset(source) or _is_a(source, "datasets", "IterableDataset"):
        return {"": source}, ()
    if isinstance(_checked(source), list | tuple):
        return ({}, source) if all(map(_is_path, source)) else ({"": source}, ())
    head = [*islice(rest := iter(source), 1)]
    if all(map(_is_path, head)):
        return find_data([*head, *rest])
    return {"": _Begun(source, chain(head, rest))}, ()


@dataclass(frozen=True)
class _Begun:
    """An iterable whose first item has been looked at."""

    source: Any
    items: Iterator[Any]


def _checked(data: Any) -> Any:
    if _is_path(data):
        raise UsageError("a dict of splits holds datasets; for folders, pass a list of them and `source_splits`")
    shape: Any = data.shape if hasattr(data, "dtype") else ()
    if isinstance(data, bytes | Image.Image) or (len(shape) == 3 and (shape[2] == 3 or shape[0] == 3)):
        raise UsageError("the source looks like a single image; pass a list of images")
    if isinstance(data, Mapping) or not (isinstance(data, Iterable) or _is_dataset(data)):
        raise UsageError(f"a source is a path, a dataset or an iterable of images; got {type(data).__name__}")
    return data


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_a(value: Any, module: str, name: str) -> bool:
    """Test for a class of a library without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _indexes_as(value: Any, module: str, name: str) -> bool:
    return _is_a(value, module, name) and type(value).__getitem__ is getattr(sys.modules[module], name).__getitem__


def _is_dataset(value: Any) -> bool:
    """Return whether it is a map-style dataset. Lists, arrays and tensors are merely iterated over."""
    if _is_a(value, _TORCH, "IterableDataset") or not (hasattr(value, "__getitem__") and hasattr(value, "__len__")):
        return False
    is_collection = isinstance(value, Sequence) or hasattr(value, "dtype")
    return _is_a(value, _TORCH, "Dataset") or not (is_collection or isinstance(value, Image.Image))


def open_part(data: Any, options: SourceOptions) -> Part:
    """Return the way to the items that decodes the least."""
    if isinstance(data, _Begun):
        return Part(data.items, False, _classes_of(data.source))
    if _is_a(data, "datasets", "Dataset") or _is_a(data, "datasets", "IterableDataset"):
        return _hugging_face(data, options)
    if _indexes_as(data, _TORCH, "Subset"):
        return _subset(data, open_part(data.dataset, options))
    if _indexes_as(data, _TORCH, "ConcatDataset"):
        return _concatenation(data, [open_part(each, options) for each in data.datasets])
    targets: Any = getattr(data, "targets", None)
    targets = targets if _is_dataset(data) and hasattr(targets, "__len__") and len(targets) == len(data) else None
    is_relabelled = targets is None and getattr(data, "target_transform", None)
    part = Part(data, _is_dataset(data), () if is_relabelled else _classes_of(data), targets)
    return _image_folder(data, part) if _indexes_as(data, _FOLDER, "DatasetFolder") else part


def _classes_of(data: Any) -> list[str]:
    classes, ids = getattr(data, "classes", None), getattr(data, "class_to_idx", None)
    if isinstance(ids, Mapping) and sorted(ids.values()) == [*range(len(ids))]:
        classes = sorted(ids, key=ids.__getitem__)
    if not isinstance(classes, list | tuple | np.ndarray):
        return []
    return [str(name[0] if isinstance(name, tuple) else name) for name in classes]  # ImageNet lists synonyms.


def _image_folder(data: Any, part: Part) -> Part:
    root, folder = os.path.abspath(data.root), sys.modules[_FOLDER]
    prefix = os.path.join(data.root, "")
    keys = [os.fspath(path).removeprefix(prefix).replace(os.sep, "/") for path, _ in data.samples]
    part = replace(part, keys=keys, name=os.path.basename(root), targets=[label for _, label in data.samples])
    is_plain = data.transform is None and data.target_transform is None
    if is_plain and data.loader in (folder.default_loader, folder.pil_loader):
        return replace(part, items=data.samples, is_indexed=False)
    return part


def _subset(data: Any, whole: Part) -> Part:
    indices = [int(index) for index in data.indices]

    def chosen(values: Sequence[Any]) -> list[Any]:
        return [values[index] for index in indices]

    part = replace(
        whole,
        keys=indices if whole.keys is None else chosen(whole.keys),
        targets=None if whole.targets is None else chosen(whole.targets),
    )
    if isinstance(whole.items, list):
        return replace(part, items=chosen(whole.items))
    items = type(data)(whole.items, indices) if isinstance(whole.items, _ArrowRows) else data
    return replace(part, items=items, is_indexed=True)


def _concatenation(data: Any, parts: Sequence[Part]) -> Part:
    classes = parts[0].classes if all(part.classes == parts[0].classes for part in parts) else ()
    known = [part.targets for part in parts if part.targets is not None]
    targets = [*chain.from_iterable(known)] if len(known) == len(parts) else None
    if all(isinstance(part.items, list) for part in parts):
        return Part([item for part in parts for item in part.items], False, classes, targets)
    return Part(data, True, classes, targets)


def _hugging_face(data: Any, options: SourceOptions) -> Part:
    library, features, is_indexed = sys.modules["datasets"], data.features, _is_a(data, "datasets", "Dataset")
    if not features:  # A stream after `map` does not know its columns.
        return Part(data, False)
    images = [name for name, feature in features.items() if isinstance(feature, library.Image)]
    labels = [name for name, feature in features.items() if isinstance(feature, library.ClassLabel)]
    if is_indexed and data.format["type"] == "custom":  # A transform may change the columns and the labels.
        return Part(data, True, *_named_targets(data, choose_columns([*features], options, images, labels)[1]))
    image, label = choose_columns([*features], options, images, labels)
    classes = features[label].names if label in labels else ()
    if image in images and features[image].mode in (None, "RGB"):
        if is_indexed:
            return Part(_ArrowRows(data, image, label), bool(data.cache_files), classes)
        data = data.cast_column(image, library.Image(decode=False))
    elif is_indexed:
        return Part(_Columns(data.with_format(None if image in images else "numpy"), image, label), True, classes)
    return Part((Item(row[image], row[label] if label else None) for row in data), False, classes)


def _named_targets(data: Any, label: str | None) -> tuple[Sequence[str], Sequence[Any] | None]:
    names = getattr(data.features.get(label), "names", ())
    return names, data.with_format("arrow").select_columns(label)[:][label].to_pylist() if names else None


@dataclass
class _Columns:
    """Two columns of a Hugging Face dataset."""

    data: Any
    image: str
    label: str | None

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> Item:
        row = self.data[index]
        return Item(row[self.image], row[self.label] if self.label else None)


class _ArrowRows(_Columns):
    """The two columns with the images undecoded.

    Neighbouring rows are read from Arrow together, which is far quicker.
    """

    def __init__(self, data: Any, image: str, label: str | None) -> None:
        super().__init__(data.with_format("arrow"), image, label)
        self._start, self._held = 0, list[Item]()

    def __getitem__(self, index: int) -> Item:
        if not 0 <= index - self._start < len(self._held):
            count = _BATCH if index == self._start + len(self._held) else 1
            table = self.data[index : index + count]
            labels = table[self.label].to_pylist() if self.label else [None] * len(table)
            self._start, self._held = index, [*map(Item, table[self.image].to_pylist(), labels)]
        return self._held[index - self._start]

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))
