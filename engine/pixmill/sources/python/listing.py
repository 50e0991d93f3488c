"""Lists the fetched items of Python datasets: their keys, classes and splits."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Mask, Records
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import find_last, is_repeated
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.join import join, keep_classes
from pixmill.sources.labels import Labelling, LabelRules, read_labels, unique_classes, whole_number
from pixmill.sources.listing import Listing
from pixmill.sources.locations import Container, Locations, Unreadable
from pixmill.sources.python import chunks as places
from pixmill.sources.python.chunks import Chunk, Spool
from pixmill.sources.python.datasets import Part
from pixmill.sources.python.items import UnclearItem, label_text
from pixmill.sources.report import ScanReport
from pixmill.system.paths import rootless


def list_part(
    split: str, part: Part, chunks: Sequence[Chunk], refetched: Container | None, rules: LabelRules, report: ScanReport
) -> Listing:
    """Return the listing of one split's chunks, which are in order. `split` is empty where none is stated."""
    entries = np.concatenate([chunk.entries for chunk in chunks])
    labels = TextColumn.concatenate([chunk.labels for chunk in chunks])
    names = TextColumn.concatenate([chunk.names for chunk in chunks])
    is_file = np.isin(entries["place"], (places.FILE, places.NO_FILE))
    keys = TextColumn.of(f"{split}/{key}" if split else key for key in _keys(part, names, is_file, entries))
    _check_files(names, entries)
    if errors := {number: error for chunk in chunks for number, error in chunk.errors.items()}:
        first = min(errors)
        told = f"{counted(len(errors), 'item')} gave no image, such as {quoted(keys[first])}: {errors[first]}"
        report.warnings.append(printable(told))
    found = _classes(part, labels, rules, report, lambda row: f"item {quoted(keys[row])}")
    inner = (
        os.fspath(rootless(name)) if file else label for name, label, file in zip(names, labels, is_file, strict=True)
    )
    where = _locations(chunks, entries, TextColumn.of(inner), refetched)
    listing = Listing(keys, where, entries["size"], entries["stamp"], found.ids, ranks=np.arange(len(keys)))
    splits = np.array(SPLIT_NAMES[split.lower()] if split else -1)
    return replace(listing, splits=splits, classes=found.classes, class_order=found.order)


def join_parts(parts: Mapping[str, Listing], wanted: tuple[str, ...] | None, report: ScanReport) -> Listing:
    """Return one listing of the parts, which are given by their names, with the `wanted` classes if there are any."""
    listing = join([*parts.values()], [*parts])
    chosen = listing if wanted is None else keep_classes(listing, wanted, report)
    if len(listing) and not len(chosen):
        names = examples(listing.classes, len(listing.classes))
        raise SourceError(f"the data has only images whose class is not in --classes: {names}; check the names")
    return chosen


def _locations(chunks: Sequence[Chunk], entries: Records, names: TextColumn, refetched: Container | None) -> Locations:
    containers: list[Container] = [Spool(chunk.spool) for chunk in chunks]
    ids = np.repeat(np.arange(len(chunks)), [len(chunk.entries) for chunk in chunks])
    for place in set(np.unique(entries["place"]).tolist()) - {places.SPOOLED}:
        ids[entries["place"] == place] = len(containers)
        own = {places.FILE: FolderFiles(b""), places.REFETCHED: refetched}.get(place)
        containers.append(own or Unreadable(*places.FAULTS[place]))
    used, ids = np.unique(ids, return_inverse=True)
    return Locations(tuple(containers[number] for number in used), names, ids, entries["offset"])


def _keys(part: Part, names: TextColumn, is_file: Mask, entries: Records) -> Iterator[str]:
    """Yield each file's path below the folder that holds them all, or else the item's name, or else its index."""
    if part.keys is not None:
        keys = TextColumn.of(map(str, part.keys))
    else:
        present = names[entries["place"] == places.FILE]
        folders = {posixpath.dirname(name) for name in present}  # These paths have slashes on every system.
        root = min(folders, default="")
        while not all(f"{folder}/".startswith(posixpath.join(root, "")) for folder in folders):
            root = parent if (parent := posixpath.dirname(root)) != root else ""
        keys = TextColumn.of(
            (name.removeprefix(root).lstrip("/") if file else name) or str(index)
            for index, (name, file) in enumerate(zip(names, is_file, strict=True))
        )
    turns, taken = Counter[str](), {*keys} if (repeats := is_repeated(keys)).any() else set()
    for key, is_repeat in zip(keys, repeats, strict=True):
        unique = key
        if is_repeat:  # The first keeps its key, so that a longer list changes none.
            turns[key] += 1
            while turns[key] > 1 and (unique := f"{key}~{turns[key]}") in taken:
                turns[key] += 1
        yield unique


def _check_files(names: TextColumn, entries: Records) -> None:
    """Raise if a generator wrote several images to the same file, since files are read after all items are listed."""
    is_file = entries["place"] == places.FILE
    paths, stamps = names[is_file], entries["stamp"][is_file] ^ entries["size"][is_file]
    hashes = paths.hashes()
    if (changed := np.flatnonzero(stamps != stamps[find_last(hashes, hashes)])).size:
        raise SourceError(f"{printable(Path(paths[int(changed[0])]))}: was rewritten between items; yield its bytes")


def _classes(
    part: Part, labels: TextColumn, rules: LabelRules, report: ScanReport, where: Callable[[int], str]
) -> Labelling:
    """Return the items' class ids. Integer labels index the dataset's class names, or else those of `classes`."""
    distinct = {*labels} - {"", "-1"}
    are_numbers = all(text.isascii() and text.isdigit() for text in distinct)
    names = unique_classes(part.classes) if _has_own_labels(part, labels) else ()
    if not names and any(whole_number(name) is None for name in rules.classes or ()):
        names = tuple(rules.classes or ()) if are_numbers and not distinct & {*(rules.classes or ())} else ()
    if names and not rules.label_map and (are_numbers or distinct <= {*names}):
        ids = {str(number) if are_numbers else name: number for number, name in enumerate(names)}
        if unknown := distinct - ids.keys():
            row = next(row for row, text in enumerate(labels) if text in unknown)
            raise SourceError(
                f"{where(row)}: the label {labels[row]} is not among the {len(names):,} class names, which count "
                "from 0; name the numbers in `label_map`"
            )
        return Labelling(names, "own", np.fromiter((ids.get(text, -1) for text in labels), np.int32))
    return read_labels(labels, where, rules, report.warnings, are_tags=True)


def _has_own_labels(part: Part, labels: TextColumn) -> bool:
    """Return whether the items have the labels that the dataset's class names are for."""
    if part.targets is None:
        return True
    names = dict(zip(map(str, range(len(part.classes))), part.classes, strict=True))
    try:
        stated = map(label_text, part.targets)
        return all(
            label in ("", was, names.get(was)) or names.get(label) == was
            for label, was in zip(labels, stated, strict=True)
        )
    except UnclearItem:
        return True
