"""Drawing a contact sheet of images with their boxes, masks and captions."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from pixmill.base.arrays import Pixels
from pixmill.base.display import printable
from pixmill.imaging.deep.values import VIEW_CAPTION, eight_bit_view
from pixmill.preview.fonts import Fonts
from pixmill.preview.painting import class_colour, paint_instances, paint_mask
from pixmill.targets.fields import Field, tiles_of
from pixmill.targets.protocol import Overlay

COLUMNS = 5
TILE = 256
_GAP = 4
_LINE, _MOST_LINES = 14, 4
_MOST_NAMED = 30
"""The most boxes in one image that get a class name. More names would hide the picture."""


def to_picture(row: Pixels) -> Image.Image:
    return Image.fromarray(row[0] if len(row) == 1 else row.transpose(1, 2, 0)).convert("RGB")


def captioned(sheet: Image.Image) -> Image.Image:
    """Return a sheet of deep pixels with a line below it that says how they are shown."""
    font, text = Fonts(12).choose(VIEW_CAPTION)
    taller = Image.new("RGB", (max(sheet.width, int(font.getlength(text)) + 4 * _GAP), sheet.height + 22), "#f4f4f4")
    taller.paste(sheet)
    ImageDraw.Draw(taller).text((2 * _GAP, sheet.height + _GAP), text, "#111111", font)
    return taller


Sample = tuple[Image.Image, Sequence[Overlay]]
"""A row's image, and the tiles that show its fields."""


def row_tiles(fields: Mapping[str, Field], row: int, pixels: Callable[[str], NDArray[Any] | None]) -> list[Overlay]:
    """Return the tiles of a stored row. `pixels` gives a field's raster, if it has one."""
    return [*map(thinned, tiles_of(fields, {name: own.overlay(row, pixels(name)) for name, own in fields.items()}))]


def thinned(overlay: Overlay) -> Overlay:
    """Keep every nth pixel of a large mask or picture, which is enough for a tile."""

    def thin(pixels: NDArray[Any] | None) -> NDArray[Any] | None:
        if pixels is None:
            return None
        step = max(1, max(pixels.shape[-2:]) // (2 * TILE))
        return pixels[..., ::step, ::step].copy()

    return replace(overlay, mask=thin(overlay.mask), instances=thin(overlay.instances), picture=thin(overlay.picture))


def overlay_sheet(rows: Sequence[Sample]) -> Image.Image:
    """Draw the tiles of some rows. Those of one row stand side by side."""
    samples = [(picture, overlay) for picture, tiles in rows for overlay in tiles]
    step, fonts, each = TILE + _GAP, Fonts(11), len(rows[0][1])
    columns = COLUMNS if each == 1 else each * max(1, (COLUMNS + 1) // each)
    lines, texts = -(-len(samples) // columns), [overlay.text(overlay.classes or ()) for _, overlay in samples]
    rise = step + _LINE * min(_MOST_LINES, 1 + max(map(len, texts)) // 32) * any(texts) + _GAP * any(texts)
    sheet = Image.new("RGB", (_GAP + step * min(columns, len(samples)), _GAP + rise * lines), "#f4f4f4")
    for number, (picture, overlay) in enumerate(samples):
        classes = overlay.classes or ()
        if (own := overlay.picture) is not None:
            picture = to_picture(own if own.dtype == np.uint8 and len(own) in (1, 3) else eight_bit_view(own))
        width, height = (max(1, round(side * TILE / max(picture.size))) for side in picture.size)
        tile = picture.resize((width, height), Image.Resampling.BILINEAR)
        if overlay.mask is not None:
            tile = paint_mask(tile, overlay.mask, classes, fonts)
        if overlay.instances is not None:
            tile = paint_instances(tile, overlay.instances)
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
        for label, shares in overlay.lines:
            places = (np.reshape(shares, (-1, 2)) * tile.size).tolist()
            pen.line([*map(tuple, places)], class_colour(label), 2)
            if len(places) == 1:
                ((x, y),) = places
                pen.ellipse((x - 2, y - 2, x + 2, y + 2), class_colour(label), "#111111")
        left, top = _GAP + number % columns * step, _GAP + number // columns * rise
        sheet.paste(tile, (left, top))
        if texts[number]:
            _write(sheet, (left, top + height + 2), texts[number], (rise - height - _GAP) // _LINE, fonts)
    return sheet


def _write(sheet: Image.Image, corner: tuple[int, int], text: str, room: int, fonts: Fonts) -> None:
    """Draw text in at most `room` lines, each no wider than a tile."""
    font, text = fonts.choose(printable(" ".join(text.split()))[: 60 * _MOST_LINES])
    width = max(1, int(0.9 * TILE * len(text) / max(1, font.getlength(text))))
    for number, line in enumerate(textwrap.wrap(text, width, max_lines=min(room, _MOST_LINES), placeholder="...")):
        ImageDraw.Draw(sheet).text((corner[0], corner[1] + number * _LINE), line, "#111111", font)
