"""Writing a dataset's rows a second time, as CIFAR batches."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pixmill.base.arrays import Bytes, Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import byte_size
from pixmill.base.errors import UsageError
from pixmill.settings.recipe import SPLITS, Recipe, size_name
from pixmill.store.cifar.writer import TRAIN_BATCHES, Batch, BatchWriter, plan_batches, write_meta
from pixmill.store.files import FileSet
from pixmill.store.manifest import Manifest
from pixmill.targets.kinds import first_kind

BY_DEFAULT_UP_TO = 16 << 30

Sink = Callable[[Bytes], None]
"""A function that receives a split's rows in order, any number at a time."""


def wants_batches(recipe: Recipe, rows: int, warn: Callable[[str], None]) -> list[bool]:
    """Return whether each size gets CIFAR batches."""
    kind = first_kind(recipe)
    if "cifar" in (recipe.format or ()) and not kind.label_serves:
        raise UsageError(f"CIFAR batches hold one class for each image, and no {kind.plural}; leave out --format")
    if "cifar" in (recipe.format or ()) and recipe.fields:
        warn(f"the CIFAR batches lack {' and '.join(each.name for each in recipe.fields)}, which the npy files hold")
    if recipe.format or recipe.pack or recipe.deep or recipe.fields or not kind.is_the_label:
        return ["cifar" in (recipe.format or ())] * len(recipe.sizes)
    choices = [rows * math.prod(shape) <= BY_DEFAULT_UP_TO for shape in recipe.shapes]
    for size, chosen in zip(recipe.sizes, choices, strict=True):
        if not chosen:
            warn(
                f"the rows of size {size_name(size)} pass {byte_size(BY_DEFAULT_UP_TO)}, so no CIFAR batches "
                "are written; convert with --format npy,cifar to have them"
            )
    return choices


def batch_warnings(manifest: Manifest) -> Iterator[str]:
    """Yield a warning for each split that needs more batches than CIFAR readers expect."""
    for split, info in manifest.splits.items() if manifest.has_cifar else ():
        count = len(plan_batches(split, info.rows, math.prod(manifest.shape)))
        if count > (TRAIN_BATCHES if split == "train" else 1):
            yield f"{split} is cut into {count} CIFAR batches, so that none passes 1 GiB"


class CifarCopy:
    """Plans and writes the CIFAR batches of one dataset."""

    def __init__(self, files: FileSet, classes: Sequence[str], shape: tuple[int, int, int], splits: Ints) -> None:
        """Prepare to write into `files`.

        `splits` has each row's split, or -1. The first split that has rows gives `batches.meta` its batch size.
        """
        self._files, self._classes, self._shape = files, classes, shape
        self._first = SPLITS[splits.min(where=splits >= 0, initial=len(SPLITS) - 1)]

    def plan(self, split: str, placeholders: Mask) -> tuple[list[Batch], Mask]:
        """Return a split's batches, and a mask of the rows that go into them.

        A batch cannot mark a row as a placeholder, so train leaves those out.
        """
        wanted = ~(placeholders & (split == "train" and bool(self._classes)))
        batches = plan_batches(split, int(np.count_nonzero(wanted)), math.prod(self._shape))
        if split == self._first:
            write_meta(self._files, self._classes, self._shape, batches[0].rows.stop)
        return batches, wanted

    def sink(self, split: str, labels: Ints, keys: TextColumn, placeholders: Mask) -> Sink:
        (batches, wanted), row_bytes = self.plan(split, placeholders), math.prod(self._shape)
        if not wanted.all():
            labels, keys = labels[wanted], keys[wanted]
        writer = BatchWriter(self._files, batches, row_bytes, labels, keys)

        def write(data: Bytes) -> None:
            nonlocal wanted
            rows = data.reshape(-1, row_bytes)
            chosen, wanted = wanted[: len(rows)], wanted[len(rows) :]
            writer.write(rows if chosen.all() else rows[chosen])

        return write
