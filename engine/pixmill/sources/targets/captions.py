"""Parses captions from cells. A cell holds one or a list of them, and an image may have several rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.sources.listing import Listing
from pixmill.sources.request import Request
from pixmill.sources.targets.cells import Cells, list_items
from pixmill.targets.captions import Captions

_FIELDS = ("raw", "caption", "text")


def with_captions(listing: Listing, parts: Sequence[Cells], request: Request) -> Listing:
    found = [_unpacked(part.grid.column(number), part.owners) for part in parts for number in part.numbers]
    owners = np.concatenate([np.zeros(0, np.int64), *(owners for owners, _ in found)])
    texts = TextColumn.concatenate([texts for _, texts in found] or [TextColumn.of(())])
    return replace(listing, classes=(), targets=Captions.of_rows(owners, texts, len(listing)))


def _unpacked(column: TextColumn, owners: Ints) -> tuple[Ints, TextColumn]:
    filled = np.flatnonzero(np.diff(column.offsets))
    if not (column.blob[column.offsets[filled]] == ord("[")).any():
        return owners, column
    lists = [*map(split_captions, column)]
    raws = (text.encode("utf-8", "replace") for texts in lists for text in texts)
    return np.repeat(owners, [*map(len, lists)]), TextColumn.of_bytes(raws)


def split_captions(cell: str) -> list[str]:
    """Return the captions in a cell. A cell that does not parse as a list of strings is a single caption."""
    items = list_items(cell) if cell.startswith("[") else None
    texts: list[Any] = [
        next((item[field] for field in _FIELDS if field in item), 0) if isinstance(item, dict) else item
        for item in items or ()
        if item is not None
    ]
    return [text.strip() for text in texts] if items is not None and all(isinstance(t, str) for t in texts) else [cell]
