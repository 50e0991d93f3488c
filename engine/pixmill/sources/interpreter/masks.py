"""Reads masks from mask files, or from run-length encodings in table cells."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.faults import Fault
from pixmill.imaging.masks.alignment import BLANK
from pixmill.sources.description.schema import TargetSpec
from pixmill.sources.interpreter.files import Found
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.listing import Listing
from pixmill.sources.masks import drawings, joining
from pixmill.sources.masks.class_lists import ClassList
from pixmill.sources.masks.stated import Held, StatedMasks, without_content
from pixmill.sources.request import Request


def read_files(
    images: Listing, found: Found, is_blank: Mask, target: TargetSpec, listed: ClassList | None, request: Request
) -> Listing:
    """Attach mask files to images. An image with no file is all background where `is_blank`, and else rejected."""
    used, numbers = np.unique(found.numbers, return_inverse=True)
    files, names = within_reach(found.files.take(used)), [*target.files]
    order = replace(found, numbers=numbers).first(len(images))
    several = defaultdict[int, list[int]](list)
    is_joined = (np.bincount(found.images, minlength=len(images)) > 1) | (names != [""])
    for pair in np.flatnonzero(is_joined[found.images]).tolist():
        several[int(found.images[pair])].append(pair)
    ids = found.classes + 1 if names != [""] else None
    unions = [
        joining.join(files.take(numbers[own]), request.recipe.max_pixels, None if ids is None else ids[own])
        for own in several.values()
    ]
    held = Listing.of(Held(), TextColumn.of_bytes([*unions, BLANK]))
    held = replace(held, keys=TextColumn.concatenate([files.keys[order[[*several]]], TextColumn.of([""])]))
    order[(order < 0) & is_blank] = len(files) + len(unions)
    order[[*several]] = len(files) + np.arange(len(unions))
    if ids is not None:
        listed = ClassList(target.where, ("background", *names), tuple(range(len(names) + 1)))
    elif several:
        request.report.notes.append(f"joined the several masks of {counted(len(several), 'image')}")
    every = [files, *[held] * bool((order >= len(files)).any()), without_content(Fault.NO_MASK)]
    stated = StatedMasks.of_files(Listing.concatenate(every).take(order), listed)
    return replace(
        images, targets=replace(stated, form=target.mask_values, ignored=target.ignore, resizes=target.resize)
    )


def within_reach(files: Listing) -> Listing:
    """Load masks from a compressed tar into memory, since they are small and in another order than their images."""
    if not files.is_streamed().any():
        return files
    order = files.in_reading_order(np.arange(len(files)))
    contents = TextColumn.of_bytes(each if isinstance(each, bytes) else b"" for each in files.take(order).read())
    return replace(Listing.of(Held(), contents[np.argsort(order)]), keys=files.keys)


def read_runs(
    rows: Rows, images: Listing, places: Ints, is_blank: Mask, target: TargetSpec, request: Request
) -> Listing:
    """Read run lengths from each table row. `places` has the index in `images` of each of `rows`, or -1."""
    owners, (cells, *classes) = rows.by_table_row([target.values[0], *filter(None, [target.label])])
    labels = classes[0].column() if classes else ["foreground"] * len(owners)
    wheres = (cells.place(code) if cells.place else target.where for code in cells.codes.tolist())
    runs = zip(places[owners].tolist(), labels, cells.column(), wheres, strict=True)
    kind = "row runs" if target.format == "rle-rows" else "runs"
    return drawings.from_runs(images, (run for run in runs if run[0] >= 0), kind, is_blank, request)
