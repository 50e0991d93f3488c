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
from pixmill.sources.interpreter.ledger import Ledger
from pixmill.sources.interpreter.parts import joined_rows
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.targets import TargetReader
from pixmill.sources.labels import Labelling, class_name
from pixmill.sources.paths import parents, stem
from pixmill.sources.proposers.draft import quietly
from pixmill.sources.proposers.label_column import LabelChoice
from pixmill.sources.proposers.papers import Paper
from pixmill.sources.proposers.table_guess import Guess, Wording, guess_table
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TEST, VAL, split_and_rest, words_of
from pixmill.sources.tables import matlab

_MOST_IN_CLASS_FOLDERS = 16
_OUTPUT = re.compile(r"(?i)submi(t|ssion)|pred(s|ict.*)?(?![a-z])|results?|outputs?|rejects")


class Bench:
    """Tries tables on the images, by running the interpreter on a piece of a description."""

    def __init__(self, rows: Rows, papers: Sequence[Paper], request: Request) -> None:
        self.rows, self.papers, self.request, self.listing = rows, papers, request, rows.listing
        self.matcher = matcher_for(rows, request.roots)
        self.parts: Ints = self.listing.source_ids.astype(np.int64) * 4 + self.listing.splits + 1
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

    def wording(self, guesses: Sequence[Guess]) -> Wording:
        return Wording(guesses, self.rows.roots[0] if len(self.rows.roots) == 1 else None)

    def run(self, keys: Description) -> tuple[Rows, PartSpec]:
        spec = parse_part({"images": "**", **keys}, ["class"])
        return joined_rows(self.rows, spec, quietly(self.request)), spec

    def has_row(self, rows: Rows, wording: Wording, guesses: Sequence[Guess]) -> Mask:
        found = np.zeros(len(rows), bool)
        for name in {wording.names[guess] for guess in guesses}:
            found[rows.tables[name].images] = True
        return found[: len(self.rows)]

    def touched(self, chosen: Mask) -> Mask:
        """Return the images whose source and split has any of the chosen ones."""
        return np.isin(self.parts, np.unique(self.parts[chosen]))

    def class_target(self, wording: Wording, guesses: Sequence[Guess]) -> Description:
        """Return `Wording.target`, with the names that a MATLAB kit has for its numbers."""
        target = wording.target(guesses)
        if guesses[0].grid.form == "MATLAB" and not self.request.rules.label_map:
            kits = [
                (guesses[0].root, guesses[0].name),
                *((p.root, p.name) for p in self.papers if p.name.endswith("meta.mat")),
            ]
            for root, name in kits:
                with suppress(SourceError, KeyError):
                    names = matlab.read_columns(root.read(name), name)["class_names"]
                    pairs = {str(number): own for number, own in enumerate(names, 1)}
                    return {**target, "map": pairs, "classes": [*dict.fromkeys(names)]}
        return target


@dataclass(eq=False)
class Family:
    """A group of related tables, with the labels and splits that they give the images."""

    papers: list[Paper]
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
        first, *others = (paper.shown for paper in self.papers)
        return " and ".join([first, *others]) if len(others) < 3 else f"{first} and {len(others):,} like it"

    @property
    def doubt(self) -> LabelChoice | None:
        """Why none of its columns gives classes."""
        return None if self.labelling else next((each.label for each in self.guesses if each.label.doubt), None)

    @property
    def has_targets(self) -> bool:
        return any(each.label.targets for each in self.guesses)

    @property
    def may_have_classes(self) -> bool:
        return self.is_sure or bool(self.doubt and self.doubt.may_be_classes)

    @property
    def is_bare(self) -> bool:
        """Whether it holds nothing but names and splits."""
        return not any(each.has_spare_columns or each.has_classes for each in self.guesses)

    @property
    def is_output(self) -> bool:
        """Whether it is named like a program's output, such as predictions."""
        return any(_OUTPUT.search(stem(posixpath.basename(paper.name))) for paper in self.papers)

    @property
    def is_submission(self) -> bool:
        return any(each.is_submission for each in self.guesses)

    @property
    def is_sure(self) -> bool:
        """Whether its label column is named as one, or is the only column beside the image names."""
        return any(each.label.is_sure or (each.has_classes and not each.grid.header) for each in self.guesses)


def find_families(papers: Sequence[Paper], bench: Bench) -> list[Family]:
    """Group files into related tables, and return the groups that name the images."""
    filled = {
        (root, above)
        for root in bench.rows.roots
        if root.is_listed
        for way in _folders(root)
        for above in parents(f"{way}/-")
    }
    groups = defaultdict[object, list[Paper]](list)
    for paper in papers:
        folder, name = posixpath.split(paper.name)
        is_among = (paper.root, folder) in filled
        words = [
            word
            for word in split_and_rest(stem(name))[1]
            if not is_among or word not in words_of(posixpath.basename(folder))
        ]
        where = () if is_among else [split_and_rest(step)[1] for step in f"{paper.root.place}/{folder}".split("/")]
        groups[repr((paper.is_inside, where, words, name.rpartition(".")[2].lower()))].append(paper)
    families = (read_family(Family(sorted(group, key=lambda paper: paper.split)), bench) for group in groups.values())
    return [family for family in families if family.papers]


def _folders(root: Root) -> set[str]:
    return {"/".join(root.tree.folders[number]) for number in np.unique(root.tree.folder_of).tolist()}


def read_family(family: Family, bench: Bench) -> Family:
    if len(family.papers) > _MOST_IN_CLASS_FOLDERS and bench.classes:
        return Family([])
    splits = [paper.split for paper in family.papers]
    wholes = [paper for paper in family.papers if "trainval" in words_of(posixpath.basename(paper.name))]
    if VAL in splits and splits.count(0) > len(wholes):  # `trainval.txt` only repeats the two others.
        family.papers = [paper for paper in family.papers if paper not in wholes]
    papers, family.has_row, counts = [], np.zeros(len(bench.rows), bool), np.zeros(2)
    for paper in family.papers:
        try:
            guess = _guess(paper, bench)
            if guess.roles.image is not None:
                table = next(iter(bench.run({"tables": bench.wording([guess]).tables})[0].tables.values()))
                family.has_row[table.images[table.images < len(bench.rows)]] = True
                counts += table.has_image.sum(), len(table.has_image)
                family.guesses.append(guess)
                papers.append(paper)
        except SourceError as error:
            if paper.names_images(bench.matcher) or "install the" in str(error):
                papers.append(paper)
                family.fault = family.fault or str(error)
    family.papers = papers
    if family.fault or not papers:
        return family
    if not _are_about(family, counts[0] / counts[1], bench):
        return Family([])
    try:
        state(family, bench)
    except SourceError as error:
        family.fault, family.choices = str(error), error.choices if isinstance(error, AmbiguityError) else {}
    return family


def state(family: Family, bench: Bench) -> None:
    """Fill in the class and split that a group of tables gives each image."""
    wording = bench.wording(family.guesses)
    splits = [value for guess in family.guesses if (value := wording.split(guess, by_name=True))]
    givers = [guess for guess in family.guesses if guess.has_classes]
    targets = {"label": {**bench.class_target(wording, givers), "missing": "keep"}} if givers else {}
    rows, spec = bench.run({"tables": wording.tables, "split": splits, "targets": targets})
    assert spec.split
    family.splits = np.maximum(rows.splits(spec.split), -1)[: len(bench.rows)]
    for target in spec.targets:
        read = TargetReader(
            rows, rows.listing, np.ones(len(rows), bool), target, None, "", quietly(bench.request), Ledger()
        ).read()
        family.labelling = Labelling(read.classes, read.class_order, read.labels[: len(bench.rows)])


def _guess(paper: Paper, bench: Bench) -> Guess:
    """Guess a table's columns. Flags that name columns apply only to the tables that have those."""
    options = bench.request.recipe.source
    try:
        guess = bench.guess(paper.root, paper.name)
    except SourceError:
        if not (options.image_column or options.split_column or options.group_column or options.target_columns):
            raise
        label = "none" if options.target_columns and not bench.request.labels else None
        guess = bench.guess(
            paper.root,
            paper.name,
            image_column=None,
            split_column=None,
            group_column=None,
            label_column=label,
            label_columns=None,
        )
    labels = guess.label.labels
    # A contest's table of test images may have a label column, for the entrant to fill in.
    if labels is not None and len(labels) >= 5 and guess.split == TEST and all(each == "0" for each in labels):
        bench.request.report.warnings.append(
            f"{guess.shown}: every label is 0, so they are not used; if they are true, pass --labels"
        )
        guess.label = LabelChoice()
    return guess


def _are_about(family: Family, share: float, bench: Bench) -> bool:
    """Return whether tables are about these images, given that `share` of their rows name one.

    Small numbers occur in any table, so they must name most of a split.
    """
    if 2 * family.has_row.sum() >= bench.touched(family.has_row).sum():
        return True
    cells = (cell for each in family.guesses for cell in each.grid.column(each.roles.image or 0)[:100])
    are_small = all(cell.isdigit() and len(cell) < 5 for cell in cells)
    return ((all(each.split >= 0 for each in family.guesses) and share == 1) or not are_small) and 2 * share >= 1
