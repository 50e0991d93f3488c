"""Works out from paths alone which files are masks, and which image each belongs to."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.sources.listing import Listing
from pixmill.sources.paths import common_folder, find_unique, stem
from pixmill.sources.split_words import split_and_rest, subject

_SURE = r"masks?|segmentation(?:s|class(?:aug|png)?)?|segmaps?|trimaps?|annotations?|annot"
_LIKELY = r"labels?|gt(?:fine|coarse)?|ground[-_ ]?truths?|seg|ann[os]?|targets?|manual"
_OTHER = r"segmentation(?:object[a-z]*|classvisualization)|depths?"
_PICTURES = r"(?:jpe?g|png)?(?:images?|imgs?)|leftimg8bit|rgb|photos?|frames|inputs?|originals?|data"
_BEFORE = r"(?:(?<![a-z])|(?<=train)|(?<=val)|(?<=test))"
_RANKS = [re.compile(rf"{_BEFORE}(?:{words})(?![a-z])") for words in (_OTHER, _SURE, _LIKELY)]
_IS_PICTURES = re.compile(rf"{_BEFORE}(?:{_PICTURES})(?![a-z])")
_ANY_KIND = re.compile(
    rf"{_BEFORE}(?:{_OTHER}|{_SURE}|{_LIKELY}|{_PICTURES}|polygons?|dir|\d(?:st|nd|rd|th))(?![a-z])|[-_ .]"
)
_MARK = r"mask|masks|seg|segmentation|segmap|gt|groundtruth|label|labels|annotation|trimap"
_MASK_MARK = re.compile(rf"(?i)^(?:{_MARK})[-_ .]|[-_ .](?:{_MARK}|gt(?:fine|coarse)_labelids)$")
_ANY_MARK = re.compile(
    rf"{_MASK_MARK.pattern}|^(?:image|img)[-_ .]|[-_ .](?:image|img|rgb|sat|leftimg8bit|l|m|manual\d|training|test)$"
    r"|\.(?:jpe?g|png|tiff?|bmp|webp)$"
)
_BY_PRODUCT = re.compile(r"instance|panoptic|colou?r|overlay|visuali[sz]|(?<![a-z])vi[sz](?![a-z])")
_MOST_SETS = 8
"""More folders of masks than these are parts of one set, such as one for each patient."""

NO_MASK, OTHER, SURE, LIKELY = range(4)
"""What a folder's name says that it holds. `OTHER` is maps of instances or depth, and drawn-on pictures."""


@lru_cache(maxsize=4096)
def folder_rank(folder: str) -> int:
    return next((rank for rank, words in enumerate(_RANKS, 1) if words.search(folder.lower())), NO_MASK)


def holds_pictures(folder: str) -> bool:
    own = posixpath.basename(folder)
    return bool(_IS_PICTURES.search(folder.lower())) or (split_and_rest(own)[0] >= 0 and not subject(own))


def folder_ranks(paths: TextColumn, top: str) -> Ints:
    """Return what each path's folders say that they hold. The name of their common folder `top` is ignored."""
    return np.fromiter((folder_rank(folder[len(top) :]) for folder in _folders_of(paths)), np.int8, len(paths))


def _folders_of(paths: TextColumn) -> list[str]:
    return [path.rpartition("/")[0] for path in paths]


def _may_have_masks(paths: TextColumn) -> bool:
    """Test a sample of the paths for masks. It takes runs of neighbours, since a mask may sort next to its image."""
    starts = np.arange(0, len(paths), max(3, len(paths) // 200))
    some = paths[np.minimum(starts[:, None] + np.arange(3), len(paths) - 1).ravel()]
    return bool(folder_ranks(some, common_folder(some)).any() or are_marked(some).any())


def are_marked(paths: TextColumn) -> Mask:
    """Return a mask of the names that say they are masks, as `7_mask.png` and `7_mask_2.png` do."""
    names = (stem(posixpath.basename(path)) for path in paths)
    marks = (_MASK_MARK.search(name) or _MASK_MARK.search(re.sub(r"[-_ ]\d+$", "", name)) for name in names)
    return np.fromiter(map(bool, marks), bool, len(paths))


class Pairing(NamedTuple):
    images: Listing
    masks: Listing
    found: Ints
    """Each image's mask, or -1."""


def pairings(every: Listing, only_telling: bool) -> Iterator[tuple[Pairing, bool]]:
    """Yield the ways to divide files into images and masks, the likeliest first, and whether a folder says `masks`.

    With `only_telling`, the images' folders or the masks' names must show that the two are not classes.
    """
    if only_telling and not _may_have_masks(every.names):
        return
    top = common_folder(every.names)
    ranks = folder_ranks(every.names, top)
    for rank in (SURE, LIKELY, NO_MASK):
        is_mask = ranks == rank if rank else (ranks == rank) & are_marked(every.names)
        images, masks = every.take(~is_mask & (ranks == NO_MASK)), every.take(is_mask)
        if not len(masks):
            continue
        found = match(images.names, masks.names)
        # Where two folders have a mask for one image, its name means both, and so neither.
        for rival in competing_sets(images, masks, top) if rank and (found < 0).any() else ():
            if (rival.found >= 0).sum() > (found >= 0).sum():
                masks, found = rival.masks, rival.found
        if not (found >= 0).any():
            continue
        are_pictures = all(holds_pictures(folder[len(top) :]) for folder in set(_folders_of(images.names)))
        first = int(np.argmax(found >= 0))
        lie_together = posixpath.dirname(images.names[first]) == posixpath.dirname(masks.names[int(found[first])])
        if not only_telling or are_pictures or (lie_together and 2 * (found >= 0).sum() >= len(masks)):
            yield Pairing(images, masks, found), rank == SURE


class MaskSet(NamedTuple):
    """The masks in folders of one name, such as `train/masks` and `test/masks`."""

    folders: list[str]
    masks: Listing
    found: Ints
    """Each image's mask, or -1."""

    @property
    def is_by_product(self) -> bool:
        """Whether its name says that it holds instance ids, or colours for viewing."""
        return bool(_BY_PRODUCT.search(posixpath.basename(self.folders[0]).lower()))


def competing_sets(images: Listing, masks: Listing, top: str) -> list[MaskSet]:
    """Return the sets of `masks` that compete, by having masks for the same images."""
    folders = _folders_of(masks.names)
    if len(distinct := set(folders)) < 2:
        return []
    shared = {part for folder in set(_folders_of(images.names)) for part in folder.split("/")}
    homes = {folder: _set_of(folder, top, shared, is_whole=True) for folder in distinct}
    if len({name for name, _ in homes.values()}) > _MOST_SETS:
        homes = {folder: _set_of(folder, top, shared, is_whole=False) for folder in distinct}
    if not 1 < len(names := sorted({name for name, _ in homes.values()})) <= _MOST_SETS:
        return []
    sets = []
    for name in names:
        own = masks.take(np.array([homes[folder][0] == name for folder in folders]))
        places = sorted({place for other, place in homes.values() if other == name})
        sets.append(MaskSet(places, own, match(images.names, own.names)))
    is_contested = np.sum([each.found >= 0 for each in sets], axis=0) > 1
    return [each for each in sets if (is_contested & (each.found >= 0)).any()]


def _set_of(folder: str, top: str, shared: set[str], is_whole: bool) -> tuple[str, str]:
    """Return the name of a folder's set of masks, and the folder above it that holds nothing else.

    The name begins where the path first speaks of masks, and ends there unless `is_whole`. Splits are no part of it,
    and neither are the `shared` names of the images' own folders.
    """
    parts, skipped = folder.split("/"), len(top.split("/")) if top else 0
    first = next((at for at in range(skipped, len(parts)) if folder_rank(parts[at])), len(parts))
    below = range(first + 1, len(parts) if is_whole else 0)
    own = [first, *(at for at in below if parts[at] not in shared and split_and_rest(parts[at])[0] < 0)]
    words = (word for at in own for part in parts[at : at + 1] for word in split_and_rest(part)[1])
    return " ".join(words), "/".join(parts[: own[-1] + 1])


def match(images: TextColumn, masks: TextColumn) -> Ints:
    """Return each image's mask, or -1: from the matching folder, or else from anywhere.

    Ambiguous names match nothing.
    """
    found = _match(images, masks, _plain_folder)
    return found if (found >= 0).any() else _match(images, masks, lambda _: "")


@lru_cache(maxsize=4096)
def _plain_folder(folder: str) -> str:
    """Return a folder's path without words such as `images`: `train` for `images/train` and `train_masks`."""
    return "/".join(filter(None, _ANY_KIND.sub("", folder.lower()).split("/")))


def _match(images: TextColumn, masks: TextColumn, place: Callable[[str], str]) -> Ints:
    def spelt(paths: TextColumn, is_bare: bool) -> TextColumn:
        pairs = (stem(path).rpartition("/") for path in paths)
        return TextColumn.of(
            f"{place(folder)}/{_ANY_MARK.sub('', name) if is_bare else name}" for folder, _, name in pairs
        )

    found = np.full(len(images), -1)
    for image_is_bare, mask_is_bare in ((False, False), (False, True), (True, True)):
        lone, free = np.flatnonzero(found < 0), np.setdiff1d(np.arange(len(masks)), found)
        if len(lone) and len(free):
            places = find_unique(spelt(images[lone], image_is_bare), spelt(masks[free], mask_is_bare))
            found[lone] = np.append(free, -1)[places]
    return found
