"""Reads a target that is one class for each image."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, natural_key, quoted
from pixmill.sources.description.schema import TargetSpec, Value
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.join import ids_under, merge_classes
from pixmill.sources.labels import LabelColumn, Labelling, LabelRules, class_name, tidy, whole_number
from pixmill.sources.request import Request

_PADDED = re.compile("0[0-9]+")


def read_classes(
    rows: Rows, target: TargetSpec, choices: Sequence[Texts], own: Sequence[str], request: Request
) -> tuple[Labelling, Mask]:
    """Return each image's class, the first non-empty of its `choices`, and a mask of the images that have one.

    `own` are the classes whose order is stated.
    """
    rules, values = request.rules, [each for value in target.values for each in value.alternatives]
    own = own or next(filter(None, map(_in_order_of_map, values)), ())
    is_free, has_any = np.ones(len(rows), bool), np.zeros(len(rows), bool)
    numbers: Ints
    named: list[tuple[Texts, Ints, TextColumn, Ints]] = []
    cells: list[tuple[Texts, Ints, TextColumn, Ints]] = []
    for texts in choices:
        is_used = np.zeros(len(texts.texts) + 1, bool)
        is_used[texts.codes[is_free]] = is_used[texts.spare] = True
        numbers = np.flatnonzero(is_used[:-1])
        distinct, places = texts.texts[numbers].distinct()
        group = named if _are_names(texts, distinct, target, rules) else cells
        group.append((replace(texts, codes=np.where(is_free, texts.codes, -1)), numbers, distinct, places))
        has_any |= texts.codes >= 0
        is_free &= ~texts.is_filled
    from_cells = _from_cells(cells, replace(rules, classes=own or rules.classes), rows, request)
    names = {class_name(name) for _, _, distinct, _ in named for name in distinct}
    names |= {class_name(each[value.name]) for each in rows.empty for value in values if named and value.name in each}
    order = [(own, "own"), (from_cells.classes, from_cells.order), ([*names - {""}], "name")]
    classes, order_of = merge_classes([each for each in order if each[0]])
    ids, start = np.full(len(rows), -1, np.int32), 0
    for group in (cells, named):
        for texts, numbers, distinct, places in group:
            by_text = np.full(len(texts.texts) + 1, -1, np.int32)
            if group is cells:
                by_text[numbers] = ids_under(from_cells.classes, classes)[from_cells.ids[start + places]]
                start += len(distinct)
            else:
                by_text[numbers] = ids_under([*map(class_name, distinct)], classes)[places]
            np.maximum(ids, by_text[texts.codes], out=ids)
    labelling = Labelling(classes, order_of, ids)
    for texts, *_ in (*cells, *named):
        _report_odd_cells(texts, labelling, rows, request)
    return labelling, has_any


def _in_order_of_map(value: Value) -> tuple[str, ...]:
    """Return the classes of a `map` from 0, 1, 2 and so on, which keep those ids."""
    pairs: Mapping[str, str] = value.map or {}
    is_counted = pairs.keys() == {*map(str, range(len(pairs)))}
    return (
        tuple(filter(None, dict.fromkeys(pairs[key] for key in sorted(pairs, key=natural_key)))) if is_counted else ()
    )


def _are_names(texts: Texts, distinct: TextColumn, target: TargetSpec, rules: LabelRules) -> bool:
    """Return whether the texts are class names and not ids. `007` is a name, since an id would lose its zeros."""
    if rules.label_map:
        return texts.sort == "name" and any(whole_number(name) not in rules.label_map for name in distinct if name)
    is_padded = texts.sort == "cell" and not rules.classes and any(map(_PADDED.fullmatch, distinct))
    return target.format == "names" or texts.sort == "name" or is_padded


def _from_cells(
    cells: Sequence[tuple[Texts, Ints, TextColumn, Ints]], rules: LabelRules, rows: Rows, request: Request
) -> Labelling:
    """Return a label for each distinct text of each column. Numbers are ids, and likely typos are refused."""

    def where(number: int) -> str:
        for texts, numbers, distinct, places in cells:
            if number < len(distinct):
                code = int(numbers[np.argmax(places == number)])
                return (
                    texts.place(code) if texts.place else quoted(rows.listing.keys[int(np.argmax(texts.codes == code))])
                )
            number -= len(distinct)
        raise IndexError(number)

    column = LabelColumn(where)
    for text in (text for _, _, distinct, _ in cells for text in distinct):
        column.add(text)
    return column.finish(rules, request.report.warnings)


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
