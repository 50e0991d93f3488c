"""Finds masks whatever they are called: images with few flat values, named after photos of the same shape."""

import posixpath
import re
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

import numpy as np

from pixmill.base import formats
from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.sources.listing import Listing
from pixmill.sources.paths import containing, find, stem
from pixmill.sources.proposers.pairs import Rule, rule_for

_LOSSLESS = (".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm")
_PROBES, _MOST_HITS, _MOST_PARTNERS, _MOST_ROUNDS = 4, 400, 3, 8
_MOST_PIXELS = 64 << 20


class Look(NamedTuple):
    size: tuple[int, int]
    is_flat: bool
    is_photo: bool

    def has_shape_of(self, other: "Look") -> bool:
        (short, long), (low, high) = sorted(self.size), sorted(other.size)
        return abs(short * high - long * low) <= max(long, high)


def look_at(images: Listing, rows: list[int]) -> dict[int, Look]:
    """Return the size of some images and whether each is flat or a photo. Unreadable ones are left out."""
    order = images.in_reading_order(np.array(rows, np.int64))
    looks = zip(order.tolist(), map(_look, images.take(order).read()), strict=True)
    return {row: look for row, look in looks if look}


def _look(content: object) -> Look | None:
    if not isinstance(content, bytes) or (kind := formats.sniff(content)) not in (
        "JPEG",
        "PNG",
        "BMP",
        "TIFF",
        "GIF",
        "PPM",
    ):
        return None
    import warnings

    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = Image.open(BytesIO(content), formats=[kind])
            pixels = image.width * image.height
            if kind == "JPEG" or pixels > _MOST_PIXELS or (kind == "PNG" and len(content) > pixels / 2 > 1 << 15):
                return Look(image.size, False, True)
            small = image.resize((min(image.width, 64), min(image.height, 64)), Image.Resampling.NEAREST)
            samples = np.atleast_3d(np.asarray(small))
    except Exception:  # Pillow raises many kinds of error on damaged files.
        return None
    counts = np.sort(np.unique(samples.reshape(-1, samples.shape[2]), axis=0, return_counts=True)[1])
    share = counts[-16:].sum() / counts.sum()
    evenness = (samples[:, 1:] == samples[:, :-1]).all(axis=2).sum() / counts.sum()
    return Look(image.size, bool(share > 0.95 and evenness > 0.7), bool(share < 0.75))


def flat_masks(every: Listing) -> Ints | None:
    """Return the mask of each image among the others, or -1. None if there are no masks."""
    names, rules = every.names, list[Rule]()
    found, is_free = np.full(len(every), -1), np.ones(len(every), bool)
    for _ in range(_MOST_ROUNDS):
        for image, mask in _contrasts(every, np.flatnonzero(is_free)):
            if (rule := rule_for(names[image], names[mask])) not in rules:
                rules.append(rule)
                own = find(map(rule.apply, names), names)
                paired = np.flatnonzero((own >= 0) & (own != np.arange(len(own))) & is_free & is_free[own])
                if len(paired) > 1 and _are_masks(every, paired, own):
                    found[paired], is_free[paired], is_free[own[paired]] = own[paired], False, False
                    break
        else:
            break
    return found if (found >= 0).any() else None


def _are_masks(every: Listing, images: Ints, masks: Ints) -> bool:
    some = images[np.linspace(0, len(images) - 1, _PROBES).astype(int)].tolist()
    looks = look_at(every, [*some, *masks[some].tolist()])
    return sum(_is_pair(looks.get(image), looks.get(int(masks[image]))) for image in some) >= _PROBES - 1


def _is_pair(image: Look | None, mask: Look | None) -> bool:
    return bool(image and mask and image.is_photo and mask.is_flat and image.has_shape_of(mask))


def _contrasts(every: Listing, free: Ints) -> Iterator[tuple[int, int]]:
    """Yield a few pairs of a photo and a flat image of a related name. No other files are opened."""
    names = every.names
    some = [row for row in free[:: len(free) // 64 | 1].tolist() if names[row].lower().endswith(_LOSSLESS)]
    probes = {row: _same_names(names, row) for row in some[:: len(some) // _PROBES + 1]}
    looks = look_at(every, [each for row, others in probes.items() if others for each in (row, *others)])
    for row, others in probes.items():
        pairs = (pair for other in others for pair in ((row, other), (other, row)))
        yield from (pair for pair in pairs if _is_pair(*map(looks.get, pair)))


def _same_names(names: TextColumn, row: int) -> list[int]:
    """Return the files with related names."""
    folder, own = posixpath.dirname(names[row]), stem(posixpath.basename(names[row]))
    numbers = [number for number in re.findall("[0-9]+", own) if number.strip("0")] or re.findall(r"[^\W_]+", own)
    if not numbers:
        return []
    key, words, ranked = max(numbers, key=len), {*re.findall(r"\d+|[^\W\d_]+", own)}, []
    for other in {*containing(names, key, _MOST_HITS)} - {row}:
        home = posixpath.dirname(names[other])
        theirs = {*re.findall(r"\d+|[^\W\d_]+", stem(posixpath.basename(names[other])))}
        if key in theirs and min(sum(map(str.isdigit, each)) for each in (words - theirs, theirs - words)) < 1:
            is_sibling = home != folder and posixpath.dirname(home) == posixpath.dirname(folder)
            ranked.append((is_sibling, len(words ^ theirs), len({*home.split("/")} ^ {*folder.split("/")}), other))
    if sum(is_sibling for is_sibling, *_ in ranked) > 2 * _MOST_PARTNERS:  # Classes that each count their files.
        ranked = [each for each in ranked if not each[0]]
    return [other for *_, other in sorted(ranked, key=lambda each: each[1:])[:_MOST_PARTNERS]]
