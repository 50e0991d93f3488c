"""What a source is called, and the split that all of it is in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.display import examples
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS
from pixmill.sources.doubts import SOURCES
from pixmill.sources.fs import access
from pixmill.sources.listing import Listing
from pixmill.sources.naming import archive_stem, split_in_name
from pixmill.sources.readers.source import Request
from pixmill.sources.report import Doubt, Stake
from pixmill.sources.split_words import split_folders, sure_short_splits


def name_of(path: Path) -> str:
    return (
        Path(access.resolve(path)).name or "root"
        if access.is_folder(path)
        else archive_stem(path.name).removesuffix(".parquet")
    )


def with_splits(
    parts: Sequence[Listing], paths: Sequence[Path], given: Sequence[int], request: Request
) -> Iterator[Listing]:
    """`given` is the user's split for each source, or -1."""
    report = request.report
    named = [
        SPLIT_NAMES.get(name_of(path).lower(), -1) if access.is_folder(path) else split_in_name(path.name)
        for path in paths
    ]
    if request.recipe.reading > 1 and len(paths) > 1 and min(named) < 0:
        splits = split_folders({*map(name_of, paths)}, are_deep=any(part.classes for part in parts))
        if not splits and request.recipe.reading > 2 and max(given) < 0:
            splits = _short_splits(parts, paths, request)
        named = [splits.get(name_of(path), split) for path, split in zip(paths, named, strict=True)]
    by_name = len(parts) > 1 and all(max(pair) >= 0 for pair in zip(named, given, strict=True))
    for part, split, own in zip(parts, given, named, strict=True):
        if split >= 0:
            part = replace(part, splits=np.array(split))
        elif by_name and (part.splits < 0).any():
            part = replace(part, splits=np.where(part.splits < 0, own, part.splits))
            report.notes.append("each source is the split that it is named after")
        yield part


def _short_splits(parts: Sequence[Listing], paths: Sequence[Path], request: Request) -> dict[str, int]:
    names = [*map(name_of, paths)]
    are_plain = all(part.targets.kind.is_the_label for part in parts)
    splits, likely = sure_short_splits(names, are_plain), sure_short_splits(names, may_be_classes=False)
    is_open = not request.recipe.source.source_splits and all((part.splits < 0).all() for part in parts)
    if likely and not splits and is_open:
        flags = {SOURCES: paths, "source_splits": [SPLITS[likely[name]] for name in names]}
        message = f"the sources {examples(names, len(names))} may be splits"
        request.report.doubts.append(Doubt(Stake.SPLITS, message, {"to make them splits": flags}))
    return splits
