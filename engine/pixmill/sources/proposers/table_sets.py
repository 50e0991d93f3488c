"""Groups related tables, such as `train1.txt` and `test1.txt`, and works out the labels and splits of each group."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.sources.description.schema import PartSpec, parse_part
from pixmill.sources.description.syntax import Description
from pixmill.sources.interpreter.joins import matcher_for
from pixmill.sources.interpreter.parts import joined_rows
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.targets import TargetReader
from pixmill.sources.interpreter.usage_log import UsageLog
from pixmill.sources.labels import Labelling, class_name
from pixmill.sources.paths import parents, stem
from pixmill.sources.proposers.draft import quietly
from pixmill.sources.proposers.label_column import LabelChoice
from pixmill.sources.proposers.meta_files import MetaFile
from pixmill.sources.proposers.table_guess import Guess, TableWriter, guess_table
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TEST, VAL, split_and_rest, words_of
from pixmill.sources.tables import matlab

_MOST_IN_CLASS_FOLDERS = 16
_OUTPUT = re.compile(r"(?i)submi(t|ssion)|pred(s|ict.*)?(?![a-z])|results?|outputs?|rejects")


class TableTester:
    """Tries tables on the images, by running the interpreter on a piece of a description."""

    def __init__(self, rows: Rows, meta_files: Sequence[MetaFile], request: Request) -> None:
        self.rows, self.meta_files, self.request, self.listing = rows, meta_files, request, rows.listing
        self.matcher = matcher_for(rows, request.roots)
        self.parts: Ints = self.listing.source_splits()
        """A number for each image's source and split."""
        texts = rows.named("class").edited(class_name)
        self.classes = tuple(dict.fromkeys(texts.texts[np.unique(texts.codes[texts.is_filled])]))
        ids = {name: number for number, name in enumerate(self.classes)}
        self.labels = texts.numbers(lambda name: ids.get(name, -1), -1)
        """`classes` and `labels` are those that the folders give."""

    def guess(self, root: Root, name: str, given: int = -1, is_alone: bool = True, **options: Any) -> Guess:
        recipe = replace(self.request.recipe, source=replace(self.request.recipe.source, **options))
        request = replace(self.request if self.request.labels else quietly(self.request), recipe=recipe)
        return guess_table(root, name, given, self.matcher, self.classes, request, is_alone)

    def writer(self, guesses: Sequence[Guess]) -> TableWriter:
        return TableWriter(guesses, self.rows.roots[0] if len(self.rows.roots) == 1 else None)

    def run(self, keys: Description) -> tuple[Rows, PartSpec]:
        spec = parse_part({"images": "**", **keys}, ["class"])
        return joined_rows(self.rows, spec, quietly(self.request)), spec

    def has_row(self, rows: Rows, writer: TableWriter, guesses: Sequence[Guess]) -> Mask:
        found = np.zeros(len(rows), bool)
        for name in {writer.names[guess] for guess in guesses}:
            found[rows.tables[name].images] = True
        return found[: len(self.rows)]

    def touched(self, chosen: Mask) -> Mask:
        """Return the images whose source and split has any of the chosen ones."""
        return np.isin(self.parts, np.unique(self.parts[chosen]))

    def class_target(self, writer: TableWriter, guesses: Sequence[Guess]) -> Description:
        """Return `TableWriter.target`, with the names that a MATLAB kit has for its numbers."""
        target = writer.target(guesses)
        if guesses[0].grid.form == "MATLAB" and not self.request.rules.label_map:
            kits = [
                (guesses[0].root, guesses[0].name),
                *((p.root, p.name) for p in self.meta_files if p.name.endswith("meta.mat")),
            ]
            for root, name in kits:
                with suppress(SourceError, KeyError):
                    names = matlab.read_columns(root.read(name), name)["class_names"]
                    pairs = {str(number): own for number, own in enumerate(names, 1)}
                    return {**target, "map": pairs, "classes": [*dict.fromkeys(names)]}
        return target


@dataclass(eq=False)
class TableSet:
    """A group of related tables, with the labels and splits that they give the images."""

    meta_files: list[MetaFile]
    guesses: list[Guess] = field(default_factory=list)
    fault: str = ""
    """Why it cannot be read, as a whole sentence."""
    choices: Mapping[str, Flags] = field(default_factory=dict)
    """The flags that may let it be read despite the `fault`."""
    has_row: Mask = field(default_factory=lambda: np.zeros(0, bool))
    labelling: Labelling | None = None
    splits: Ints = field(default_factory=lambda: np.zeros(0, np.int8))
    """`has_row`, `labelling` and `splits` have an item for each image."""

    @property
    def shown(self) -> str:
        first, *others = (meta_file.shown for meta_file in self.meta_files)
        return " and ".join([first, *others]) if len(others) < 3 else f"{first} and {len(others):,} like it"

    @property
    def ambiguity(self) -> LabelChoice | None:
        """Why none of its columns gives classes."""
        return None if self.labelling else next((each.label for each in self.guesses if each.label.ambiguity), None)

    @property
    def has_targets(self) -> bool:
        return any(each.label.targets for each in self.guesses)

    @property
    def may_have_classes(self) -> bool:
        return self.is_sure or bool(self.ambiguity and self.ambiguity.may_be_classes)

    @property
    def is_bare(self) -> bool:
        """Whether it holds nothing but names and splits."""
        return not any(each.has_spare_columns or each.has_classes for each in self.guesses)

    @property
    def is_output(self) -> bool:
        """Whether it is named like a program's output, such as predictions."""
        return any(_OUTPUT.search(stem(posixpath.basename(meta_file.name))) for meta_file in self.meta_files)

    @property
    def is_submission(self) -> bool:
        return any(each.is_submission for each in self.guesses)

    @property
    def is_sure(self) -> bool:
        """Whether its label column is named as one, or is the only column beside the image names."""
        return any(each.label.is_sure or (each.has_classes and not each.grid.header) for each in self.guesses)


def find_table_sets(meta_files: Sequence[MetaFile], tester: TableTester) -> list[TableSet]:
    """Group files into related tables, and return the groups that name the images."""
    filled = {
        (root, above)
        for root in tester.rows.roots
        if root.is_listed
        for way in _folders(root)
        for above in parents(f"{way}/-")
    }
    groups = defaultdict[object, list[MetaFile]](list)
    for meta_file in meta_files:
        folder, name = posixpath.split(meta_file.name)
        is_among = (meta_file.root, folder) in filled
        words = [
            word
            for word in split_and_rest(stem(name))[1]
            if not is_among or word not in words_of(posixpath.basename(folder))
        ]
        where = () if is_among else [split_and_rest(step)[1] for step in f"{meta_file.root.place}/{folder}".split("/")]
        groups[repr((meta_file.is_inside, where, words, name.rpartition(".")[2].lower()))].append(meta_file)
    table_sets = (
        read_table_set(TableSet(sorted(group, key=lambda meta_file: meta_file.split)), tester)
        for group in groups.values()
    )
    return [table_set for table_set in table_sets if table_set.meta_files]


def _folders(root: Root) -> set[str]:
    return {"/".join(root.tree.folders[number]) for number in np.unique(root.tree.folder_of).tolist()}


def read_table_set(table_set: TableSet, tester: TableTester) -> TableSet:
    if len(table_set.meta_files) > _MOST_IN_CLASS_FOLDERS and tester.classes:
        return TableSet([])
    splits = [meta_file.split for meta_file in table_set.meta_files]
    wholes = [
        meta_file for meta_file in table_set.meta_files if "trainval" in words_of(posixpath.basename(meta_file.name))
    ]
    if VAL in splits and splits.count(0) > len(wholes):  # `trainval.txt` only repeats the two others.
        table_set.meta_files = [meta_file for meta_file in table_set.meta_files if meta_file not in wholes]
    meta_files, table_set.has_row, counts = [], np.zeros(len(tester.rows), bool), np.zeros(2)
    for meta_file in table_set.meta_files:
        try:
            guess = _guess(meta_file, tester)
            if guess.roles.image is not None:
                table = next(iter(tester.run({"tables": tester.writer([guess]).tables})[0].tables.values()))
                table_set.has_row[table.images[table.images < len(tester.rows)]] = True
                counts += table.has_image.sum(), len(table.has_image)
                table_set.guesses.append(guess)
                meta_files.append(meta_file)
        except SourceError as error:
            if meta_file.names_images(tester.matcher) or "install the" in str(error):
                meta_files.append(meta_file)
                table_set.fault = table_set.fault or str(error)
    table_set.meta_files = meta_files
    if table_set.fault or not meta_files:
        return table_set
    if not _are_about(table_set, counts[0] / counts[1], tester):
        return TableSet([])
    try:
        state(table_set, tester)
    except SourceError as error:
        table_set.fault, table_set.choices = str(error), error.choices if isinstance(error, AmbiguityError) else {}
    return table_set


def state(table_set: TableSet, tester: TableTester) -> None:
    """Fill in the class and split that a group of tables gives each image."""
    writer = tester.writer(table_set.guesses)
    splits = [value for guess in table_set.guesses if (value := writer.split(guess, by_name=True))]
    providers = [guess for guess in table_set.guesses if guess.has_classes]
    targets = {"label": {**tester.class_target(writer, providers), "missing": "keep"}} if providers else {}
    rows, spec = tester.run({"tables": writer.tables, "split": splits, "targets": targets})
    assert spec.split
    table_set.splits = np.maximum(rows.splits(spec.split), -1)[: len(tester.rows)]
    for target in spec.targets:
        read = TargetReader(
            rows, rows.listing, np.ones(len(rows), bool), target, None, "", quietly(tester.request), UsageLog()
        ).read()
        table_set.labelling = Labelling(read.classes, read.class_order, read.labels[: len(tester.rows)])


def _guess(meta_file: MetaFile, tester: TableTester) -> Guess:
    """Guess a table's columns. Flags that name columns apply only to the tables that have those."""
    options = tester.request.recipe.source
    try:
        guess = tester.guess(meta_file.root, meta_file.name)
    except SourceError:
        if not tester.request.names_columns:
            raise
        label = "none" if options.target_columns and not tester.request.labels else None
        guess = tester.guess(
            meta_file.root,
            meta_file.name,
            image_column=None,
            split_column=None,
            group_column=None,
            label_column=label,
            label_columns=None,
        )
    labels = guess.label.labels
    # A contest's table of test images may have a label column, for the entrant to fill in.
    if labels is not None and len(labels) >= 5 and guess.split == TEST and all(each == "0" for each in labels):
        tester.request.report.warnings.append(
            f"{guess.shown}: every label is 0, so they are not used; if they are true, pass --labels"
        )
        guess.label = LabelChoice()
    return guess


def _are_about(table_set: TableSet, share: float, tester: TableTester) -> bool:
    """Return whether tables are about these images, given that `share` of their rows name one.

    Small numbers occur in any table, so they must name most of a split.
    """
    if 2 * table_set.has_row.sum() >= tester.touched(table_set.has_row).sum():
        return True
    cells = (cell for each in table_set.guesses for cell in each.grid.column(each.roles.image or 0)[:100])
    are_small = all(cell.isdigit() and len(cell) < 5 for cell in cells)
    return ((all(each.split >= 0 for each in table_set.guesses) and share == 1) or not are_small) and 2 * share >= 1
