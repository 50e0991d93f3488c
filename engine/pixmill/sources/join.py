"""Joins several listings into one, with one list of classes and unique keys."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn, encode
from pixmill.base.display import counted, examples, natural_key
from pixmill.base.errors import SourceError
from pixmill.base.lookup import is_repeated
from pixmill.sources.frozen import compact
from pixmill.sources.labels import MAX_LABEL, numbered_classes
from pixmill.sources.listing import ClassOrder, Listing
from pixmill.sources.report import ScanReport
from pixmill.targets.fields import with_further


def merge_classes(lists: Sequence[tuple[Sequence[str], ClassOrder]]) -> tuple[tuple[str, ...], ClassOrder]:
    """Merge lists of classes into one, and return it with what fixes its order."""
    names = {name for classes, _ in lists for name in classes}
    if any(classes and order == "number" for classes, order in lists):
        words = sorted(name for name in names if not _is_id(name))
        if words:
            raise SourceError(
                f"integer labels stand beside named classes ({examples(words, len(words))}), and nothing says which "
                "number is which class; give each number its name in --label-map"
            )
        return numbered_classes(max(map(int, names))), "number"
    own = dict.fromkeys(name for classes, order in lists if order == "own" for name in classes)
    return (*own, *sorted(names - own.keys(), key=natural_key)), "own" if own else "name"


def _is_id(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 6 and str(int(name)) == name and int(name) <= MAX_LABEL


def ids_under(names: Sequence[str], classes: Sequence[str]) -> Ints:
    """Return a table from old ids to the ids in `classes`, or -1. It ends in -1, so the label -1 maps to itself."""
    ids = {name: number for number, name in enumerate(classes)}
    return np.array([*(ids.get(name, -1) for name in names), -1], np.int32)


def concatenate(parts: Sequence[Listing], moves_ranks: bool = False) -> Listing:
    """Join listings under one list of classes. With `moves_ranks`, each one's ranks follow those before it."""
    if len(parts) == 1:
        return parts[0]
    classes, order = merge_classes([(part.classes, part.class_order) for part in parts])
    numbered, taken = [], 0
    for part in parts:
        ranks = compact(np.where(part.ranks >= 0, part.ranks + taken, -1))
        taken = max(taken, int(ranks.max(initial=-1)) + 1) * moves_ranks
        numbered.append(replace(part.with_classes(classes), ranks=ranks))
    views = [part.further_fields() for part in parts]
    further = {name: concatenate([own[name] for own in views]) for name in views[0]}
    bare = [replace(part, targets=with_further(part.targets, {})) for part in numbered]
    return replace(Listing.concatenate(bare), class_order=order).with_fields(further)


def with_distinct_keys(listing: Listing) -> Listing:
    """Return the listing with its source's name before each key that several sources hold."""
    keys, prefixes = listing.keys, [encode(name) + b"/" for name in listing.sources]
    # A key that gains its source's name can meet yet another key, so this repeats.
    for _ in range(8 * (len(prefixes) > 1)):
        if not (shared := is_repeated(keys)).any():
            break
        keys = TextColumn.of_bytes(
            prefixes[source] + key if clash else key
            for key, source, clash in zip(keys.iter_raw(), listing.source_ids, shared, strict=True)
        )
    return replace(listing, keys=keys)


def join(parts: Sequence[Listing], names: Sequence[str]) -> Listing:
    """Join listings that each come from a different source."""
    whole = concatenate([replace(part, source_ids=np.array(number)) for number, part in enumerate(parts)], True)
    return with_distinct_keys(replace(whole, sources=tuple(names)))


def keep_classes(listing: Listing, classes: tuple[str, ...], report: ScanReport) -> Listing:
    """Return the listing with the ids of `--classes`, and without the images of other classes."""
    used = [listing.classes[label] for label in np.unique(listing.labels) if label >= 0]
    listing = listing.with_classes(classes)
    outside = listing.labels == -2
    if count := int(outside.sum()):
        names = sorted(set(used) - set(classes), key=natural_key)
        report.ignored["outside --classes"] += count
        report.warnings.append(
            f"left out {counted(count, 'image')} whose class is not in --classes: {examples(names, len(names))}"
        )
        listing = listing.take(~outside)
    return replace(listing, class_order="own")
