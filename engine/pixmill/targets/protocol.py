"""The interface of a kind of target.

A dataset has one or more named fields, each of one kind. The first field gives every row its integer label: its class,
or else the rarest class that it shows. A field's annotations are `Stated` as the source gives them for each entry, and
`Targets` once they are fitted to the stored rows. Neither is ever changed in place. A kind that has pixels of its own
keeps them in a `Raster`. In a loader, `Targets.batch` applies the `Geometry` that was drawn for the images.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from pixmill.base.arrays import Floats, Hashes, Index, Ints, Mask
from pixmill.base.columns import TextColumn, encode, run_starts, sorted_distinct
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import KIND_NAMES, Recipe, Size

if TYPE_CHECKING:
    from pixmill.targets.fields import Field
    from pixmill.targets.rasters import Raster
    from pixmill.targets.serving import Serving


class ArrayFiles(Protocol):
    """The `.npy` files of one split, by their stems. Damage raises `DatasetError`."""

    def array(self, name: str, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]: ...

    def offsets(self, name: str, rows: int, check_all: bool = True) -> Ints:
        """Return int64 (rows + 1,) offsets, rising from 0."""


def open_texts(files: ArrayFiles, name: str, offsets_name: str, count: int, check_all: bool = True) -> TextColumn:
    """Open `count` texts that are stored as one array of bytes and one of offsets."""
    offsets = files.offsets(offsets_name, count, check_all)
    return TextColumn(files.array(name, "u1", (int(offsets[-1]),)), offsets)


@dataclass(frozen=True)
class Overlay:
    """What a preview draws over one picture."""

    boxes: Sequence[tuple[int, Sequence[float]]] = ()
    """A class, and the left, top, right and bottom as fractions of the picture."""
    words: Sequence[tuple[int, str]] = ()
    """The text below the picture: a class or -1, and a text that follows the class's name."""
    mask: Ints | None = None
    """A class id for each pixel, at any scale. An id of no class is ignored."""
    instances: Ints | None = None
    """For each pixel, at any scale, the number from 1 of the object that covers it, or 0."""
    lines: Sequence[tuple[int, Sequence[float]]] = ()
    """A class, and the x and y of some points as fractions of the picture. A single point is drawn as a dot."""
    picture: NDArray[Any] | None = None
    """A (C, H, W) picture that is shown beside the image. Floats are stretched, and NaN is missing."""
    classes: Sequence[str] | None = None
    """The names of the ids, unless they are those of the dataset's first field."""

    def signature(self, classes: Sequence[str]) -> str:
        """Return `words` as JSON that does not depend on the class ids."""
        named = {(classes[label] if label >= 0 else "", _short(text)) for label, text in self.words}
        return json.dumps(sorted(named))

    def text(self, classes: Sequence[str]) -> str:
        return " | ".join(f"{classes[label] if label >= 0 else ''} {text}".strip() for label, text in self.words)


def label_overlay(target: NDArray[Any]) -> Overlay:
    """Return the overlay for one label, or for a probability for each class."""
    if not target.ndim:
        return Overlay(words=[(int(target), "" if target >= 0 else "(no label)")])
    shown = [label for label in np.argsort(-target, kind="stable").tolist() if target[label] > 0]
    return Overlay(words=[(label, "" if target[label] == 1 else f"{target[label]:.0%}") for label in shown])


def _short(text: str) -> str:
    return text if len(text) < 32 else xxh3_64_hexdigest(encode(text))


def renamed_signature(signature: str, renamed: Mapping[str, str | None]) -> str:
    """Return a signature after classes were renamed, or mapped to None to drop them."""
    named = {(renamed.get(name, name), text) for name, text in json.loads(signature)}
    return json.dumps(sorted((name, text) for name, text in named if name is not None))


Strata = Ints | Ragged[np.int64]
"""For each row one stratum, counted from -1, or any number of distinct ones."""


class Targets(ABC):
    """One field's annotations of stored rows. `concatenate` and `differs` get others of the same class."""

    @abstractmethod
    def arrays(self) -> dict[str, NDArray[np.generic]]:
        """Return what `Kind.open` reads back. Each becomes a `.npy` file in the split's folder."""

    @abstractmethod
    def concatenate(self, parts: Sequence[Any]) -> Targets:
        """Return the rows of `parts`, one after another. It is called on any of them."""

    @abstractmethod
    def take(self, index: Index) -> Targets: ...

    @abstractmethod
    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        """Return the class ids that occur in each row, with an id repeated for each occurrence."""

    def cleared(self, rows: Mask) -> Targets:
        """Return a copy with no annotations for these placeholder rows."""
        return self

    def renumbered(self, ids: Ints) -> Targets:
        """Return a copy with class `c` as `ids[c]`, or without it if that is negative. Classes may share an id."""
        return self

    def differs(self, other: Any) -> Mask | bool:
        """Return which rows have other targets. A raster's pixels are part of a row's content, and play no part."""
        return False

    def problems(self, classes: int) -> Iterator[tuple[str, str]]:
        """Yield for `verify` the name of each damaged array, and what is wrong with it."""
        return iter(())

    def sound(self, classes: int) -> Targets:
        """Return a copy without whatever `problems` finds, so that an audit can go on."""
        return self

    def strata(self) -> Strata | None:
        """Return what splits are stratified by, if not by the label."""
        return None

    def identities(self) -> Hashes | None:
        """Return hashes by which `--dedupe` tells apart rows that have the same image."""
        return None

    def value(self, field: Field, row: int, pixels: Any) -> Any:
        """Return what `ds.field` gives. `pixels` are the row's decoded raster, or None."""
        return int(field.labels[row]) if pixels is None else pixels

    @abstractmethod
    def batch(self, serving: Serving) -> Any:
        """Return what a loader gives for some rows. A kind that `follows_geometry` returns a list, by view."""

    def sample(self, field: Field, row: int, pixels: Any, size: Size, draw: Callable[[], Hashes]) -> Any:
        """Return what `TorchDataset` gives for an image of `size`. Its arrays, `Typed` or not, become tensors."""
        return self.value(field, row, pixels)

    def movable(self, sample: Any, row: int) -> Any:
        """Return a `sample` in the form in which torchvision's v2 transforms can move it."""
        return sample

    def check_mix(self, recipes: Sequence[Recipe]) -> None:
        """Raise if this field would mean different things in the datasets that have these recipes."""
        return

    def moved(self, sample: Any, size: Size) -> Any:
        """Return the finished sample, from the tensors that the transforms made of `movable` for an image of `size`."""
        return sample

    def results(self, field: Field, row: int, prediction: Mapping[str, Any]) -> list[dict[str, Any]] | None:
        """Return what `ds.to_coco` gives, or None if the kind has no ids to score by."""
        return None

    def plain(self, row: int, classes: Sequence[str]) -> dict[str, Any]:
        """Return a row as JSON values, for an export."""
        return {}

    def overlay(self, row: int) -> Overlay:
        return Overlay()

    def batch_overlay(self, batch: Any, sample: int) -> Overlay:
        """Return what `loader.show()` draws for one sample of a batch, which may hold tensors."""
        return label_overlay(np.asarray(batch[sample]))

    def histograms(self, classes: Sequence[str]) -> dict[str, Ints | Floats]:
        """Return the values that an audit should chart as histograms, by title."""
        return {}

    def measure(self, counted: Mask, sizes: Ints) -> dict[str, Any]:
        """Return entries for an audit's JSON. `counted` excludes placeholders, and `sizes` covers every row."""
        return {}


@dataclass(frozen=True)
class Originals:
    """What is known of the images once they are decoded."""

    keys: TextColumn
    sizes: Ints
    """(N, 2): each upright width and height, or zeros for a reject."""
    recipe: Recipe
    """The field's own recipe."""
    read: Callable[[Ints], Iterator[object]]
    """Reads the contents of some images again, in rising order."""


class Fitted(NamedTuple):
    by_size: list[Targets]
    """The targets for each of the recipe's sizes."""
    cautions: list[str]


class Stated(Protocol):
    """One field's annotations for each entry of a listing, as the source gives them."""

    @property
    def kind(self) -> Kind: ...

    def concatenate(self, parts: Sequence[Any]) -> Stated: ...

    def take(self, index: Index) -> Stated: ...

    def renumbered(self, ids: Ints) -> Stated:
        """Return a copy with class `c` as `ids[c]`, or without it if that is negative."""

    def blank(self, rows: int) -> Stated:
        """Return empty annotations for `rows` entries."""

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]: ...

    def settled(self, recipe: Recipe, images: Any) -> Recipe:
        """Return the field's recipe, completed with what the scan found. `images` is this field's `Listing`.

        Whatever a kind puts into `recipe.found` is kept in the manifest.
        """

    def fitted(self, originals: Originals) -> Fitted:
        """Return the annotations as stored, after each image's orientation and resize."""

    def fault_rows(self, keys: TextColumn) -> Iterator[tuple[str, ...]]:
        """Yield the key, file, place and cause of each annotation that was left out, sorted by key."""


@dataclass(frozen=True)
class Tally:
    """The titles and headings of a table that counts `shown_classes`."""

    title: str = "Classes"
    heading: str = "class"
    bare: str = "(no label)"
    """The heading for rows that show no class."""
    total: str = ""
    """The heading for the sum over all classes, if that differs from the number of images."""
    key: str = "target_counts"
    """What the manifest and a command's JSON call the counts."""


@dataclass(frozen=True)
class Kind:
    """Everything that the rest of pixmill needs to know about one kind of target."""

    task: str
    """Its name in the recipe."""
    noun: str
    plural: str
    open: Callable[[ArrayFiles, int, int], Targets]
    """Opens stored targets, from a split's files, its row count and the number of classes."""
    raster: Callable[[Recipe, Size], Raster] | None = None
    """How its pixels are stored, from the field's recipe and the size of the images' rows."""
    size: int = 32
    fit: str = "stretch"
    """`size` and `fit` are the defaults for this kind."""
    is_the_label: bool = False
    """Whether the integer label is the whole target, so that -1 means unlabelled and CIFAR batches can hold it."""
    label_serves: bool = False
    """Whether the label stands in for the targets in formats that hold nothing else."""
    follows_geometry: bool = False
    """Whether cropping or flipping a row would have to change its targets."""
    loader: str = "pixmill.Loader"
    """The loader that serves it where no `fields` are named."""
    matrix: Callable[[Any, int], NDArray[Any]] | None = None
    """Builds `ds.targets`, with a column for each class."""
    mixings: tuple[str, ...] = ()
    """Which of "mixup" and "cutmix" make sense. `Targets.batch` does the blending."""
    balances: bool = True
    """Whether it makes sense to draw equally from the classes."""
    correct: Callable[[Any, Any, Mask, Mask | None], Any] | None = None
    """Applies a table's corrections for `pixmill edit`, to some rows and, unless None, only some classes."""
    lacking: Callable[[Any], Mask] | None = None
    """Finds the entries that have no target, where that is worth a warning."""
    tally: Tally = Tally()
    source_hint: str = ""
    """The advice for a source that lacks this kind of target."""
    fault_report: str | None = None
    """The file that takes `Stated.fault_rows`."""
    readme: str = ""
    """Its section in a dataset's README, in which `{split}` stands for a split."""

    @property
    def name(self) -> str:
        """Its word in a description and in `--task`."""
        return KIND_NAMES[self.task]


def rarest_classes(shown: Ragged[np.int64]) -> Ints:
    """Return for each row the class that the fewest rows show, among its own, or -1 if it has none."""
    pairs = sorted_distinct(shown.owners << 32 | shown.values)
    owners, labels = pairs >> 32, pairs & 0xFFFFFFFF
    order = np.lexsort((np.bincount(labels)[labels], owners))
    firsts = order[run_starts(owners[order])]
    rarest = np.full(len(shown), -1, np.int32)
    rarest[owners[firsts]] = labels[firsts]
    return rarest
