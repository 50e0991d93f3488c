"""Reads a target that is one class for each image."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, natural_key, quoted
from pixmill.sources.description.schema import TargetSpec, Value
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.join import ids_under, merge_classes
from pixmill.sources.labels import Labelling, LabelRules, class_name, read_labels, tidy, whole_number
from pixmill.sources.request import Request

_PADDED = re.compile("0[0-9]+")


class _Choice(NamedTuple):
    """One of a target's alternatives, for the images to which no earlier one has given a label."""

    texts: Texts
    labels: TextColumn
    """The distinct texts that are in use."""
    places: Ints
    """For each code of `texts`, and for -1, an index into `labels` or else -1."""


def read_classes(
    rows: Rows, target: TargetSpec, alternatives: Sequence[Texts], own: Sequence[str], request: Request
) -> tuple[Labelling, Mask]:
    """Return each image's class, the first non-empty of its `alternatives`, and a mask of the images that have one.

    `own` are the classes whose order is stated.
    """
    rules, values = request.rules, [each for value in target.values for each in value.alternatives]
    own = own or next(filter(None, map(_in_order_of_map, values)), ())
    named, cells = list[_Choice](), list[_Choice]()
    for choice in _choices(alternatives, len(rows)):
        (named if _are_names(choice, target, rules) else cells).append(choice)
    from_cells = _from_cells(cells, replace(rules, classes=own or rules.classes), rows, request)
    names = [class_name(name) for choice in named for name in choice.labels]
    empty = [class_name(each[value.name]) for each in rows.empty for value in values if named and value.name in each]
    lists = [(own, "own"), (from_cells.classes, from_cells.order), ([*filter(None, names + empty)], "name")]
    classes, order = merge_classes([each for each in lists if each[0]])
    # These are the ids of all choices' labels, one choice after another.
    label_ids = np.append(ids_under(from_cells.classes, classes)[from_cells.ids], ids_under(names, classes))
    ids = np.full(len(rows), -1, np.int32)
    for texts, labels, places in (*cells, *named):
        np.maximum(ids, np.where(places < 0, -1, label_ids[places])[texts.codes], out=ids)
        label_ids = label_ids[len(labels) :]
    labelling = Labelling(classes, order, ids)
    for choice in (*cells, *named):
        _report_odd_cells(choice.texts, labelling, rows, request)
    return labelling, np.asarray(np.any([texts.codes >= 0 for texts in alternatives], axis=0))


def _choices(alternatives: Sequence[Texts], count: int) -> Iterator[_Choice]:
    is_free = np.ones(count, bool)
    for texts in alternatives:
        is_used, places = np.zeros(len(texts.texts) + 1, bool), np.full(len(texts.texts) + 1, -1)
        is_used[texts.codes[is_free]] = is_used[texts.spare] = True
        used = np.flatnonzero(is_used[:-1])
        labels, places[used] = texts.texts[used].distinct()
        yield _Choice(replace(texts, codes=np.where(is_free, texts.codes, -1)), labels, places)
        is_free &= ~texts.is_filled


def _in_order_of_map(value: Value) -> tuple[str, ...]:
    """Return the classes of a `map` from 0, 1, 2 and so on, which keep those ids."""
    pairs: Mapping[str, str] = value.map or {}
    is_counted = pairs.keys() == {*map(str, range(len(pairs)))}
    names = (pairs[key] for key in sorted(pairs, key=natural_key))
    return tuple(filter(None, dict.fromkeys(names))) if is_counted else ()


def _are_names(choice: _Choice, target: TargetSpec, rules: LabelRules) -> bool:
    """Return whether the labels are class names and not ids. `007` is a name, since an id would lose its zeros."""
    sort, labels = choice.texts.sort, choice.labels
    if rules.label_map:
        return sort == "name" and any(whole_number(name) not in rules.label_map for name in labels if name)
    is_padded = sort == "cell" and not rules.classes and any(map(_PADDED.fullmatch, labels))
    return target.format == "names" or sort == "name" or is_padded


def _from_cells(cells: Sequence[_Choice], rules: LabelRules, rows: Rows, request: Request) -> Labelling:
    """Return an id for each label of each choice. Numbers are ids, and likely typos are refused."""

    def where(number: int) -> str:
        choice, label = [(each, label) for each in cells for label in range(len(each.labels))][number]
        texts, code = choice.texts, int(np.argmax(choice.places == label))
        return texts.place(code) if texts.place else quoted(rows.listing.keys[int(np.argmax(texts.codes == code))])

    return read_labels((label for choice in cells for label in choice.labels), where, rules, request.report.warnings)


def _report_odd_cells(texts: Texts, labelling: Labelling, rows: Rows, request: Request) -> None:
    table = next((table for table in rows.tables.values() if table.place == texts.place), None)
    allowed = {*(request.rules.classes or labelling.classes)}
    is_allowed = np.array([*(name in allowed for name in labelling.classes), True])[labelling.ids]
    for is_odd, what in ((labelling.ids < 0, "without a label, kept as -1"), (~is_allowed, "outside --classes")):
        if table and len(odd := np.unique(texts.codes[is_odd & (texts.codes >= 0)])):
            sheets = np.searchsorted(table.starts, odd, side="right") - 1
            for number in np.unique(sheets).tolist():
                own, sheet = odd[sheets == number], table.sheets[number]
                if len(own) < len(sheet.grid) or sheet.constants.get("split") != "test":
                    told = f"{counted(len(own), 'row')} {what}: {table.lines(own, texts.texts)}"
                    request.report.warnings.append(f"{sheet.grid.where} has {told}")


def stated_order(rows: Rows, target: TargetSpec) -> tuple[str, ...]:
    """Return the classes that the target's tables declare, as Parquet files and FiftyOne's exports do."""
    tables = dict.fromkeys(name.partition(".")[0] for name in target.names() if "." in name)
    names: dict[str, str] = {}
    for classes in dict.fromkeys(sheet.grid.classes for table in tables for sheet in rows.tables[table].sheets):
        known = {name.casefold() for name in names}  # A later table may spell a class in another letter case.
        names.update((name, name) for name in map(tidy, classes) if name.casefold() not in known)
    return tuple(names)
