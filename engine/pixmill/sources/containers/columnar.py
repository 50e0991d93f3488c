"""Reads the columns and keys of a Parquet or Arrow file whose rows hold images."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.base.display import examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import is_repeated
from pixmill.sources.containers.shard import Shard, Wanted
from pixmill.sources.labels import class_name, unique_classes
from pixmill.sources.listing import Listing
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.records import cell_text
from pixmill.sources.tables.vocabulary import ID_WORDS, plain


class Columns:
    """The columns of one file. `leaves` are the dotted paths of its plain fields, and `values` reads one."""

    def __init__(
        self, path: Path, schema: Any, leaves: list[str], rows: int, values: Callable[[str], Iterator[Any]]
    ) -> None:
        self._path, self._shown = path, printable(path)
        self._schema, self._leaves, self._count, self._values = schema, leaves, rows, values
        self.names: list[str] = [field.name for field in schema if "binary" not in str(field.type)]
        """The columns that hold no bytes."""
        self.class_names = _class_names(schema.metadata or {})

    def _shard(self, name: str, listing: Listing, wanted: Wanted) -> Shard:
        if held := [column for column in wanted.columns if column in self._schema.names and column not in self.names]:
            raise SourceError(f"{self._shown}: {quoted(held[0])} holds bytes; name a column of numbers or text")
        is_number = re.compile("u?int|bool|decimal|double|float|halffloat").match
        texts = frozenset(field.name for field in self._schema if not is_number(str(field.type)))
        listing = replace(listing, ranks=np.arange(self._count))
        return Shard(name, listing, self.grid(wanted), TextColumn.of([self._path.name]), texts)

    def grid(self, wanted: Wanted, most: int | None = None) -> Grid:
        """Return the wanted columns that the file has, or their first `most` rows."""
        names = {**self.class_names, **_class_names(self._schema.metadata or {}, are_listed=True)}
        columns, classes = {}, tuple[str, ...]()
        for column in (each for each in wanted.columns if each in self.names or each in self._leaves):
            values: Iterator[object] = islice(self._values(column), most)
            if wanted.by_name and column in names and wanted.kinds.get(column) in ("class", "multilabel"):
                classes = unique_classes(map(class_name, names[column]))
                values = map(partial(self._named, classes), count(), values)
            columns[column] = wanted.cells(column, values)
        grid = Grid.of_columns(columns, min(self._count, most or self._count), self._shown)
        return replace(grid, classes=classes)

    def _named(self, classes: Sequence[str], row: int, value: object) -> object:
        if isinstance(value, list):
            return [self._named(classes, row, item) for item in value]
        if isinstance(value, int) and not -1 <= value < len(classes):
            raise SourceError(
                f"{self._where(row)}: the label {value} is not among the file's {len(classes):,} class names; "
                "name the numbers in --label-map"
            )
        return value if not isinstance(value, int) else classes[value] if value >= 0 else None

    def _where(self, row: int) -> str:
        return f"{self._shown} row {row:,}"

    def _texts(self, column: str) -> Iterator[str]:
        return map(cell_text, self._values(column))

    def image_column(self, wanted: str) -> str:
        """Return the column of the images: the wanted one, the only one, or else the one called `image`."""
        binary = ("binary", "large_binary", "binary_view")
        names = [each.name for each in self._schema if str(each.type) in binary or f"{each.name}.bytes" in self._leaves]
        if (wanted or "image") in names or (len(names) == 1 and not wanted):
            return wanted or ("image" if "image" in names else names[0])
        if names and not wanted:
            told = examples(names, len(names), 12)
            raise SourceError(f"{self._shown}: the image may be in any of {told}; choose with --image-column")
        raise SourceError(
            f"{self._shown}: has no column of encoded images{f' named {quoted(wanted)}' if wanted else ''} among "
            f"{examples(self._schema.names, len(self._schema.names), 12)}; to use it as a label table, save it as CSV"
        )

    def _keys(self, image: str) -> TextColumn:
        """Return each row's key: the image's file name, else the row's id, else its number.

        A key that is not unique gains the number.
        """
        rows, stem = self._count, self._path.stem
        columns = [f"{image}.path"] * (f"{image}.path" in self._leaves)
        simple = [f.name for f in self._schema if f.name in self._leaves and "binary" not in str(f.type)]
        columns += [name for name in simple if plain(name) in ID_WORDS]
        filled = (TextColumn.of(map(_relative, self._texts(column))) for column in columns)
        names = next((names for names in filled if len(names.blob)), None)
        if names is None:
            return TextColumn.of(f"{stem}/{row}" for row in range(rows))
        shared = is_repeated(names)
        return TextColumn.of(
            f"{stem}/{row}/{name}".rstrip("/") if shared[row] or not name else name for row, name in enumerate(names)
        )


def _relative(path: str) -> str:
    """Reduce an absolute path or URL to its file name, since the writer's folders are no part of a key."""
    path = path.replace("\\", "/")
    return path.rpartition("/")[2] if path.startswith("/") or ":/" in path else path


def _class_names(metadata: dict[bytes, bytes], are_listed: bool = False) -> dict[str, list[str]]:
    """Return the class names of each `ClassLabel` column, or with `are_listed` of each column of such lists."""
    try:
        features = json.loads(metadata.get(b"huggingface", b"{}"))["info"]["features"]
        if are_listed:
            features = {name: own[0] if isinstance(own, list) else own.get("feature") for name, own in features.items()}
        return {
            column: [str(name) for name in feature["names"]]
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
