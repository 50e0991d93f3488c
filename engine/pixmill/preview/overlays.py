"""A sheet of stored images with their targets drawn on."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace

from PIL import Image, ImageDraw

from pixmill.base.arrays import Ints, Pixels
from pixmill.base.display import printable
from pixmill.imaging.deep.values import VIEW_CAPTION
from pixmill.preview.fonts import Fonts
from pixmill.preview.painting import class_colour, paint_mask
from pixmill.store.writer import SplitView
from pixmill.targets.protocol import Overlay

_SHOWN = 20
_COLUMNS = 5
_TILE = 256
_GAP = 4
_LINE, _MOST_LINES = 14, 4
_MOST_NAMED = 30
"""Boxes of one image. More names would hide the picture."""


def to_picture(row: Pixels) -> Image.Image:
    return Image.fromarray(row[0] if len(row) == 1 else row.transpose(1, 2, 0)).convert("RGB")


def captioned(sheet: Image.Image) -> Image.Image:
    """Return a sheet of deep pixels with a line below it that says how they are shown."""
    font, text = Fonts(12).choose(VIEW_CAPTION)
    taller = Image.new("RGB", (max(sheet.width, int(font.getlength(text)) + 4 * _GAP), sheet.height + 22), "#f4f4f4")
    taller.paste(sheet)
    ImageDraw.Draw(taller).text((2 * _GAP, sheet.height + _GAP), text, "#111111", font)
    return taller


def thinned(mask: Ints | None) -> Ints | None:
    """Return every nth pixel of a large mask, which is enough for a tile."""
    if mask is None:
        return None
    step = max(1, max(mask.shape) // (2 * _TILE))
    return mask[::step, ::step].copy()


def first_samples(splits: Mapping[str, SplitView]) -> list[tuple[Image.Image, Overlay]]:
    """From each split in turn."""
    samples: list[tuple[Image.Image, Overlay]] = []
    for turns_left, split in enumerate(reversed([*splits.values()]), 1 - len(splits)):
        rows = range(min(len(split.labels), _COLUMNS if turns_left else _SHOWN - len(samples)))
        samples[:0] = [
            (
                to_picture(split.thumbnail(row, _TILE)[0]),
                replace(split.targets.overlay(row), mask=thinned(split.mask(row))),
            )
            for row in rows
        ]
    return samples


def overlay_sheet(samples: Sequence[tuple[Image.Image, Overlay]], classes: Sequence[str]) -> Image.Image:
    step, fonts = _TILE + _GAP, Fonts(11)
    lines, texts = -(-len(samples) // _COLUMNS), [overlay.text(classes) for _, overlay in samples]
    rise = step + _LINE * min(_MOST_LINES, 1 + max(map(len, texts)) // 32) * any(texts) + _GAP * any(texts)
    sheet = Image.new("RGB", (_GAP + step * min(_COLUMNS, len(samples)), _GAP + rise * lines), "#f4f4f4")
    for number, (picture, overlay) in enumerate(samples):
        width, height = (max(1, round(side * _TILE / max(picture.size))) for side in picture.size)
        tile = picture.resize((width, height), Image.Resampling.BILINEAR)
        if overlay.mask is not None:
            tile = paint_mask(tile, overlay.mask, classes, fonts)
        pen = ImageDraw.Draw(tile)
        for count, (label, shares) in enumerate(overlay.boxes):
            box = [share * side for share, side in zip(shares, tile.size * 2, strict=True)]
            colour = class_colour(label)
            pen.rectangle(box, outline=colour, width=2)
            if count < _MOST_NAMED:
                font, name = fonts.choose(printable(classes[label])[:24])
                corner = box[0] + 1, max(0, box[1] - 12)
                pen.rectangle(pen.textbbox(corner, name, font), colour)
                pen.text(corner, name, "#111111", font)
        left, top = _GAP + number % _COLUMNS * step, _GAP + number // _COLUMNS * rise
        sheet.paste(tile, (left, top))
        if texts[number]:
            _write(sheet, (left, top + height + 2), texts[number], (rise - height - _GAP) // _LINE, fonts)
    return sheet


def _write(sheet: Image.Image, corner: tuple[int, int], text: str, room: int, fonts: Fonts) -> None:
    """As many lines as there is `room` for, each no wider than a tile."""
    font, text = fonts.choose(printable(" ".join(text.split()))[: 60 * _MOST_LINES])
    width = max(1, int(0.9 * _TILE * len(text) / max(1, font.getlength(text))))
    for number, line in enumerate(textwrap.wrap(text, width, max_lines=min(room, _MOST_LINES), placeholder="...")):
        ImageDraw.Draw(sheet).text((corner[0], corner[1] + number * _LINE), line, "#111111", font)
