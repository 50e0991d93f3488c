"""Validates boxes of any format one by one, and attaches the valid ones to their images."""

import json
import math
import posixpath
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, printable
from pixmill.base.errors import SourceError
from pixmill.base.ragged import Ragged
from pixmill.imaging.boxes import read_header
from pixmill.imaging.metadata import trusts_xmp
from pixmill.sources.detection.box_file import BoxFile
from pixmill.sources.detection.yolo_rows import Extra
from pixmill.sources.listing import ClassOrder, Listing
from pixmill.sources.request import Request
from pixmill.targets.stated_boxes import BOX, StatedBoxes

_ROUNDING = 0.01 + 1e-9
"""How far a box may reach outside its image, as a fraction, and be clipped without a warning."""


class Collector:
    """Collects the boxes of a listing's images. Each `place` is a line number or a phrase, for messages."""

    keeps_repeats = False
    """Whether an image may have the same box of one class twice."""

    def __init__(self, images: Listing, request: Request) -> None:
        self.dropped = Counter[str]()
        """The number of shapes that give no box, by their kind."""
        self._images, self._report, self._recipe = images, request.report, request.recipe
        self._clipped, self._furthest = 0, (0.0, "")
        self._most_pixels = -math.inf
        self._numbers = array("d")
        self._faults: dict[int, list[str]] = {}
        self._declared = np.zeros((len(images), 2), np.int64)
        self._measured: dict[int, tuple[int, int]] = {}
        self._unreadable: dict[int, str] = {}

    def add(self, image: int, label: int, corners: Sequence[float], file: str, place: int | str) -> bool:
        """Return whether the box is sound. `corners` are shares of the image."""
        left, top, right, bottom = corners
        if not math.isfinite(left + top + right + bottom):
            self.reject(image, file, place, "a coordinate is no finite number")
        elif right < left or bottom < top:
            self.reject(image, file, place, "the box has a negative width or height")
        elif (beyond := max(-left, -top, right - 1, bottom - 1)) > 1:
            fix = "; check the unit of the coordinates"
            self.reject(image, file, place, f"the box reaches {beyond:.1%} outside the image{fix}")
        elif min(right, 1) <= max(left, 0) or min(bottom, 1) <= max(top, 0):
            self.reject(image, file, place, "the box has no area inside the image")
        else:
            if beyond > _ROUNDING:
                self._clipped += 1
                self._furthest = max(self._furthest, (beyond, f"{file} {_words(place)}".strip()))
            self._numbers.extend((image, label, left, top, right, bottom))
            return True
        return False

    def add_row(
        self, image: int, label: int, corners: Sequence[float], file: str, line: int, words: Sequence[str], extra: Extra
    ) -> None:
        """Add the box of a YOLO row, which has these `words`."""
        self.add(image, label, corners, file, line)

    def add_pixels(self, image: int, label: int, corners: Sequence[float], file: str, place: int | str) -> bool:
        """Add a box whose `corners` are pixels of the size that `size_of` gives."""
        width, height = self.size_of(image)
        if not width:  # An image with no valid header is rejected when it is decoded.
            return False
        left, top, right, bottom = corners
        self._most_pixels = max(self._most_pixels, right, bottom)
        return self.add(image, label, (left / width, top / height, right / width, bottom / height), file, place)

    def add_document(self, document: BoxFile, numbers: Ints) -> None:
        """Add the annotations of a file that lists many images. `numbers` has each listed image's index, or -1."""
        self.dropped += document.dropped
        for listed in np.flatnonzero(numbers >= 0):
            self.declare(numbers[listed], *document.sizes[listed])
        owners, file = np.append(numbers, -1)[document.owners], posixpath.basename(document.path)
        for index in np.flatnonzero(owners >= 0).tolist():
            self._add_annotation(document, index, int(owners[index]), file)

    def _add_annotation(self, document: BoxFile, index: int, image: int, file: str) -> None:
        label, corners, place = int(document.labels[index]), document.corners[index].tolist(), document.places[index]
        label_is, box_is = ("`category_id`", "`bbox`") if document.kind == "COCO" else ("class", "box")
        if label < 0:
            self.reject(image, file, place, f"its {label_is} is missing or unknown")
        elif math.isnan(sum(corners)):
            self.reject(image, file, place, f"its {box_is} is not four numbers")
        else:
            (self.add if document.is_relative else self.add_pixels)(image, label, corners, file, place)

    def size_of(self, image: int) -> tuple[int, int]:
        """Return the size that was declared, or else the image's own, or zeros."""
        width, height = self._declared[image].tolist()
        if not width and image not in self._measured:
            header = read_header(next(self._images.take(slice(image, image + 1)).read()), trusts_xmp(self._recipe))
            self._measured[image] = header[0] if header else (0, 0)
        return (width, height) if width else self._measured[image]

    def declare(self, image: int, width: float, height: float) -> None:
        if 1 <= width < 1 << 31 and 1 <= height < 1 << 31:
            self._declared[image] = width, height

    def reject(self, image: int, file: str, place: int | str, cause: str) -> None:
        self._faults.setdefault(image, []).append(json.dumps([file, _words(place), cause]) + "\n")

    def reject_image(self, image: int, error: SourceError) -> None:
        """Leave out an image whose label file cannot be read: as a background, it would teach the opposite."""
        self._unreadable[image] = str(error)

    def finish(self, classes: Sequence[str], order: ClassOrder, ids: Ints | None = None) -> Listing:
        """Return the listing with its boxes. `ids` maps the labels that were added to indexes into `classes`."""
        rows = np.frombuffer(self._numbers).reshape(-1, 6)
        if not len(rows) and (self._faults or self._unreadable):
            raise SourceError(f"no box could be read: {self._first_fault()}")
        self._tell(len(rows))
        firsts = np.arange(len(rows))
        if not self.keeps_repeats:
            firsts = np.sort(np.unique(rows.view("V48").ravel(), return_index=True)[1])
        if repeats := len(rows) - len(firsts):
            self._report.notes.append(f"dropped {counted(repeats, 'repeated box', 'repeated boxes')}")
        rows = rows[firsts[np.argsort(rows[firsts, 0], kind="stable")]]
        boxes, count = np.zeros(len(rows), BOX), len(self._images)
        boxes["label"], boxes["corners"] = rows[:, 1], rows[:, 2:].clip(0, 1)
        if ids is not None:
            boxes["label"] = ids[boxes["label"]]
        stated = StatedBoxes(
            Ragged.of_counts(boxes, np.bincount(rows[:, 0].astype(np.int64), minlength=count)),
            self._declared,
            TextColumn.of("".join(self._faults.get(image, ())) for image in range(count)),
        )
        listing = replace(self._images, classes=tuple(classes), class_order=order, targets=stated)
        if not self._unreadable:
            return listing
        self._report.ignored["with an unreadable label file"] += len(self._unreadable)
        self._report.warnings += [f"{cause}. Its image is left out" for cause in sorted(self._unreadable.values())]
        return listing.take(self.unspoilt())

    def unspoilt(self) -> Ints:
        return np.flatnonzero(~np.isin(np.arange(len(self._images)), list(self._unreadable)))

    def _tell(self, count: int) -> None:
        if count and 0 < self._most_pixels <= 1:
            raise SourceError(
                f"every box of {printable(self._images.keys[int(self._numbers[0])])} and the other images lies in the "
                "first pixel; this format counts in pixels, so multiply shares by the image's width and height"
            )
        if self._clipped:
            beyond, place = self._furthest
            self._report.warnings.append(
                f"clipped {self._clipped:,} of {counted(count, 'box', 'boxes')} to their images ({printable(place)} "
                f"reaches {beyond:.1%} outside); if that is many, check in preview.png that the numbers mean what "
                "the format says"
            )
        if dropped := sorted((+self.dropped).items()):
            told = ", ".join(counted(number, printable(noun)) for noun, number in dropped)
            self._report.notes.append(f"made no box of {told}")

    def _first_fault(self) -> str:
        if not self._faults:
            return min(self._unreadable.values())
        return printable("{} {}: {}".format(*json.loads(min(lines[0] for lines in self._faults.values()))))


def _words(place: int | str) -> str:
    return f"line {place}" if isinstance(place, int) else place
