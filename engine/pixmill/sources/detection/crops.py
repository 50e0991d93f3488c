"""Implements `--crops`: each box becomes an image of its own, with the box's class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pixmill.base.columns import TextColumn, rank_within
from pixmill.base.cutout import Cutout
from pixmill.base.errors import SourceError
from pixmill.sources.listing import Listing
from pixmill.sources.locations import CROP, Container, Content
from pixmill.sources.report import ScanReport
from pixmill.targets.classes import LabelOnly
from pixmill.targets.stated_boxes import StatedBoxes


@dataclass(frozen=True)
class Cutouts:
    """A container that reads an image once for all its consecutive crops."""

    files: Container

    def read(self, files: Listing) -> Iterator[Content]:
        paths = list(files.names.iter_raw())
        is_first = np.array([not number or path != paths[number - 1] for number, path in enumerate(paths)])
        contents = self.files.read(files.take(is_first))
        for crop, first in zip(files.locations.crops, is_first, strict=True):
            if first:
                content = next(contents)
            if isinstance(content, bytes):
                content = Cutout(content)
                content.corners, content.declared = tuple(crop["corners"].tolist()), tuple(crop["declared"].tolist())
            yield content


def cut(listing: Listing, report: ScanReport) -> Listing:
    """Return a listing with an entry for each box.

    A crop's key is its image's, then `#` and its corners as fractions. The crops of an image form a group.
    """
    stated = listing.targets
    if not isinstance(stated, StatedBoxes) or not len(stated.boxes.values):
        raise SourceError("--crops needs boxes, and the source has none; pass a YOLO, COCO or Pascal VOC dataset")
    if listing.is_streamed().any():
        raise SourceError("--crops does not read compressed tars or archives inside archives; unpack the source")
    owners, boxes = stated.boxes.owners, stated.boxes.values
    corners = boxes["corners"].round(6)
    plain = TextColumn.of(
        listing.keys[int(owner)] + "#{:.6f},{:.6f},{:.6f},{:.6f}".format(*box)
        for owner, box in zip(owners, corners, strict=True)
    )
    turns = rank_within(plain.hashes(), boxes["label"])  # One box may have several classes.
    keys = TextColumn.of(f"{key}~{turn + 1}" if turn else key for key, turn in zip(plain, turns, strict=True))
    crops = np.zeros(len(boxes), CROP)
    crops["corners"], crops["declared"] = corners, stated.declared[owners]
    if bare := int(np.count_nonzero(stated.boxes.counts == 0)):
        report.ignored["images without a box"] += bare
    images = replace(listing, targets=LabelOnly()).take(owners)
    images = images.located(containers=tuple(map(Cutouts, listing.locations.containers)), crops=crops)
    return replace(images, keys=keys, labels=boxes["label"], groups=listing.keys.hashes()[owners])
