"""Reading and writing `manifest.json`, the file that makes a folder a dataset."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Sized
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.addresses import is_remote
from pixmill.base.arrays import Ints
from pixmill.base.display import printable
from pixmill.base.errors import DatasetError, UsageError
from pixmill.base.version import __version__
from pixmill.settings.recipe import SPLITS, Recipe, Size, size_name
from pixmill.store.edits import Edits
from pixmill.store.files import Checksum
from pixmill.store.npy import REPAIR
from pixmill.store.rows.protocol import Layer, Storage
from pixmill.store.rows.storages import ROW_FILES, storage_for
from pixmill.targets.columns import TYPES
from pixmill.targets.kinds import fault_report, first_kind, kinds_of, needs_format_3
from pixmill.targets.protocol import Kind

NAME = "manifest.json"
CHECKSUMS = "SHA256SUMS"
PREVIEW = "preview.png"
AUGMENT_SETTINGS = "train/augment.json"
EXPORTED_FIELDS = "pixmill_fields.json"
"""The file in which an export of several fields lists the kind of each."""
STAMPS = ".stamps.npy"
WORK_FOLDER = ".pixmill"
FORMAT_VERSION = 3
"""The newest format. Every earlier one is read too, and `Manifest.format_version` says which one is written."""

_MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class SplitInfo:
    """The row counts of one split."""

    rows: int
    class_counts: tuple[int, ...]
    placeholders: int = 0

    @property
    def unlabelled(self) -> int:
        return self.rows - sum(self.class_counts) - self.placeholders


@dataclass(frozen=True)
class FieldInfo:
    """The classes and counts of a field other than the first. Its settings are in the recipe."""

    classes: tuple[str, ...]
    counts: dict[str, tuple[int, ...]]
    """For each split, how often each class occurs."""


@dataclass(frozen=True)
class Moments:
    """The per-channel sums that give the mean and std, over `count` values of each channel.

    They are exact integers, unless the pixels are deep.
    """

    count: int
    sums: tuple[float, ...]
    squares: tuple[float, ...]
    missing: tuple[float, ...] = ()
    """For deep pixels, how many of each channel's samples are missing, and so in neither sum."""
    unit: int = 255
    """The divisor of the mean and std: 255 for uint8 pixels, and otherwise 1."""

    @staticmethod
    def of(size: Size, recipe: Recipe, rows: int, totals: Iterable[Iterable[float]]) -> Moments:
        """Return the moments of some rows, from the total of their `Storage.sums`."""
        sums, squares, *missing = map(tuple, totals)
        unit = 255 if recipe.dtype == "uint8" else 1
        return Moments(rows * math.prod(size), sums, squares, missing[0] if missing else (), unit)

    @property
    def totals(self) -> NDArray[np.object_]:
        """The sums in the form of `Storage.sums`, as Python's numbers, which cannot overflow."""
        return np.array([self.sums, self.squares, *filter(None, [self.missing])], object)

    @property
    def mean(self) -> tuple[float, ...] | None:
        pairs = zip(self.sums, self._known, strict=True)
        return tuple(total / (self.unit * count) for total, count in pairs) if self.count else None

    @property
    def std(self) -> tuple[float, ...] | None:
        if not self.count:
            return None
        return tuple(
            math.sqrt(max(count * square - total**2, 0) / (self.unit * count) ** 2)
            for total, square, count in zip(self.sums, self.squares, self._known, strict=True)
        )

    @property
    def _known(self) -> list[float]:
        """Each channel's samples that are not missing. A channel with none gets a mean and std of 0."""
        return [self.count - missing or 1 for missing in self.missing or [0] * len(self.sums)]

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if self.missing or name not in ("missing", "unit")}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> Moments:
        number = float if "missing" in stored else int
        sums, squares, missing = (
            tuple(map(number, own)) for own in (stored["sums"], stored["squares"], stored.get("missing", ()))
        )
        return Moments(int(stored["count"]), sums, squares, missing, int(stored.get("unit", 255)))


@dataclass(frozen=True)
class Manifest:
    """Everything that a dataset records about itself: its settings, classes, splits and checksums."""

    recipe: Recipe
    size: Size
    """Which of the recipe's sizes this dataset holds."""
    decoders: dict[str, str]
    sources: tuple[str, ...]
    classes: tuple[str, ...]
    splits: dict[str, SplitInfo]
    moments: Moments
    """The pixel statistics of the train split."""
    rejects: dict[str, int]
    files: dict[str, Checksum]
    pixmill_version: str = __version__
    source_has_splits: bool = False
    """Whether the splits are the source's own."""
    box_counts: dict[str, tuple[int, ...]] | None = None
    """In a detection set, each split's boxes by class."""
    target_counts: dict[str, tuple[int, ...]] | None = None
    """The same for other targets, such as tags."""
    columns: dict[str, str] | None = None
    """The type of each kept column."""
    fields: dict[str, FieldInfo] = field(default_factory=dict, kw_only=True)
    """The fields after the first. The first field's classes and counts are the attributes above."""
    edits: Edits | None = None
    like: str | None = None
    """The name of the dataset whose `moments` these are. They then stay as they are when rows come and go."""
    description: dict[str, Any] | None = None
    """How the sources were read. Each root is the name of a source, and never a path."""
    is_described: bool = False
    """Whether the user wrote that description, so that an append never proposes another."""

    @property
    def format_version(self) -> int:
        """The format to write: 2, unless the dataset holds something that a reader of format 2 would get wrong."""
        return 3 if self.recipe.deep or needs_format_3(self.recipe) else 2

    @property
    def kind(self) -> Kind:
        """The kind of the first field, which gives the rows their labels."""
        return first_kind(self.recipe)

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kind of each field."""
        return dict(zip(self.recipe.by_field, kinds_of(self.recipe), strict=True))

    @property
    def fault_report(self) -> str | None:
        return fault_report(kinds_of(self.recipe))

    @cached_property
    def storage(self) -> Storage:
        return storage_for(self.recipe, self.size)

    @property
    def layers(self) -> list[Layer]:
        """The files of rows that each split has, the pixels first."""
        return [self.storage, *self.storage.companions]

    @property
    def tallies(self) -> dict[str, tuple[int, ...]]:
        """For each split, how often each class occurs."""
        return self.box_counts or self.target_counts or {name: info.class_counts for name, info in self.splits.items()}

    @property
    def has_cifar(self) -> bool:
        return any(name.startswith("cifar/") for name in self.files)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.recipe.channels, self.size[1], self.size[0]

    @property
    def row_shape(self) -> tuple[int, int, int] | None:
        """The (C, H, W) of every row, or None if rows differ in size and `shape` is only nominal."""
        return self.shape if self.storage.row_bytes else None

    def target_facts(self) -> dict[str, Any]:
        """Return what a command's JSON output says about the targets. It is empty for plain classes or boxes."""
        facts: dict[str, Any] = (
            {"task": self.kind.task, "target_counts": self.target_counts} if self.target_counts else {}
        )
        if self.fields:
            every = {next(iter(self.kinds)): FieldInfo(self.classes, self.tallies), **self.fields}
            facts["fields"] = {name: {"kind": kind.name, **asdict(every[name])} for name, kind in self.kinds.items()}
        return facts | ({"columns": self.columns} if self.columns else {})

    def to_json(self) -> dict[str, Any]:
        head = {"format": "pixmill", "format_version": self.format_version, "shape": self.row_shape}
        fields = {**asdict(self), "recipe": self.recipe.to_json(), "moments": self.moments.to_json()}
        optional = ("target_counts", "columns", "fields", "edits", "like", "description", "is_described")
        fields = {name: value for name, value in fields.items() if value or name not in optional}
        return {**head, "mean": self.moments.mean, "std": self.moments.std, **fields}

    @staticmethod
    def read(folder: Path) -> Manifest:
        path = folder / NAME
        try:
            if path.is_fifo():
                raise DatasetError(f"{printable(path)}: is a pipe, not a manifest; pass the OUT folder of a conversion")
            with path.open("rb") as file:
                # `read(n)` allocates n bytes, which Windows commits at once, so ask for no more than the file has.
                return Manifest.parse(file.read(min(os.fstat(file.fileno()).st_size, _MAX_BYTES)), path)
        except (FileNotFoundError, NotADirectoryError):
            raise DatasetError(f"{printable(folder)}: {_explain_missing(folder)}") from None
        except OSError as error:
            raise DatasetError(f"{printable(path)}: cannot be read ({error.strerror}); {REPAIR}") from None

    @staticmethod
    def parse(data: bytes, path: Path | str) -> Manifest:
        try:
            stored = json.loads(data)
            if not isinstance(stored, dict) or stored.get("format") != "pixmill":
                raise DatasetError(f"{printable(path)}: is not a pixmill manifest; pass the OUT folder of a conversion")
            if stored["format_version"] > FORMAT_VERSION:
                raise DatasetError(
                    f"{printable(path)}: has format version {stored['format_version']}, and pixmill {__version__} "
                    f"reads up to {FORMAT_VERSION}; upgrade pixmill"
                )
            return _parse(stored)
        except (AttributeError, KeyError, RecursionError, TypeError, UsageError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else printable(str(error))
            raise DatasetError(f"{printable(path)}: is damaged ({cause}); {REPAIR}") from None


def count_classes(labels: Ints, classes: Sized) -> tuple[int, ...]:
    """Count the rows of each class, ignoring the label -1."""
    return tuple(np.bincount(labels + 1, minlength=len(classes) + 1)[1:].tolist())


def dataset_name(recipe: Recipe, size: Size) -> str:
    """Return the dataset's folder below OUT. With one size, it is OUT itself."""
    return size_name(size) if len(recipe.sizes) > 1 else ""


def _parse(stored: dict[str, Any]) -> Manifest:
    manifest = Manifest(
        recipe=Recipe.from_json(stored["recipe"]),
        size=tuple(map(int, stored["size"])),  # type: ignore[arg-type]
        decoders=dict(stored["decoders"]),
        sources=tuple(map(str, stored["sources"])),
        classes=tuple(map(str, stored["classes"])),
        splits={
            name: SplitInfo(int(info["rows"]), tuple(map(int, info["class_counts"])), int(info.get("placeholders", 0)))
            for name, info in stored["splits"].items()
        },
        moments=Moments.from_json(stored["moments"]),
        rejects={reason: int(count) for reason, count in stored["rejects"].items()},
        files={
            name: Checksum(int(checksum["size"]), str(checksum["sha256"])) for name, checksum in stored["files"].items()
        },
        pixmill_version=str(stored["pixmill_version"]),
        source_has_splits=bool(stored.get("source_has_splits")),
        box_counts=_tallies(stored.get("box_counts")),
        target_counts=_tallies(stored.get("target_counts")),
        columns={name: TYPES[TYPES.index(own)] for name, own in stored.get("columns", {}).items()} or None,
        fields={
            name: FieldInfo(tuple(map(str, own["classes"])), _tallies(own["counts"]) or {})
            for name, own in stored.get("fields", {}).items()
        },
        edits=Edits.from_json(stored["edits"]) if "edits" in stored else None,
        like=str(stored["like"]) if "like" in stored else None,
        description=dict(stored["description"]) if "description" in stored else None,
        is_described=bool(stored.get("is_described")),
    )
    tallies = manifest.box_counts or manifest.target_counts or {}
    for name in manifest.files:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\0" in name:
            raise ValueError(f"the path {name!r} leads outside the dataset")
    for name, info in manifest.splits.items():
        if name not in SPLITS or info.rows < 0 or len(info.class_counts) != len(manifest.classes):
            raise ValueError(f"the split {name!r} is not valid")
        if not manifest.kind.is_the_label and len(tallies[name]) != len(manifest.classes):
            raise ValueError(f"the {manifest.kind.noun} counts of {name!r} are not valid")
    if [*manifest.fields] != [*manifest.recipe.by_field][1:]:
        raise ValueError("its fields are not those of its recipe")
    for layer in manifest.storage.fields:
        np.dtype(layer.raster.dtype)  # What its recipe says of a field must make sense.
    if manifest.size not in manifest.recipe.sizes:
        raise ValueError("its size is not among those of its recipe")
    return manifest


def _tallies(stored: dict[str, Any] | None) -> dict[str, tuple[int, ...]] | None:
    return {name: tuple(map(int, own)) for name, own in (stored or {}).items()} or None


def _explain_missing(folder: Path) -> str:
    if is_remote(folder):
        return "is in a bucket, and this needs a folder; copy it to one with `pixmill pull` first"
    if not folder.is_dir():
        return "is not a folder; pass the OUT folder of a conversion"
    if inner := [printable(path) for path in datasets_in(folder)]:
        return f"is not itself a dataset; open {' or '.join(inner)}"
    if folder.name in SPLITS and (folder.parent / NAME).exists():
        return f'is one split of a dataset; pass the folder above it, and in Python split="{folder.name}" as well'
    if (folder / WORK_FOLDER).exists():
        return "a run on it has not finished; run the same command again to continue it"
    return f"is not a dataset, for it has no {NAME}; make one with `pixmill convert`"


def has_manifest(folder: Path) -> bool:
    """Return whether the folder was written as a dataset. A `manifest.json` alone could be anyone's."""
    return (folder / NAME).is_file() and any((folder / s / name).is_file() for s in SPLITS for name in ROW_FILES)


def datasets_in(folder: Path) -> list[Path]:
    """Return the folder if it is a dataset, or else the dataset of each size inside it."""
    if (folder / NAME).exists():
        return [folder]
    return sorted((path.parent for path in folder.glob(f"[0-9]*/{NAME}")), key=lambda path: (len(path.name), path.name))


def json_bytes(value: object) -> bytes:
    """Encode readable UTF-8 JSON. A byte of a name that was not UTF-8 is escaped, so that it can be read back."""
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode("utf-8", "backslashreplace")


def checksum_lines(checksums: dict[str, Checksum]) -> bytes:
    return "".join(f"{checksum.sha256}  {name}\n" for name, checksum in sorted(checksums.items())).encode()
