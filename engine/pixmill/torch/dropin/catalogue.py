"""Finds the image datasets behind `Subset` and `ConcatDataset`, and maps each index to one of them."""

import operator
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from torch.utils.data import IterableDataset

from pixmill.torch.dropin.readers import READERS, Reader, origin
from pixmill.train.transforms.form import NotNative

Locate = Callable[[int], tuple[Reader, int]]
"""Gives the reader and the row of an index."""

_SUBSET, _CONCAT = "torch.utils.data.dataset.Subset", "torch.utils.data.dataset.ConcatDataset"


class Catalogue:
    """The parts of a dataset. It raises `NotNative` if any is unknown, and copies no list of files or indexes."""

    def __init__(self, dataset: Any) -> None:
        self._readers: dict[int, Reader] = {}
        self._entries: list[Any] = []
        self.locate = self._locator(dataset)

    @property
    def readers(self) -> list[Reader]:
        return [*self._readers.values()]

    def snapshot(self) -> list[Any]:
        """Return the objects that decide the samples. While each stays the same object, so do the samples."""
        return [each for entry in self._entries for each in (entry if isinstance(entry, list) else [entry])]

    def _locator(self, dataset: Any) -> Locate:
        dataset = getattr(dataset, "__dict__", {}).get("_stands_for", dataset)  # A `StandIn` holds the real one.
        try:
            if (owner := _owner(dataset)) not in (_SUBSET, _CONCAT):
                return self._own_rows(dataset, READERS[owner])
        except NotNative as reason:
            raise NotNative(f"{type(dataset).__name__}: {reason}") from None
        return self._subset(dataset) if owner == _SUBSET else self._concatenation(dataset)

    def _own_rows(self, dataset: Any, kind: type[Reader]) -> Locate:
        if id(dataset) not in self._readers:
            try:
                self._readers[id(dataset)] = new = kind(dataset)
            except AttributeError as error:  # Another release of its library may differ.
                raise NotNative(f"its attributes are not as pixmill knows them ({error})") from None
            self._entries += [new.transform, new.target_transform, *new.entries]
        reader = self._readers[id(dataset)]
        return lambda index: (reader, index)

    def _subset(self, subset: Any) -> Locate:
        locate, indices = self._locator(subset.dataset), subset.indices
        self._entries.append(indices)
        return lambda index: locate(operator.index(indices[index]))

    def _concatenation(self, whole: Any) -> Locate:
        locators, starts = [*map(self._locator, whole.datasets)], [0, *whole.cumulative_sizes]

        def locate(index: int) -> tuple[Reader, int]:
            index = range(starts[-1])[index]
            part = bisect_right(starts, index) - 1
            return locators[part](index - starts[part])

        return locate


def _owner(dataset: Any) -> str:
    """Return the known class whose code makes the dataset's samples."""
    kind, known = type(dataset), {*READERS, _SUBSET, _CONCAT}
    owner = origin(getattr(kind, "__getitem__", None)).removesuffix(".__getitem__")
    if owner not in known or isinstance(dataset, IterableDataset):
        is_heir = any(f"{base.__module__}.{base.__qualname__}" in known for base in kind.__mro__)
        raise NotNative("it overrides __getitem__" if is_heir else "pixmill does not know this kind of dataset")
    if (batched := getattr(dataset, "__getitems__", None)) and origin(batched) != f"{owner}.__getitems__":
        raise NotNative("it overrides __getitems__")
    return owner
