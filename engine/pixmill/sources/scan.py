"""From the sources that the user names to one listing with one label map."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.columns import TextColumn, encode
from pixmill.display import counted, examples, natural_key, printable
from pixmill.errors import SourceError, UsageError
from pixmill.hashing import hash_texts
from pixmill.recipe import SPLIT_NAMES, Recipe
from pixmill.sources.folder import scan_folder
from pixmill.sources.layout import find_layout, label_by_folder
from pixmill.sources.listing import Findings, Listing


def check_sources(paths: Sequence[Path]) -> None:
    """Refuse what can be refused before any work is done."""
    if not paths:
        raise UsageError("no source was given; name a folder of images")
    for path in paths:
        if not path.exists():
            raise SourceError(f"{printable(path)}: no such folder; check the path")
        if not path.is_dir():
            raise SourceError(f"{printable(path)}: is not a folder; pass the folder that holds the class folders")
    resolved = Counter(path.resolve() for path in paths)
    for real, count in resolved.items():
        if count > 1 or any(parent in resolved for parent in real.parents):
            raise UsageError(f"{printable(real)} would be read twice; give sources that do not hold each other")


def scan(paths: Sequence[Path], recipe: Recipe, outputs: Collection[Path] = ()) -> tuple[Listing, Findings]:
    findings = Findings()
    trees = [(scan_folder(path, findings, outputs), str(path)) for path in paths]
    # A lone folder in one source is a class, and no wrapper, when another source has that class.
    known = set(recipe.classes or ())
    if len(trees) > 1:
        known = known.union(*(find_layout(tree, shown, recipe.layout, known).classes(tree) for tree, shown in trees))
    parts = [
        label_by_folder(tree, find_layout(tree, shown, recipe.layout, known), shown, findings) for tree, shown in trees
    ]
    names = _source_names(paths)
    if len(parts) > 1 and all(name.lower() in SPLIT_NAMES for name in names):
        for part, name in zip(parts, names, strict=True):
            part.entries["split"][part.entries["split"] < 0] = SPLIT_NAMES[name.lower()]
        findings.notes.append("each source is the split that it is named after")
    listing = _join(parts, names)
    if recipe.classes is not None:
        listing = _keep_classes(listing, recipe.classes, findings)
    if not len(listing):
        ignored = ", ".join(f"{count:,} {printable(kind)}" for kind, count in findings.ignored.most_common(5))
        raise SourceError(
            f"{', '.join(map(printable, paths))}: found no images{f' (ignored: {ignored})' if ignored else ''}; "
            + ("check the names in --classes" if recipe.classes else "pass the folder that holds the class folders")
        )
    return listing, findings


def _source_names(paths: Sequence[Path]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for path in paths:
        name = base = path.resolve().name or "root"
        count = 1
        while name in names:
            count += 1
            name = f"{base}-{count}"
        names[name] = None
    return tuple(names)


def _join(parts: Sequence[Listing], sources: tuple[str, ...]) -> Listing:
    if len(parts) == 1:
        return replace(parts[0], sources=sources)
    classes = tuple(sorted({name for part in parts for name in part.classes}, key=natural_key))
    containers = 0
    for number, part in enumerate(parts):
        _relabel(part, classes)
        part.entries["source"] = number
        part.entries["container"] += containers
        containers += len(part.containers)
    entries = np.concatenate([part.entries for part in parts])
    keys = TextColumn.concatenate([part.keys for part in parts])
    names = keys if all(part.names is part.keys for part in parts) else TextColumn.concatenate([p.names for p in parts])
    prefixes = [encode(name) + b"/" for name in sources]
    # A key that gains its source's name can meet yet another key, so this repeats.
    for _ in range(8):
        _, inverse, counts = np.unique(hash_texts(keys), return_inverse=True, return_counts=True)
        shared = counts[inverse] > 1
        if not shared.any():
            break
        keys = TextColumn.of_bytes(
            prefixes[source] + key if clash else key
            for key, source, clash in zip(keys.iter_raw(), entries["source"], shared, strict=True)
        )
    return Listing(keys, names, entries, tuple(box for part in parts for box in part.containers), classes, sources)


def _relabel(listing: Listing, classes: Sequence[str]) -> None:
    """Renumber the entries' labels as indexes into `classes`, with -2 for a class that is not among them."""
    ids = {name: number for number, name in enumerate(classes)}
    table = np.array([*(ids.get(name, -2) for name in listing.classes), -1], np.int32)
    listing.entries["label"] = table[listing.entries["label"]]


def _keep_classes(listing: Listing, classes: tuple[str, ...], findings: Findings) -> Listing:
    _relabel(listing, classes)
    outside = listing.entries["label"] == -2
    if count := int(outside.sum()):
        names = sorted(set(listing.classes) - set(classes), key=natural_key)
        findings.ignored["outside --classes"] += count
        findings.warnings.append(
            f"left out {counted(count, 'image')} whose class is not in --classes: {examples(names, len(names))}"
        )
        listing = listing.take(~outside)
    return replace(listing, classes=classes)
