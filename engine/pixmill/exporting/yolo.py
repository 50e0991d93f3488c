"""Exports `images/`, `labels/` and `data.yaml` for YOLO trainers. They pad images themselves, so padding is cut off."""

from pathlib import Path, PurePosixPath

import numpy as np
import yaml

from pixmill.base.arrays import Floats
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable
from pixmill.exporting.export import Export, SplitRows
from pixmill.exporting.folder import distinct, safe_name, save_new
from pixmill.imaging.packing import to_png
from pixmill.store.report import spelt
from pixmill.targets.boxes import KIND as KIND
from pixmill.targets.boxes import picture_rects, to_centred, to_corners


def write(export: Export) -> None:
    for part in export.parts:
        _write_split(export, part)
    export.files.write("data.yaml", _config([part.name for part in export.parts], export.manifest.classes))
    if [part.name for part in export.parts] == ["train"]:
        export.warn(
            "the dataset has no val or test split, so data.yaml has no `val`, which trainers need; to hold images "
            f"out, run `pixmill edit {printable(export.source)} --split train=0.9,val=0.1` and export again"
        )


def _write_split(export: Export, part: SplitRows) -> None:
    stored, rows = part.dataset.stored_boxes().take(part.rows), part.dataset.stored_rows()
    sizes = part.dataset.sizes[part.rows]
    rects = picture_rects(stored.placements, sizes)
    pictures, labels = (export.files.root / kind / part.name for kind in ("images", "labels"))
    pictures.mkdir(parents=True)
    labels.mkdir(parents=True)

    def picture(place: int) -> tuple[str, bytes]:
        row, (left, top, right, bottom) = int(part.rows[place]), rects[place]
        if (right - left, bottom - top) == tuple(sizes[place]):
            return rows.file(row)
        return "png", to_png(rows.image(row)[:, top:bottom, left:right])

    stems = distinct(TextColumn.of(safe_name(PurePosixPath(key).stem) for key in part.keys))
    for place, (stem, (suffix, data)) in enumerate(zip(stems, export.each_row(part, picture), strict=True)):
        save_new(pictures / f"{stem}.{suffix}", data)
        _write_labels(labels / f"{stem}.txt", stored.boxes.item(place), rects[place] / np.tile(sizes[place], 2))


def _write_labels(path: Path, boxes: Floats, rect: Floats) -> None:
    corners = (to_corners(boxes[:, 1:]) - np.tile(rect[:2], 2)) / np.tile(rect[2:] - rect[:2], 2)
    rows = np.column_stack([boxes[:, 0], to_centred(corners.clip(0, 1))]).tolist()
    path.write_bytes("".join("{:.0f} {:.7f} {:.7f} {:.7f} {:.7f}\n".format(*row) for row in rows).encode())


def _config(splits: list[str], classes: tuple[str, ...]) -> bytes:
    """Return `data.yaml`, in which no folder has two roles.

    Trainers need a `val`, so test stands in for it, but train never does. Evaluation needs the key `train` too, which
    is null if there is no such split.
    """
    held_out = zip(("val", "test"), (name for name in splits if name != "train"), strict=False)
    folders = {role: f"images/{name}" for role, name in held_out}
    config = {
        "train": "images/train" if "train" in splits else None,
        **folders,
        "nc": len(classes),
        "names": dict(enumerate(map(spelt, classes))),
    }
    return yaml.safe_dump(config, sort_keys=False).encode()
