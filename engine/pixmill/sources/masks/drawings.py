"""Converts polygons and run lengths from label files to the drawings that `imaging/masks/outlines.py` describes."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextBuilder
from pixmill.base.display import counted, natural_key, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.base.faults import Fault
from pixmill.base.ragged import Ragged
from pixmill.imaging.masks.legend import IGNORE_NAME, name_value
from pixmill.imaging.masks.outlines import LABELME_KINDS
from pixmill.sources.detection import labelme_file
from pixmill.sources.detection.box_file import BoxFile
from pixmill.sources.detection.yolo_rows import Extra, parse_row, polygon_of, rows_of
from pixmill.sources.labels import class_name, numbered_classes, whole_number
from pixmill.sources.listing import ClassOrder, Listing
from pixmill.sources.masks.stated import Held, StatedMasks, without_content
from pixmill.sources.naming import distinct_names
from pixmill.sources.report import ScanReport
from pixmill.sources.request import Request

_CLASS_ID = re.compile(r"(?m)^[ \t]*([0-9]{1,9})(?![0-9])")
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]

Texts = Iterable[tuple[int, str, str | SourceError]]
"""An image, and the path and text of its label file."""


class _Shape(NamedTuple):
    name: str | None
    kind: str
    data: str
    """The shape's coordinates, as JSON."""


class _Drawings:
    """Collects a drawing for each image. An image for which nothing is added has no mask."""

    def __init__(self, images: Listing, report: ScanReport) -> None:
        self._images, self._report = images, report
        self._texts, self._values, self._counts = TextBuilder(), list[int](), list[int]()
        self._places, self._boxes = np.full(len(images), -1), 0
        self.names: dict[str, int] = {}

    def add(self, image: int, size: Sequence[float], shapes: Sequence[_Shape]) -> None:
        width, height = map(int, size) if all(1 <= side < 1 << 31 for side in size) else (0, 0)
        items = ",".join(f'[{json.dumps(name)},"{kind}",{data}]' for name, kind, data in shapes)
        self._texts.add(f"[{width},{height},[{items}]]".encode())
        names = dict.fromkeys(shape.name for shape in shapes if shape.name is not None)
        self.names.update((name, name_value(name)) for name in names if name not in self.names)
        self._places[image] = len(self._counts)
        self._values += (0, *map(self.names.__getitem__, names))
        self._counts.append(1 + len(names))
        self._boxes += sum(shape.kind.endswith("box") for shape in shapes)

    def add_files(self, texts: Texts, parse: Callable[[str, str], tuple[Sequence[float], list[_Shape]]]) -> None:
        """Add label files. `parse` takes a text and a name for messages, and gives the image's size and shapes."""
        for image, file, text in texts:
            try:
                if isinstance(text, SourceError):
                    raise text
                self.add(image, *parse(text, printable(file)))
            except SourceError as error:
                self.reject_image(image, error)

    def reject_image(self, image: int, cause: object) -> None:
        """Reject an image with an unreadable shape, since its mask would call that object background."""
        self._places[image] = -2
        self._report.warnings.append(f"{cause}. Its image is rejected")

    def finish(self, classes: Sequence[str], is_ordered: bool, shown: str, is_blank: Mask | bool = False) -> Listing:
        """Return the images with their masks. One that has no drawing is all background where `is_blank`."""
        for image in np.flatnonzero(is_blank & (self._places == -1)).tolist():
            self.add(image, (0, 0), [])
        if not self.names and self._boxes:
            raise SourceError(
                f"{shown}: has boxes and no outlines; pass the set's folder, and the polygons or masks as --masks"
            )
        if self._boxes:
            told = counted(self._boxes, "box", "boxes")
            self._report.warnings.append(f"{shown}: has {told} with no outline, whose pixels are ignored")
        texts = self._texts.finish()
        lacking = map(without_content, (Fault.BAD_MASK, Fault.NO_MASK))
        files = Listing.concatenate([Listing.of(Held(), texts), *lacking])
        values = Ragged.of_counts(np.array(self._values, np.int64), np.array([*self._counts, 0, 0]))
        hashes = np.append(texts.hashes(), np.zeros(2, np.uint64))
        stated = StatedMasks(files, True, values, hashes, hashes)
        order: ClassOrder = "own" if is_ordered else "name"
        return replace(self._images, classes=tuple(classes), class_order=order, targets=stated.take(self._places))


def from_coco(document: BoxFile, images: Listing, numbers: Ints, report: ScanReport) -> Listing:
    """Attach COCO's segmentations to images. `numbers` has each listed image's index in `images`, or -1."""
    if document.outlines is None:
        raise SourceError(f"{document.shown}: masks are not read from {document.kind} files; export COCO or PNG masks")
    drawings, order = _Drawings(images, report), np.argsort(document.owners, kind="stable")
    edges = np.searchsorted(document.owners[order], np.arange(len(numbers) + 1))
    for listed in np.flatnonzero(numbers >= 0).tolist():
        shapes = []
        for row in order[edges[listed] : edges[listed + 1]].tolist():
            label, outline = int(document.labels[row]), document.outlines[row]
            if label < 0:
                cause = f"{document.shown}, {printable(document.places[row])}: has no category"
                drawings.reject_image(numbers[listed], cause)
                break
            box = _Shape(None, "box", json.dumps(document.corners[row].tolist()) * (not outline))
            shapes.append(_Shape(document.classes[label], "coco", outline) if outline else box)
        else:
            drawings.add(numbers[listed], document.sizes[listed].tolist(), shapes)
    return drawings.finish(document.classes, True, document.shown)


def from_yolo(
    images: Listing, texts: Texts, names: Sequence[str] | None, extra: Extra, is_blank: Mask, request: Request
) -> Listing:
    """Attach YOLO polygons to images. An image with no label file is all background where `is_blank`."""
    drawings, texts = _Drawings(images, request.report), [*texts]
    if by_id := request.rules.label_map:
        classes = tuple(dict.fromkeys(by_id[number] for number in sorted(by_id)))
        names = [by_id.get(number, "") for number in range(max(by_id) + 1)]
    else:
        classes = distinct_names(names or ())
        names = classes and _names_by_id(classes, texts, request.report)
    drawings.add_files(texts, lambda text, shown: ((0, 0), [*_yolo_shapes(text, shown, names, extra)]))
    classes = classes or numbered_classes(max(map(int, drawings.names), default=-1))
    return drawings.finish(classes, True, "the YOLO dataset", is_blank)


def _names_by_id(names: Sequence[str], texts: Texts, report: ScanReport) -> Sequence[str]:
    """Return the name of each id, checking for ids past the names, which may mean that every name is wrong."""
    files = {int(word): file for _, file, text in texts if isinstance(text, str) for word in _CLASS_ID.findall(text)}
    if (highest := max(files, default=0)) < len(names):
        return names
    if len(names) == len(_COCO_IDS) and names[0] == "person" and files.keys() <= set(_COCO_IDS):
        report.warnings.append(
            f"class ids go up to {highest} for {len(names)} names, and all are among COCO's category ids, "
            "so they are read as those; check preview.png"
        )
        by_id = dict(zip(_COCO_IDS, names, strict=True))
        return [by_id.get(number, "") for number in range(highest + 1)]
    if 0 in files:  # They do count from 0, and some rows are at fault.
        return names
    raise SourceError(
        f"{printable(files[highest])}: has the class {highest:,}, and there are {len(names):,} names, which count "
        "from 0; give each id its name with --label-map"
    )


def _yolo_shapes(text: str, shown: str, names: Sequence[str] | None, extra: Extra) -> Iterator[_Shape]:
    for line, words in rows_of(text):
        try:
            label, corners = parse_row(words, names, extra)
        except ValueError as error:
            raise SourceError(f"{shown} line {line:,}: {error}") from None
        if names and not names[label]:
            raise SourceError(f"{shown} line {line:,}: the class {label} has no name")
        if not all(-1 <= corner <= 2 for corner in corners):
            raise SourceError(f"{shown} line {line:,}: lies far outside the image; YOLO counts in shares of it")
        if polygon := polygon_of(words, extra):
            yield _Shape(names[label] if names else str(label), "yolo", polygon)
        else:
            yield _Shape(None, "yolo box", json.dumps(corners))


def from_labelme(images: Listing, texts: Texts, names: Sequence[str], is_blank: Mask, report: ScanReport) -> Listing:
    """Attach LabelMe shapes to images. Labels that are not among `names` get the next ids."""
    drawings = _Drawings(images, report)
    drawings.add_files(texts, _labelme_shapes)
    classes = dict.fromkeys([*names, *sorted(drawings.names, key=natural_key)])
    return drawings.finish([*classes], bool(names), "the LabelMe files", is_blank)


def _labelme_shapes(text: str, shown: str) -> tuple[Sequence[float], list[_Shape]]:
    (size, drawn), shapes = labelme_file.parse(text, shown), []
    for shape in (shape for shape in drawn if shape.points):
        if shape.kind not in LABELME_KINDS or not shape.label:
            cause = f"of the unknown type {quoted(str(shape.kind))}" if shape.label else "with no label"
            raise SourceError(f"{shown}: has a shape {cause}")
        name = None if shape.label == IGNORE_NAME else class_name(shape.label)
        data = [shape.points, shape.mask] if shape.kind == "mask" else shape.points
        shapes.append(_Shape(name, shape.kind, json.dumps(data)))
    return size, shapes


def from_runs(
    images: Listing, rows: Iterable[tuple[int, str, str, str]], kind: str, is_blank: Mask, request: Request
) -> Listing:
    """Attach run-length masks to images. Each of `rows` has an image, a class, the runs, and a place for messages."""
    drawings, by_id = _Drawings(images, request.report), request.rules.label_map or {}
    shapes: dict[int, list[_Shape]] = {}
    for image, label, cell, where in rows:
        own, numbers = shapes.setdefault(image, []), re.findall(r"[^][\s,]+", cell)
        if numbers and cell.lower() not in ("nan", "-1"):
            if len(numbers) % 2 or not re.fullmatch(r"[][\s,0-9]+", cell) or not label:
                raise SourceError(
                    f"{where}: expected a class, and pairs of a start and a length; got {quoted(cell[:40])}"
                )
            name = label if (number := whole_number(label)) is None else by_id.get(number, str(number))
            own.append(_Shape(class_name(name), kind, json.dumps([int(each[:18]) for each in numbers])))
    for image, own in shapes.items():
        drawings.add(image, (0, 0), own)
    names = [*(by_id[number] for number in sorted(by_id)), *sorted(drawings.names, key=natural_key)]
    if names and all(name.isdecimal() and 0 < int(name[:9]) < 256 for name in names):
        names = [*numbered_classes(max(map(int, names)))[1:]]  # The ids keep their values.
    return drawings.finish([*dict.fromkeys(names)], bool(by_id), "the run lengths", is_blank)
