"""The labels, splits and keys of a file whose rows hold images: Parquet or Arrow."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, natural_key, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import is_repeated
from pixmill.sources.fs.tree import count_as_read
from pixmill.sources.labels import LabelColumn, Labelling, LabelRules
from pixmill.sources.layout import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Request, Source
from pixmill.sources.report import Confidence, Doubt, Stake
from pixmill.sources.split_words import WORDS, split_of_file
from pixmill.sources.tables.records import cell_text
from pixmill.sources.tables.vocabulary import ID_WORDS, LABEL_WORDS, group_hashes, plain, split_numbers
from pixmill.sources.targets.cells import grid_of
from pixmill.sources.targets.choosing import is_caption
from pixmill.sources.targets.stating import typed_text, with_own_cells
from pixmill.targets.columns import Column, WithColumns


def claim_folder(
    source: Source, files: Listing, kind: str, read_all: Callable[[Sequence[Path], Request], Listing]
) -> Claim:
    """For a folder that has such `files`, and no images."""

    def read() -> Listing:
        count_as_read(files, source.request.report)
        return read_all([source.path / name for name in sorted(files.names, key=natural_key)], source.request)

    return Claim(Confidence.CERTAIN, (f"has {kind} files and no images",), read, files.names)


class Columns:
    """`leaves` are the dotted paths to the plain fields, and `values` gives those of one."""

    def __init__(
        self,
        path: Path,
        request: Request,
        schema: Any,
        leaves: list[str],
        count: int,
        values: Callable[[str], Iterator[Any]],
    ) -> None:
        self._path, self._shown, self._report, self._rules = path, printable(path), request.report, request.rules
        self._options, self._reading = request.recipe.source, request.recipe.reading
        self._schema, self._leaves, self._count, self._values = schema, leaves, count, values
        self._names: list[str] = schema.names
        self._request, self._class_names = request, _class_names(schema.metadata or {})
        self._listed_names = _class_names(schema.metadata or {}, are_listed=True)

    def _labelled(self, listing: Listing, image: str, kind: str) -> Listing:
        options = self._options
        splits, groups = np.array(split_of_file(self._path.absolute(), self._reading)), np.array(0)
        if column := options.split_column or (self._split_column() if splits < 0 else None):
            stated = split_numbers(self._texts(self._named("--split-column", column)), self._where, column)
            splits = np.where(stated < 0, splits, stated)
        if options.group_column:
            groups = group_hashes(self._texts(self._named("--group-column", options.group_column)))
        listing = replace(listing, splits=splits, groups=groups, ranks=np.arange(self._count))
        if options.keep_columns:
            listing = replace(listing, targets=WithColumns(listing.targets, self._kept(listing, options.keep_columns)))
        if self._request.reads_cells:
            return self._with_targets(listing, (image, column, options.group_column, *(options.keep_columns or ())))
        label = self._label_column()
        found = self._labels(label, self._rules) if label else Labelling((), "name", np.full(self._count, -1))
        if 0 < (bare := int((found.ids < 0).sum())) < self._count:
            self._report.warnings.append(f"{self._shown} has {counted(bare, 'row')} without a label, kept as -1")
        labels = f"labels in {quoted(label)}" if label else "no labels (--label-column chooses them)"
        self._report.notes.append(f"found {kind} files with images in {quoted(image)} and {labels}")
        if not label and self._request.is_open and (texts := [*filter(is_caption, self._names)]):
            message = f"the column {quoted(texts[0])} is not used"
            self._report.doubts.append(Doubt(Stake.LABELS, message, {"for captions": {"task": "captions"}}))
        return replace(listing, labels=found.ids, classes=found.classes, class_order=found.order)

    def _cells(self, column: str, as_text: Callable[[Any], str] = typed_text) -> TextColumn:
        return TextColumn.of_bytes(as_text(value).encode("utf-8", "replace") for value in self._values(column))

    def _kept(self, listing: Listing, names: Sequence[str]) -> dict[str, Column]:
        """The schema says which are text, and which have fractions."""
        kept = {}
        for name in names:
            if name not in self._names and (listing.splits == 2).all():
                kept[name] = Column.of(TextColumn.of([""] * self._count))
                continue
            form = str(self._schema.field(self._named("--keep-column", name)).type)
            if name in self._binary():
                raise SourceError(f"{self._shown}: {quoted(name)} holds bytes; give --keep-column numbers or text")
            cells = self._cells(name, lambda value: repr(value) if isinstance(value, float) else typed_text(value))
            is_number = re.match("u?int|bool|decimal|double|float|halffloat", form)
            kept[name] = Column.of(cells) if is_number else Column(cells, None)
        return kept

    def _binary(self) -> list[str]:
        return [field.name for field in self._schema if "binary" in str(field.type)]

    def _with_targets(self, listing: Listing, taken: Sequence[str | None]) -> Listing:
        wanted, request = self._options.target_columns, self._request
        names = [name for name in self._names if name not in self._binary()]
        names = [name for name in names if name in wanted or name not in taken]
        names = [name for name in names if name in wanted] if {*wanted} & {*names} else names
        grid = grid_of({name: self._cells(name) for name in names}, self._count, self._shown, "row")
        listed = [self._listed_names[name] for name in names if name in self._listed_names]
        if len(listed) == 1 and not request.rules.label_map:
            request = replace(request, rules=replace(request.rules, label_map=dict(enumerate(listed[0]))))
        return with_own_cells(listing, grid, np.arange(self._count), range(len(names)), request)

    def _split_column(self) -> str | None:
        is_there = self._reading > 1 and "split" in self._leaves
        return "split" if is_there and {*map(str.lower, self._texts("split"))} <= WORDS.keys() else None

    def _where(self, row: int) -> str:
        return f"{self._shown} row {row:,}"

    def _texts(self, column: str) -> Iterator[str]:
        return map(cell_text, self._values(column))

    def _named(self, flag: str, name: str) -> str:
        if name not in self._names:
            columns = examples(self._names, len(self._names), 12)
            raise SourceError(f"{self._shown}: has no column {quoted(name)}; give {flag} one of {columns}")
        return name

    def _only(self, flag: str, candidates: Sequence[str], usual: str) -> str | None:
        if len(candidates) > 1 and usual not in candidates:
            names = examples(candidates, len(candidates), 12)
            raise SourceError(f"{self._shown}: the {usual} may be in any of {names}; choose with {flag}")
        return usual if usual in candidates else next(iter(candidates), None)

    def _image_column(self) -> str:
        binary = ("binary", "large_binary", "binary_view")
        fields = self._schema
        candidates = [
            field.name for field in fields if str(field.type) in binary or f"{field.name}.bytes" in self._leaves
        ]
        if wanted := self._options.image_column:
            candidates = [name for name in candidates if name == self._named("--image-column", wanted)]
        if column := self._only("--image-column", candidates, "image"):
            return column
        raise SourceError(
            f"{self._shown}: has no column of encoded images{f' named {quoted(wanted)}' if wanted else ''} among "
            f"{examples(self._names, len(self._names), 12)}; to use it as a label table, save it as CSV"
        )

    def _label_column(self) -> str | None:
        if wanted := self._options.label_column:
            return None if wanted == "none" and wanted not in self._names else self._named("--label-column", wanted)
        declared = [name for name in self._names if name in self._class_names]
        if self._reading > 1 and "label" in self._leaves and "binary" not in str(self._schema.field("label").type):
            return "label"
        return self._only("--label-column", declared or [n for n in self._names if plain(n) in LABEL_WORDS], "label")

    def _labels(self, column: str, rules: LabelRules) -> Labelling:
        names = self._class_names.get(column)
        if not names or rules.label_map or not re.fullmatch(r"u?int[0-9]+", str(self._schema.field(column).type)):
            labels = LabelColumn(self._where)
            for text in self._texts(column):
                labels.add(text)
            return labels.finish(rules, self._report.warnings)
        ids = np.fromiter((-1 if value is None else value for value in self._values(column)), np.int64)
        if (wrong := np.flatnonzero((ids < -1) | (ids >= len(names)))).size:
            raise SourceError(
                f"{self._where(int(wrong[0]))}: the label {ids[wrong[0]]} is not among the file's {len(names):,} "
                "class names; name the numbers in --label-map"
            )
        # ImageNet has two classes called "crane".
        classes: dict[str, None] = {}
        for number, name in enumerate(map(class_name, names)):
            classes[f"{name} ({number})" if name in classes else name] = None
        return Labelling(tuple(classes), "own", ids)

    def _keys(self, image: str) -> TextColumn:
        """The image's file name, or else the row's id, or else its number. One that is not unique gains the number."""
        count, stem = self._count, self._path.stem
        columns = [f"{image}.path"] * (f"{image}.path" in self._leaves)
        simple = [f.name for f in self._schema if f.name in self._leaves and "binary" not in str(f.type)]
        columns += [name for name in simple if plain(name) in ID_WORDS]
        filled = (TextColumn.of(map(_relative, self._texts(column))) for column in columns)
        names = next((names for names in filled if len(names.blob)), None)
        if names is None:
            return TextColumn.of(f"{stem}/{row}" for row in range(count))
        shared = is_repeated(names)
        return TextColumn.of(
            f"{stem}/{row}/{name}".rstrip("/") if shared[row] or not name else name for row, name in enumerate(names)
        )


def _relative(path: str) -> str:
    """The writer's own folders are no part of a key."""
    path = path.replace("\\", "/")
    return path.rpartition("/")[2] if path.startswith("/") or ":/" in path else path


def _class_names(metadata: dict[bytes, bytes], are_listed: bool = False) -> dict[str, list[str]]:
    """The names of each `ClassLabel` column, or of each column that holds lists of those."""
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
