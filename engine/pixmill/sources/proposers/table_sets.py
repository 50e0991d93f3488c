"""Groups the tables in a source into sets, such as `train1.txt` and `test1.txt`, and chooses those to use unasked."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.sources.description.schema import PartSpec
from pixmill.sources.description.syntax import Description
from pixmill.sources.interpreter.joins import matcher_for
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.targets import TargetReader
from pixmill.sources.interpreter.usage_log import UsageLog
from pixmill.sources.labels import Labelling
from pixmill.sources.paths import parents, stem
from pixmill.sources.proposers.columns import Columns, pairing
from pixmill.sources.proposers.draft import folder_labels, quietly, try_on
from pixmill.sources.proposers.table_files import TableFile
from pixmill.sources.proposers.table_guess import Guess, TableWriter, guess_table
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.split_words import TEST, TRAIN, VAL, split_and_rest, words_of
from pixmill.sources.tables import matlab

_MOST_IN_CLASS_FOLDERS, _MOST_CHOICES = 16, 4
_OUTPUT = re.compile(r"(?i)submi(t|ssion)|pred(s|ict.*)?(?![a-z])|results?|outputs?|rejects")


class Tester:
    """Tries tables on the images, by running the interpreter on a piece of a description."""

    def __init__(self, rows: Rows, files: Sequence[TableFile], request: Request) -> None:
        self.rows, self.files, self.request, self.listing = rows, files, request, rows.listing
        self.matcher, self.folders = matcher_for(rows, request.roots), folder_labels(rows)
        self.parts: Ints = self.listing.source_splits()
        """A number for each image's source and split."""

    def guess(self, root: Root, name: str, is_named: bool = False) -> Guess:
        return guess_table(root, name, self.matcher, self.folders.classes, self.request, is_named)

    def writer(self, guesses: Sequence[Guess]) -> TableWriter:
        return TableWriter(guesses, self.rows.roots[0] if len(self.rows.roots) == 1 else None)

    def run(self, keys: Description) -> tuple[Rows, PartSpec]:
        return try_on(self.rows, keys, self.request)

    def has_row(self, guesses: Sequence[Guess]) -> Mask:
        """Return a mask of the images that any of these tables names."""
        rows = self.run({"tables": self.writer(guesses).tables})[0]
        found = np.zeros(len(rows), bool)
        for table in rows.tables.values():
            found[table.images] = True
        return found[: len(self.rows)]

    def splits(self, writer: TableWriter) -> Ints:
        """Return the split that some tables give each image, or -1."""
        rows, spec = self.run({"tables": writer.tables, "split": writer.splits()})
        assert spec.split
        return np.maximum(rows.splits(spec.split), -1)[: len(self.rows)]

    def target(self, writer: TableWriter) -> Description:
        """Return the writer's target, with the names that a MATLAB kit has for its numbers."""
        target = writer.target()
        kits = [(each.root, each.name) for each in writer.names if each.kind == "class" and each.grid.form == "MATLAB"]
        kits += [(file.root, file.name) for file in self.files if kits and file.name.endswith("meta.mat")]
        for root, name in () if self.request.rules.label_map else kits:
            with suppress(SourceError, KeyError):
                names = matlab.read_columns(root.read(name), name)["class_names"]
                pairs = {str(number): own for number, own in enumerate(names, 1)}
                return {**target, "map": pairs, "classes": [*dict.fromkeys(names)]}
        return target

    def labels(self, writer: TableWriter) -> Labelling:
        rows, spec = self.run(
            {"tables": writer.tables, "targets": {"label": self.target(writer) | {"missing": "keep"}}}
        )
        every, request = np.ones(len(rows), bool), quietly(self.request)
        read = TargetReader(rows, rows.listing, every, spec.targets[0], None, "", request, UsageLog()).read()
        return Labelling(read.classes, read.class_order, read.labels[: len(self.rows)])

    def touched(self, chosen: Mask) -> Mask:
        """Return the images whose source and split has any of the chosen ones."""
        return np.isin(self.parts, np.unique(self.parts[chosen]))


@dataclass(eq=False)
class TableSet:
    """Some tables that belong together, with what they say of each image."""

    files: list[TableFile]
    has_row: Mask
    splits: Ints
    guesses: list[Guess] = field(default_factory=list)
    labels: Labelling | None = None
    fault: SourceError | None = None
    """Why they cannot be read."""

    @property
    def shown(self) -> str:
        first, *others = (file.shown for file in self.files)
        return " and ".join([first, *others]) if len(others) < 3 else f"{first} and {len(others):,} like it"

    @property
    def is_vouched_for(self) -> bool:
        """Whether a header or the cells themselves show that a column holds the targets."""
        return any(each.target and each.target.is_sure for each in self.guesses)

    @property
    def kind(self) -> str:
        """The kind of their targets, if those are vouched for or are the only cell beside each image's name."""
        are_pairs = any(each.kind == "class" and not each.grid.header for each in self.guesses)
        return next(each.kind for each in self.guesses if each.kind) if self.is_vouched_for or are_pairs else ""

    @property
    def divides(self) -> bool:
        """Whether they name several splits."""
        return len(np.unique(self.splits[self.splits >= 0])) > 1

    @property
    def is_submission(self) -> bool:
        return any(each.is_submission for each in self.guesses)

    @property
    def is_bare(self) -> bool:
        """Whether they hold nothing but names and splits."""
        return self.is_submission or not any(each.target or each.free for each in self.guesses)

    @property
    def may_have_classes(self) -> bool:
        return bool(self.labels) or any(Columns(each.grid, each.free).options("class") for each in self.guesses)

    @property
    def is_output(self) -> bool:
        """Whether they are named like a program's output, such as predictions."""
        return any(_OUTPUT.search(stem(posixpath.basename(file.name))) for file in self.files)

    def flags(self, others: Sequence[Guess] = ()) -> Flags:
        """Return the flags that use these tables beside some others."""
        return {"labels": [*dict.fromkeys([*(each.path for each in others), *(file.path for file in self.files)])]}


def find_sets(files: Sequence[TableFile], tester: Tester) -> list[TableSet]:
    """Group files whose paths differ only in a split or a class, and return the groups that name the images."""
    trees = {root: root.tree for root in {file.root for file in files if file.is_inside}}
    filled = {
        (root, above)
        for root, tree in trees.items()
        for number in np.unique(tree.folder_of).tolist()
        for above in parents("/".join([*tree.folders[number], "-"]))
    }
    groups = defaultdict[str, list[TableFile]](list)
    for file in files:
        folder, name = posixpath.split(file.name)
        own = words_of(posixpath.basename(folder)) if (file.root, folder) in filled else None
        words = [word for word in split_and_rest(stem(name))[1] if word not in (own or ())]
        where = own is None and [split_and_rest(step)[1] for step in f"{file.root.place}/{folder}".split("/")]
        groups[repr((file.is_inside, where, words, name.rpartition(".")[2].lower()))].append(file)
    few = (group for group in groups.values() if len(group) <= _MOST_IN_CLASS_FOLDERS or not tester.folders.classes)
    return [*filter(None, (_read_set(sorted(group, key=lambda file: file.split), tester) for group in few))]


def _read_set(files: list[TableFile], tester: Tester) -> TableSet | None:
    """Return what some files say of the images, or None if they are about something else."""
    parts = [file for file in files if "trainval" not in words_of(posixpath.basename(file.name))]
    files = parts if {TRAIN, VAL} <= {file.split for file in parts} else files  # `trainval` only repeats those two.
    found, has_image = TableSet([], np.zeros(len(tester.rows), bool), np.full(len(tester.rows), -1)), list[Mask]()
    for file in files:
        try:
            if "image" in (guess := tester.guess(file.root, file.name)).roles:
                (table,) = tester.run({"tables": tester.writer([guess]).tables})[0].tables.values()
                found.has_row[table.images[table.images < len(tester.rows)]] = True
                found.files.append(file)
                found.guesses.append(guess)
                has_image.append(table.has_image)
        except SourceError as error:
            if file.names_images or "install the" in str(error):
                found.files.append(file)
                found.fault = found.fault or error
    if found.fault:
        return found
    if not found.files or not _are_about(found, np.concatenate(has_image).mean(), tester):
        return None
    for guess in found.guesses:
        guess.is_split = True
        if _is_to_be_filled_in(guess):
            told = f"{guess.shown}: every label is 0, so they are not used; if they are true, pass --labels"
            tester.request.report.warnings.append(told)
            guess.target = None
    try:
        found.splits = tester.splits(tester.writer(found.guesses))
        if givers := [guess for guess in found.guesses if guess.kind == "class"]:
            found.labels = tester.labels(tester.writer(givers))
    except SourceError as error:
        found.fault = error
    return found


def _are_about(found: TableSet, share: float, tester: Tester) -> bool:
    """Return whether tables are about the images, given that `share` of their rows name one.

    Small numbers occur in any table, so they must name most of a split, or all be found.
    """
    cells = (cell for each in found.guesses for cell in each.grid.column(each.roles["image"])[:100])
    is_most = 2 * found.has_row.sum() >= tester.touched(found.has_row).sum()
    is_listing = share == 1 and all(each.split >= 0 for each in found.guesses)
    return is_most or is_listing or (share >= 0.5 and not all(re.fullmatch("[0-9]{1,4}", cell) for cell in cells))


def _is_to_be_filled_in(guess: Guess) -> bool:
    """Return whether a table of a contest's test images has a label column of zeros, for the entrant to fill in."""
    if not guess.target or guess.kind != "class" or guess.split != TEST or len(guess.grid) < 5:
        return False
    return all(cell == "0" for number in guess.target.numbers for cell in guess.grid.column(number))


class Choice:
    """Chooses among sets of tables. Each adds to the folders and earlier sets, repeats them, or contradicts them."""

    def __init__(self, sets: Sequence[TableSet], tester: Tester, takes_targets: bool) -> None:
        self.guesses: list[Guess] = []
        """The tables to use, each with only the roles that it is used for."""
        self.settled: list[TableSet] = []
        """The sets that are used, or that only repeat what is used."""
        self.names: dict[str, str] = {}
        """The class folder that each of the tables' labels stands for."""
        self.order: list[str] = []
        """Those folders in the order of the tables' ids, if the tables have ids for all."""
        self.is_labelled, self._labels = tester.folders.ids >= 0, tester.folders
        self._tester, self._splits = tester, np.full(len(tester.rows), -1)
        self._giving = _giving(sets, tester) if takes_targets else []
        lists = [each for each in sets if each not in self._giving and not (each.fault or each.is_output)]
        lists = [each for each in lists if each.is_bare or all(giver.labels for giver in self._giving)]
        usable = [*sorted(self._giving, key=self._merit), *sorted(lists, key=self._merit)]
        self._named_splits = {guess.split for each in usable for guess in each.guesses}
        if rivals := [each for each in usable if not self._add(each)]:
            self._refuse(rivals)
        # Among labelled images in one folder, a submission tells which are the test set.
        is_known = self.is_labelled | (self._splits >= 0) | (tester.listing.splits >= 0)
        for each in sets if any(guess.target for guess in self.guesses) else ():
            if each.is_submission and not is_known[each.has_row].any():
                self.guesses += each.guesses
                self.settled.append(each)

    def _merit(self, each: TableSet) -> tuple[object, ...]:
        """Return a key that sorts first the sets which show what the labels stand for, and then the surest."""
        teaches = bool(each.labels and self.is_labelled[each.has_row].any())
        return not teaches, not each.is_bare, not each.is_vouched_for, -len(each.files), each.splits.max() < 0

    def _refuse(self, rivals: Sequence[TableSet]) -> None:
        first = min(self.settled, key=lambda each: each.is_bare != rivals[0].is_bare, default=rivals[0])
        lists = [guess for each in self.settled if each.is_bare and each is not first for guess in each.guesses]
        raise AmbiguityError(
            f"{first.shown} and {rivals[0].shown} give the images different labels or splits; choose with --labels",
            {f"for {each.shown}": each.flags(lists) for each in [first, *rivals][:_MOST_CHOICES]},
        )

    def _add(self, each: TableSet) -> bool:
        """Use what a set adds. Return False if it contradicts the earlier ones."""
        if (splits := self._trusted_splits(each)) is None:
            return True
        if ((splits >= 0) & (self._splits >= 0) & (splits != self._splits)).any():
            return False
        if (gives := self._gives_targets(each, splits)) is None:
            return False
        has_label = each.labels.ids >= 0 if each.labels else each.has_row
        adds_labels = gives and (not each.labels or (has_label & ~self.is_labelled).any())
        known = np.where(self._splits < 0, self._tester.listing.splits, self._splits)
        adds_splits = ((splits >= 0) & (splits != known)).any() or any("group" in own.roles for own in each.guesses)
        if adds_labels:
            self.is_labelled = self.is_labelled | has_label
            self._labels = each.labels if each.labels and not self._labels.classes else self._labels
        if adds_splits:
            self._splits = np.maximum(self._splits, splits)
        for guess in each.guesses if adds_labels or adds_splits else ():
            roles = {role: number for role, number in guess.roles.items() if role != "split" or adds_splits}
            target = guess.target if adds_labels else None
            self.guesses.append(replace(guess, target=target, roles=roles, is_split=adds_splits))
        is_repeat = each.is_bare and ((splits >= 0).any() or each.has_row.all())
        if gives or is_repeat or (adds_splits and not each.labels and self.is_labelled.any()):
            self.settled.append(each)
        return True

    def _trusted_splits(self, each: TableSet) -> Ints | None:
        """Return the split that a set gives each image, or None if it seems to describe other images.

        A split that only a file's name gives is trusted if the tables name train and another split, or if it holds out
        at most half of the images.
        """
        listing = self._tester.listing
        own, stated = listing.splits[each.has_row], each.splits[each.has_row]
        if self._tester.request.has_source_splits:
            return np.where(listing.splits < 0, each.splits, -1)
        has_column = any("split" in guess.roles for guess in each.guesses)
        if has_column or (stated == own).all() or (TRAIN in self._named_splits and max(self._named_splits) > TRAIN):
            return each.splits
        if ((own >= 0) & (stated >= 0)).all():
            return None  # The table's own images are absent, and images of another split have the same names.
        return each.splits if stated.min() > TRAIN and 2 * len(stated) <= len(listing) else np.full(len(listing), -1)

    def _gives_targets(self, each: TableSet, splits: Ints) -> bool | None:
        """Return whether a set's targets can be used, or None if they contradict those of an earlier set."""
        tester, known = self._tester, self._labels
        if each not in self._giving:
            return False
        if not each.labels:
            return None if any(guess.target for guess in self.guesses) else True
        renames = _renames(each.labels, known)
        if tester.folders.classes:
            return renames is not None and self._learn(each.labels, renames)
        if not known.classes:
            return bool(2 * each.has_row.sum() >= tester.touched(each.has_row).sum() or (splits >= 0).any())
        adds = ((each.labels.ids >= 0) & (known.ids < 0)).any()
        are_alike = (each.labels.order == "number") == (known.order == "number")
        are_alike &= each.is_vouched_for or {*each.labels.classes} <= {*known.classes}
        if renames is not None and (not adds or (are_alike and all(a == b for a, b in renames.items()))):
            return True
        return None if each.is_vouched_for or not any(giver.is_vouched_for for giver in self._giving) else False

    def _learn(self, labels: Labelling, renames: dict[str, str]) -> bool:
        """Note which class folders some labels stand for, and return whether that is known of them all."""
        folders = self._tester.folders.classes
        used = {labels.classes[number] for number in np.unique(labels.ids[labels.ids >= 0]).tolist()}
        if not used or not used <= {*folders, *self.names, *renames}:
            return False
        self.names = {name: name for name in folders if name in labels.classes} | self.names | renames
        if labels.order != "name" and not self.order and {*labels.classes} <= self.names.keys():
            self.order = [*dict.fromkeys(self.names[name] for name in labels.classes)]
        return True


def _giving(sets: Sequence[TableSet], tester: Tester) -> list[TableSet]:
    """Return the sets whose targets may be used. Unless another kind was asked for, classes come first."""
    request = tester.request
    if request.column_kind not in (None, "class") or {*request.recipe.source.target_columns} - {"none"}:
        if fault := next((each.fault for each in sets if each.fault and not each.is_output), None):
            raise fault
        giving = [each for each in sets if any(guess.target for guess in each.guesses)]
        return [each for each in giving if not each.is_output] or giving
    sets = [each for each in sets if not (each.is_output or each.is_bare or each.fault)]
    if tester.folders.classes or any(each.labels and each.is_vouched_for for each in sets):
        return [each for each in sets if each.labels]
    # Labels without a header, and other kinds of target, count only if no other table may have classes.
    most = max((each.has_row.sum() for each in sets), default=0)
    sets = [each for each in sets if 2 * each.has_row.sum() >= most]
    likely = [each for each in sets if each.may_have_classes]
    giving = [each for each in likely or sets if each.kind]
    return giving if len(giving) >= len(likely) and len({each.kind for each in sets} - {""}) == 1 else []


def _renames(labels: Labelling, known: Labelling) -> dict[str, str] | None:
    """Return the known class that each label stands for on the images that have both, or None if they disagree."""
    both = (labels.ids >= 0) & (known.ids >= 0)
    if (pairs := pairing(labels.ids[both], known.ids[both])) is None:
        return None
    names = {labels.classes[ours]: known.classes[theirs] for ours, theirs in pairs.items()}
    are_swapped = names.keys() <= {*known.classes} and any(ours != theirs for ours, theirs in names.items())
    return None if are_swapped and (labels.order != "number" or known.order == "number") else names
