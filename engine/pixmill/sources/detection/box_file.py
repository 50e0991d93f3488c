"""The parsed form of an annotation file that lists many images and their boxes, in columns."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.columns import TextBuilder, TextColumn
from pixmill.sources.detection.shapes import Drawing
from pixmill.sources.labels import class_name


class CocoDetails(NamedTuple):
    """What a COCO file says besides boxes and shapes."""

    image_ids: TextColumn
    """As JSON."""
    categories: list[dict[str, Any]]
    """In the order of the classes."""
    is_crowd: Mask
    areas: Floats


@dataclass
class BoxFile:
    """The images and boxes of one annotation file, in columns."""

    kind: str
    """The format's name."""
    path: str
    shown: str
    files: TextColumn
    """Paths, names or stems."""
    sizes: Floats
    splits: Ints
    """Each image's own split, or -1."""
    classes: tuple[str, ...]
    owners: Ints
    """For each box, an index into `files`, or -1."""
    labels: Ints
    corners: Floats
    """Left, top, right and bottom, or NaN."""
    places: TextColumn
    """Where each box stands in the file, in words."""
    is_relative: bool = False
    """Whether the corners are fractions of the image, and not pixels."""
    is_ordered: bool = True
    """Whether the file fixes the order of `classes`."""
    dropped: Counter[str] = field(default_factory=Counter)
    """The number of shapes that give no box, by their kind."""
    outlines: TextColumn | None = None
    """Where shapes are read: the JSON of each box's shape, or nothing. Crowds are then among the boxes."""
    coco: CocoDetails | None = None

    @staticmethod
    def of(
        kind: str,
        path: str,
        shown: str,
        images: Iterable[tuple[str, int, Drawing]],
        classes: Sequence[str] = (),
        is_relative: bool = False,
    ) -> "BoxFile":
        """Build the columns from each image's name, split and boxes. A name may repeat, with more boxes."""
        ids = {name: number for number, name in enumerate(dict.fromkeys(map(class_name, classes)))}
        files, dropped, places = dict[str, int](), Counter[str](), TextBuilder()
        details, boxes = array("d"), array("d")
        for name, split, drawing in images:
            if (name := name.replace("\\", "/")) not in files:
                files[name] = len(files)
                details.extend((*drawing.size, split))
            dropped.update(drawing.dropped)
            for place, label, corners in drawing.boxes:
                number = ids.setdefault(class_name(label), len(ids)) if label else -1
                boxes.extend((files[name], number, *([np.nan] * 4 if isinstance(corners, str) else corners)))
                places.add((f"line {place}" if isinstance(place, int) else place).encode(errors="replace"))
        about, rows = np.array(details).reshape(-1, 3), np.array(boxes).reshape(-1, 6)
        return BoxFile(
            kind,
            path,
            shown,
            TextColumn.of_bytes(name.encode(errors="replace") for name in files),
            sizes=about[:, :2],
            splits=about[:, 2].astype(np.int8),
            classes=tuple(ids),
            owners=rows[:, 0].astype(np.int64),
            labels=rows[:, 1].astype(np.int64),
            corners=rows[:, 2:],
            places=places.finish(),
            is_relative=is_relative,
            is_ordered=bool(classes),
            dropped=dropped,
        )
