"""Makes the batch of some indexes: first the native steps, and then whatever is written in Python."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import chunks
from pixmill.base.errors import ImageError
from pixmill.base.hashing import draw
from pixmill.torch.dropin.catalogue import Catalogue
from pixmill.torch.dropin.readers import Reader
from pixmill.train.batch_request import Spread
from pixmill.train.buffers import GrowingPool
from pixmill.train.cropper import Images
from pixmill.train.samples.protocol import in_turn
from pixmill.train.transforms.generators import generators_in
from pixmill.train.transforms.python_steps import seeded
from pixmill.train.transforms.transformer import Transformer

Collate = Callable[[Any], Any]

_MOST_HELPERS = 16
_SPARE_BATCHES = 5


def batch_memory() -> GrowingPool:
    """Return a pool for batches. Fresh pages would cost a short epoch as much as its decoding does."""
    return GrowingPool(_SPARE_BATCHES)


class Task(NamedTuple):
    """One batch to make. Its seed and its indexes decide every draw, wherever it is made."""

    indexes: list[int]
    seed: tuple[int, ...]

    @staticmethod
    def of(indexes: Iterable[Any], *seed: int) -> "Task":
        return Task([*map(operator.index, indexes)], seed)

    def draws(self) -> Hashes:
        """Return a draw for each sample. Ranks that share a seed still differ, since their indexes do."""
        places = np.arange(len(self.indexes), dtype=np.uint64)
        return draw(draw(np.array(self.indexes, np.int64), *self.seed) + places, "sample")


class _Part(NamedTuple):
    """The samples of a batch that come from one dataset."""

    reader: Reader
    positions: Ints
    rows: Ints
    draws: Hashes


class Stacked(NamedTuple):
    """A batch whose native steps are done."""

    parts: list[_Part]
    images: Any
    """One tensor, or a list of them if they do not fit into one."""


class StackedSamples(list[Any]):
    """Samples whose images are the rows of one tensor already."""

    images: Any


def collate_stacked(samples: list[Any]) -> Any:
    """Return what `default_collate` does, without a copy of the images where they are stacked already."""
    if not isinstance(samples, StackedSamples):
        return default_collate(samples)
    return [samples.images, *default_collate([sample[1:] for sample in samples])]


class Batches:
    """Makes batches from a snapshot of a dataset. It raises `NotNative` if the dataset is of an unknown kind.

    With `helpers`, that many threads share the native steps of each batch. They write to `memory`, which may outlast
    an epoch.
    """

    def __init__(self, dataset: Any, helpers: int = 1, memory: GrowingPool | None = None) -> None:
        self._catalogue, self._helpers = Catalogue(dataset), min(helpers, _MOST_HELPERS)
        self._joined = batch_memory()
        self._transformers: dict[Reader, Transformer] = {}
        shared: dict[object, Transformer] = {}
        for reader in self._catalogue.readers:
            images = reader.images(np.arange(0))
            if (key := (id(reader.transform), reader.sample_type, images.channels, images.size)) not in shared:
                shared[key] = Transformer(images, reader.transform, reader.sample_type, self._helpers, memory)
            self._transformers[reader] = shared[key]

    @property
    def is_native(self) -> bool:
        """Whether the kernels decode every image and run every step of its transform."""
        return all(each.is_native and _starts_natively(each) for each in self._transformers.values())

    @property
    def can_stack(self) -> bool:
        """Whether `stack` and `finish` give what `default_collate` would."""
        return self.is_native and all(each.translation.form.type != "pil" for each in self._transformers.values())

    def explain(self) -> list[str]:
        """Return a line for each dataset and each step. Datasets that are read alike are listed once."""
        return [*dict.fromkeys(_explained(*pair) for pair in self._transformers.items())]

    def snapshot(self) -> tuple[str, list[Any]]:
        """Return the native steps as text, and the objects that decide the rest of each sample."""
        translations = [each.translation for each in self._transformers.values()]
        steps = [step for each in translations for step in each.rest.steps]
        return repr([(each.operation, each.form) for each in translations]), [*steps, *self._catalogue.snapshot()]

    def make(self, task: Task, collate: Collate) -> Any:
        """Return a whole batch. Python code runs on the calling thread, with seeded generators."""
        if collate is default_collate and self.can_stack and not torch.utils.data.get_worker_info():
            return self.finish(self.stack(task, self._spread))
        parts = self._parts(task)
        with self._seeded(parts):
            return collate(self._samples(parts))

    def samples(self, task: Task) -> list[Any]:
        """Return the samples of a batch, for a loader that collates them itself."""
        kinds = {each.translation.form.type for each in self._transformers.values()}
        if not self.is_native or kinds != {"tensor"} or torch.utils.data.get_worker_info():
            return [*self.make(task, list)]
        parts, images = self.stack(task, self._spread)
        samples = [(image, *fields) for image, fields in zip(images, self._fields(parts), strict=True)]
        if isinstance(images, list):
            return samples
        stacked = StackedSamples(samples)
        stacked.images = images
        return stacked

    def stack(self, task: Task, spread: Spread, empty: Callable[..., Any] | None = None) -> Stacked:
        """Run the native steps. Any thread may call this. With `empty`, the images end in a tensor that it makes."""
        made = [self._native(part, spread) for part in self._parts(task)]
        parts, count = [part for part, _ in made], len(task.indexes)
        arrays: list[NDArray[Any]] = [images for _, images in made if isinstance(images, np.ndarray)]
        if len(arrays) < len(made) or len({(each.shape[1:], each.dtype) for each in arrays}) != 1:
            return Stacked(parts, _in_order(parts, [map(torch.from_numpy, images) for _, images in made]))
        first, shape = torch.from_numpy(arrays[0]), (count, *arrays[0].shape[1:])
        if len(made) == 1 and not empty:
            return Stacked(parts, first)
        out = empty(shape, dtype=first.dtype) if empty else torch.from_numpy(self._joined.array(shape, arrays[0].dtype))
        for part, array in zip(parts, arrays, strict=True):
            out.numpy()[part.positions] = array
        return Stacked(parts, out)

    def finish(self, stacked: Stacked) -> list[Any]:
        """Add the targets. A `target_transform` may use the global generators, so call this on the user's thread."""
        parts, images = stacked
        return [default_collate(images) if isinstance(images, list) else images, *default_collate(self._fields(parts))]

    def _fields(self, parts: list[_Part]) -> list[tuple[Any, ...]]:
        with self._seeded(parts) if any(part.reader.has_random_targets for part in parts) else nullcontext():
            return _in_order(parts, [map(part.reader.fields, part.rows.tolist()) for part in parts])

    def _parts(self, task: Task) -> list[_Part]:
        places: dict[Reader, list[tuple[int, int]]] = defaultdict(list)
        for position, (reader, row) in enumerate(map(self._catalogue.locate, task.indexes)):
            places[reader].append((position, row))
        parts, draws = [], task.draws()
        for reader, pairs in places.items():
            positions, rows = np.array(pairs, np.int64).T
            rows = np.where(rows < 0, rows + len(reader.dataset), rows)
            if not 0 <= rows.min() <= rows.max() < len(reader.dataset):
                raise IndexError(f"an index is out of range for a dataset of {len(reader.dataset):,} samples")
            parts.append(_Part(reader, positions, rows, draw(draws[positions], "rank", reader.rank)))
        return parts

    def _seeded(self, parts: list[_Part]) -> AbstractContextManager[None]:
        holders = [part.reader.target_transform for part in parts]
        holders += [part.reader.transform for part in parts if not _starts_natively(self._transformers[part.reader])]
        return seeded(int(parts[0].draws[0]) if parts else 0, generators_in(holders))

    def _samples(self, parts: list[_Part]) -> list[Any]:
        ways = [self._finished if _starts_natively(self._transformers[part.reader]) else _own_samples for part in parts]
        return _in_order(parts, [way(part) for way, part in zip(ways, parts, strict=True)])

    def _finished(self, whole: _Part) -> Iterator[tuple[Any, ...]]:
        """Yield whole samples. Python steps take a few images at a time, since those may still be at full size."""
        reader, rest = whole.reader, self._transformers[whole.reader].translation.rest
        for some in chunks(len(whole.rows), reader.read_at_once if rest.steps else len(whole.rows)):
            part = _Part(reader, whole.positions[some], whole.rows[some], whole.draws[some])
            part, images = self._native(part, self._spread)
            for image, row in zip(rest.run(images, part.draws), part.rows.tolist(), strict=True):
                yield image, *reader.fields(row)

    def _native(self, part: _Part, spread: Spread) -> tuple[_Part, Images]:
        """Return the part with the rows that were served, and their images after the native steps."""

        def images_of(rows: Ints) -> Images:
            transformer = self._transformers[part.reader].on(part.reader.images(rows))
            return transformer.native(np.arange(len(rows)), part.draws, spread)

        try:
            return part, images_of(part.rows)
        except ImageError:
            if np.array_equal(rows := part.reader.substitutes(part.rows), part.rows):
                raise
        return part._replace(rows=rows), images_of(rows)

    def _spread(self, work: Callable[[slice], None], parts: Iterable[slice]) -> None:
        """Share work among threads that end with it."""
        parts = [*parts]
        if min(self._helpers, len(parts)) < 2:
            return in_turn(work, parts)
        with ThreadPoolExecutor(self._helpers, "pixmill-batch") as pool:
            list(pool.map(work, parts))
        return None


def _starts_natively(transformer: Transformer) -> bool:
    """Return whether the kernels have anything to do. If not, the dataset's own image is both exact and as fast."""
    translation = transformer.translation
    has_native_step = len(translation.lines) > len(translation.rest.steps)
    return has_native_step or (translation.is_native and translation.form.type != "pil")


def _own_samples(part: _Part) -> list[Any]:
    """Return the samples that the dataset itself makes."""
    dataset, rows = part.reader.dataset, part.rows.tolist()
    try:
        return [*dataset.__getitems__(rows)] if hasattr(dataset, "__getitems__") else [dataset[row] for row in rows]
    except (OSError, SyntaxError, ValueError):  # Pillow's errors name no file. If one is at fault, this names it.
        for row in rows:
            part.reader.images(np.array([row])).fetch(np.arange(1)).pil_image(0)
        raise


def _in_order(parts: list[_Part], values: Iterable[Iterable[Any]]) -> list[Any]:
    """Return the values of all parts in the order of the batch."""
    ordered: list[Any] = [None] * sum(len(part.rows) for part in parts)
    for part, own in zip(parts, values, strict=True):
        for position, value in zip(part.positions.tolist(), own, strict=True):
            ordered[position] = value
    return ordered


def _explained(reader: Reader, transformer: Transformer) -> str:
    name = type(reader.dataset).__name__
    first = f"native  {name}" if _starts_natively(transformer) else f"Python  {name}: no native step comes first"
    last = [] if reader.target_transform is None else ["Python  target_transform"]
    return "\n".join([first, *transformer.translation.lines, *last])
