"""`preview.png`: samples of each class beside its id and name, drawn from the stored rows."""

import struct
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw
from zlib_ng import zlib_ng

from pixmill.base.arrays import Pixels
from pixmill.base.columns import chunks
from pixmill.base.display import counted, printable
from pixmill.preview.fonts import Fonts
from pixmill.preview.overlays import COLUMNS, TILE, Sample, captioned, overlay_sheet, row_tiles, to_picture
from pixmill.store.manifest import Manifest
from pixmill.store.writer import SplitView

MAX_CLASSES = 100
SAMPLES = 10
_OVERLAY_SAMPLES = 20

_MOST_PIXELS = 200_000_000
"""Once the samples come to this many pixels, no further column is drawn. So a pack of large photos shows fewer."""
_THUMBNAIL = 64
_GAP = 4
_NAME_WIDTH = 220
_UP_FILTER = 2
_PAPER, _INK, _FAINT = "#f4f4f4", "#111111", "#666666"


def preview_png(manifest: Manifest, splits: Mapping[str, SplitView]) -> bytes:
    """Return the PNG file: a line of samples for each class, or samples with their targets drawn on."""
    sheet = (
        _class_sheet(manifest, splits)
        if manifest.kind.is_the_label and not manifest.fields
        else overlay_sheet(_first_samples(splits))
    )
    return encode_png(captioned(sheet) if manifest.recipe.deep else sheet)


def encode_png(image: Image.Image) -> bytes:
    """Return an RGB image as a PNG file, in a third of the time that Pillow takes to try each filter on each line."""
    rows = np.asarray(image).reshape(image.height, 3 * image.width)
    lines = np.full((len(rows), 1 + rows.shape[1]), _UP_FILTER, np.uint8)
    lines[:, 1:] = rows
    lines[1:, 1:] -= rows[:-1]
    header = struct.pack(">II5B", *image.size, 8, 2, 0, 0, 0)
    bodies = b"IHDR" + header, b"IDAT" + zlib_ng.compress(lines.data, 1), b"IEND"
    framed = (struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib_ng.crc32(body)) for body in bodies)
    return b"".join([b"\x89PNG\r\n\x1a\n", *framed])


def _first_samples(splits: Mapping[str, SplitView]) -> list[Sample]:
    """Return some rows of each split in turn."""
    samples: list[Sample] = []
    for turns_left, split in enumerate(reversed([*splits.values()]), 1 - len(splits)):
        rows = range(min(len(split.labels), COLUMNS if turns_left else _OVERLAY_SAMPLES - len(samples)))
        samples[:0] = [_sample(split, row) for row in rows]
    return samples


def _sample(split: SplitView, row: int) -> Sample:
    return to_picture(split.thumbnail(row, TILE)[0]), row_tiles(split.fields, row, lambda name: split.pixels(name, row))


def _class_sheet(manifest: Manifest, splits: Mapping[str, SplitView]) -> Image.Image:
    infos = manifest.splits.values()
    lines = [
        (number, f"{number}  {printable(name)}", sum(info.class_counts[number] for info in infos))
        for number, name in enumerate(manifest.classes[:MAX_CLASSES])
    ]
    if unlabelled := sum(info.unlabelled for info in infos):
        lines.append((-1, "-1  (no label)", unlabelled))
    left_out = len(manifest.classes) - MAX_CLASSES
    step = _THUMBNAIL + _GAP
    sheet = Image.new("RGB", (_NAME_WIDTH + SAMPLES * step, _GAP + step * len(lines) + 28 * (left_out > 0)), _PAPER)
    pen, fonts = ImageDraw.Draw(sheet), Fonts(15)
    chosen = _choose(splits, {label: min(count, SAMPLES) for label, _, count in lines})
    for line, (_, title, count) in enumerate(lines):
        top = _GAP + line * step
        font, title = fonts.choose(title[:60])
        while font.getlength(title) > _NAME_WIDTH - 16:
            title = title[:-4] + "..."
        pen.text((8, top + 12), title, _INK, font)
        pen.text((8, top + 34), counted(count, "image"), _FAINT, fonts.choose("")[0])
    decoded = 0
    for column in range(SAMPLES):
        for line, (label, _, _) in enumerate(lines):
            for split, row in chosen[label][column : column + 1]:
                pixels, (width, height) = split.thumbnail(row, _THUMBNAIL)
                tile, decoded = _tile(pixels), decoded + width * height
                left, top = _NAME_WIDTH + column * step, _GAP + line * step
                sheet.paste(tile, (left + (_THUMBNAIL - tile.width) // 2, top + (_THUMBNAIL - tile.height) // 2))
        if decoded > _MOST_PIXELS:
            break
    if left_out > 0:
        pen.text((8, sheet.height - 24), f"and {counted(left_out, 'more class', 'more classes')}", _FAINT)
    return sheet


def _choose(splits: Mapping[str, SplitView], wanted: dict[int, int]) -> dict[int, list[tuple[SplitView, int]]]:
    """Return the first rows of each label, from train if it has enough."""
    chosen: dict[int, list[tuple[SplitView, int]]] = {label: [] for label in wanted}
    for split in splits.values():
        for part in chunks(len(split.labels)):
            for label in filter(wanted.get, chosen):
                rows = part.start + np.flatnonzero(split.labels[part] == label)[: wanted[label]]
                chosen[label] += [(split, row) for row in rows.tolist()]
                wanted[label] -= len(rows)
    return chosen


def _tile(row: Pixels) -> Image.Image:
    picture = to_picture(row)
    scale = _THUMBNAIL / max(picture.size)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BILINEAR)
