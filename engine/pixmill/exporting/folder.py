"""Exports image files in `split/class/` folders.

Tags, values, captions and kept columns go into a table beside them.
"""

import posixpath
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextBuilder, TextColumn, encode
from pixmill.base.display import counted, examples, printable
from pixmill.base.formats import EXTENSIONS, extension
from pixmill.base.hashing import hash_texts
from pixmill.exporting.export import Export, SplitRows
from pixmill.exporting.metadata import write_metadata
from pixmill.store.manifest import json_bytes

_MAX_NAME_BYTES = 200
_UNSAFE = re.compile(r'[/\\:*?"<>|~]|^[. ]|[. ]\Z|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z))|^\Z', re.IGNORECASE)


def write(export: Export) -> None:
    kind = export.manifest.kind
    classes = export.manifest.classes if kind.label_serves else ()
    folders = list(distinct(TextColumn.of(map(safe_name, classes))))
    for part in export.parts:
        if not kind.label_serves:
            part = replace(part, labels=np.full(len(part), -1))
        paths, homes = TextBuilder(), [export.files.root / part.name / folder for folder in (*folders, "")]
        for label in np.unique(part.labels):  # ImageFolder raises on an empty folder.
            homes[label].mkdir(parents=True, exist_ok=True)
        stems = distinct(TextColumn.of(_stems(part, classes)), part.labels)
        for stem, label, (suffix, data) in zip(stems, part.labels.tolist(), export.image_files(part), strict=True):
            save_new(homes[label] / f"{stem}.{suffix}", data)
            paths.add(encode(posixpath.join(folders[label] if label >= 0 else "", f"{stem}.{suffix}")))
        if not kind.label_serves or export.manifest.columns or export.manifest.fields:
            write_metadata(export, part, paths.finish())
    if not kind.label_serves:
        export.write_label_map()
        return
    export.files.write("label_map.json", json_bytes({folder: number for number, folder in enumerate(folders)}))
    for warning in _id_warnings(export.parts, folders):
        export.warn(warning)


def _id_warnings(parts: list[SplitRows], folders: list[str]) -> Iterator[str]:
    """Yield warnings where ImageFolder would give other ids than the dataset's.

    It numbers the folders that it finds in one split, sorted by name.
    """
    held = {part.name: {folders[label] for label in np.unique(part.labels) if label >= 0} for part in parts}
    ids = {split: {name: number for number, name in enumerate(sorted(names))} for split, names in held.items()}
    everywhere = sorted(set().union(*held.values()))
    advice = "to get the dataset's ids, look up each of its `classes` in label_map.json"
    shifted = [split for split, own in ids.items() if list(own) != everywhere[: len(own)]]
    for split in shifted:
        lacking = [name for name in everywhere if name not in held[split]]
        yield (
            f"{split} has no image of {examples(lacking, len(lacking))}, so ImageFolder gives its classes other ids "
            f"than in the other splits; {advice}"
        )
    if not shifted and everywhere != folders[: len(everywhere)]:
        yield (
            f"ImageFolder numbers the folders by their sorted names, which gives other ids than the dataset's; {advice}"
        )
    for part in parts:
        if bare := int(np.count_nonzero(part.labels < 0)):
            yield f"{part.name} has {counted(bare, 'image')} with no label, which ImageFolder passes over"


def safe_name(text: str) -> str:
    """Return a visible file name that is valid on Linux, macOS and Windows. It never contains a `~`."""
    short = encode(printable(text))[:_MAX_NAME_BYTES].decode("utf-8", "ignore")
    return _UNSAFE.sub("_", short)


def _stems(part: SplitRows, classes: tuple[str, ...]) -> Iterator[str]:
    """Yield a file stem for each key, without its split and class folders or its image extension."""
    for key, label in zip(part.keys, part.labels, strict=True):
        name = key.removeprefix(f"{part.name}/")
        if label >= 0:
            name = name.removeprefix(f"{classes[label]}/")
        yield safe_name(name.rpartition(".")[0] if extension(encode(name)) in EXTENSIONS else name)


def distinct(names: TextColumn, folders: Ints | None = None) -> Iterator[str]:
    """Return the names, with `~` and a position added to those that some file system would treat as equal."""
    hashes = hash_texts(TextColumn.of(unicodedata.normalize("NFC", name).casefold() for name in names))
    if folders is not None:
        hashes += folders.astype(np.uint64)
    _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    shared = counts[inverse] > 1
    return (f"{name}~{number}" if shared[number] else name for number, name in enumerate(names))


def save_new(path: Path, data: bytes) -> None:
    with path.open("xb") as file:
        file.write(data)
