"""Turns the labels in tables of corrections into class ids."""

from collections.abc import Mapping, Sequence

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import counted, examples, natural_key, quoted
from pixmill.base.errors import SourceError
from pixmill.editing.classes import ClassChange
from pixmill.editing.table import Corrections
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.sources.labels import LabelRules, read_labels
from pixmill.store.report import spelt


def corrected_names(
    tables: Sequence[Corrections], existing: ExistingRows, label_map: Mapping[int, str] | None, warnings: list[str]
) -> dict[int, str]:
    """Return the class name that the tables give each corrected row. An empty cell leaves the label as it is."""
    known = {spelt(name): name for name in (*existing.edits.classes, *existing.manifest.classes)}
    names: dict[int, str] = {}
    for table in tables:
        found = read_labels(table.labels, table.place, LabelRules(label_map, [*known]), warnings)
        usable = (table.rows >= 0) & (found.ids >= 0) & existing.is_real[table.rows]
        if len(idle := np.flatnonzero((table.rows >= 0) & ~usable)):
            warnings.append(
                f"{table.place(int(idle[0]))}: passed over {counted(len(idle), 'line')} with no label, "
                "or for a placeholder"
            )
        for line in np.flatnonzero(usable).tolist():
            row, name = int(table.rows[line]), found.classes[found.ids[line]]
            name = known.get(name, name)
            if names.setdefault(row, name) != name:
                raise SourceError(
                    f"{table.place(line)}: gives {quoted(existing.keys[row])} the label {quoted(name)}, and an "
                    f"earlier line {quoted(names[row])}; an image has one label, so remove one of them"
                )
    return names


def label_ids(
    names: Mapping[int, str], change: ClassChange, existing: ExistingRows, allow_new: bool
) -> tuple[Ints, tuple[str, ...]]:
    """Return the ids of `names`, with -1 for a dropped class, and all classes after the edit.

    A name is looked for among the classes before the edit, then among those after it, then among former names.
    """
    meanings: dict[str, str | None] = {
        **existing.edits.then(change.renamed).classes,
        **{name: name for name in change.after},
        **dict(zip(change.before, change.names, strict=True)),
    }
    earlier = {name for name, now in existing.edits.classes.items() if now is None} - {*change.before, *change.after}
    fresh = sorted({name for name in names.values() if name not in meanings or name in earlier}, key=natural_key)
    if fresh and not allow_new:
        raise SourceError(
            f"the dataset has no class {examples(fresh, len(fresh), 10)}; fix the name, or pass --new-classes to add it"
        )
    classes = (*change.after, *fresh)
    ids: dict[str | None, int] = {None: -1, **{name: number for number, name in enumerate(classes)}}
    meanings |= {name: name for name in fresh}
    return np.array([ids[meanings[name]] for name in names.values()], np.int32), classes
