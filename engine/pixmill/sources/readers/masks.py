"""Images with masks: files beside them or under `--masks`, or the outlines of COCO, YOLO or LabelMe."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, printable, quoted
from pixmill.base.errors import SourceError, UsageError
from pixmill.base.faults import Fault
from pixmill.settings.command import Flags
from pixmill.sources.detection import pairing
from pixmill.sources.detection.lookup import Lookup, is_below, keyed, sample_texts
from pixmill.sources.detection.sidecars import MAX_BYTES
from pixmill.sources.detection.split_lists import splits_of
from pixmill.sources.detection.yolo_config import find_config, read_config
from pixmill.sources.detection.yolo_rows import guess_extra, looks_like_rows
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import count_as_read, with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.masks import drawings, joining, matching
from pixmill.sources.masks.class_lists import ClassList, agreed, find_class_list
from pixmill.sources.masks.stated import Held, StatedMasks, without_content
from pixmill.sources.paths import common_folder
from pixmill.sources.readers import coco, yolo
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Request, Source
from pixmill.sources.report import Confidence, Doubt, ScanReport, Stake


class _Pairs(NamedTuple):
    images: Listing
    files: Listing
    """Masks, or else the text files of YOLO or LabelMe."""
    found: Ints
    """Each image's file, or -1."""
    form: str = "mask"
    homes: Sequence[Lookup] = ()
    """Where the files are, if outside the source."""


def claim(source: Source) -> Claim | None:
    request = source.request
    if source.tree is None:
        if request.masks.get(source.path):
            raise UsageError(
                f"{printable(source.path)}: --masks goes with a folder or archive; pass that of the whole set"
            )
        return None
    lookup = Lookup(source.tree, source.path)
    if not request.recipe.has_masks:
        pairs = _beside(lookup, is_asked=False) if request.seeks_boxes else None
        return pairs and _claim(lookup, pairs, Confidence.LIKELY, request)
    if folders := request.masks.get(source.path):
        if request.coco_files:
            raise UsageError(
                f"{printable(folders[0])} and {printable(min(request.coco_files))} both give masks; keep one"
            )
        return _claim(lookup, _named(lookup, folders, request), Confidence.CERTAIN, request)
    pairs = None if request.coco_files else _beside(lookup, is_asked=True) or _sidecars(lookup.images, lookup.others)
    if pairs and pairs.form != "YOLO":  # That reader also knows a data.yaml's splits.
        return _claim(lookup, pairs, Confidence.CERTAIN, request)
    source = copy(source)
    source.request = replace(request, has_tables=False)  # Beside masks, a table gives no labels.
    if found := coco.claim(source) or yolo.claim(source):
        return replace(found, confidence=Confidence.CERTAIN)
    raise SourceError(
        f"{printable(source.path)}: has no masks that are named as its images are, and no outlines of COCO, YOLO or "
        "LabelMe; name the masks' folder with --masks"
    )


def _claim(lookup: Lookup, pairs: _Pairs, confidence: Confidence, request: Request) -> Claim:
    reason = f"has a {pairs.form} file for {counted(int((pairs.found >= 0).sum()), 'image')}"
    request = replace(request, recipe=replace(request.recipe, task="masks"))
    return Claim(confidence, (reason,), partial(_read, lookup, pairs, confidence, request), name=f"{pairs.form} files")


def _beside(lookup: Lookup, is_asked: bool) -> _Pairs | None:
    """Masks among the source's own images. Unasked, their folder must be called so, or nearly every image have one."""
    for pairs, is_sure in matching.pairings(lookup.images, only_telling=not is_asked):
        paired = (pairs.found >= 0).sum()
        if is_asked or (is_sure and 2 * paired >= len(pairs.masks)) or 10 * paired >= 9 * len(pairs.images):
            return _Pairs(*pairs)
    return None


def _sidecars(images: Listing, others: Listing, homes: Sequence[Lookup] = ()) -> _Pairs | None:
    for form, suffix, fits in (
        ("LabelMe", b".json", lambda text: '"shapes"' in text and '"points"' in text),
        ("YOLO", b".txt", lambda text: looks_like_rows(text, 2)),
    ):
        files = with_suffix(others, (suffix,))
        found = matching.match(images.names, files.names)
        if any(map(fits, sample_texts(files.take(found[found >= 0]), MAX_BYTES))):
            return _Pairs(images, files, found, form, homes)
    return None


def _named(lookup: Lookup, folders: Sequence[Path], request: Request) -> _Pairs:
    """Each of `folders` is a folder or archive on the disk, or else a folder in the source."""
    places = {folder: _place_in(lookup, folder) for folder in folders}
    inner = [place for place in places.values() if place is not None]
    homes = [_scanned(folder, request) for folder, place in places.items() if place is None]
    every = lookup.images
    is_mask: Mask = is_below(every.names, inner)
    is_other = matching.folder_ranks(every.names, common_folder(every.names)) != matching.NO_MASK
    if (is_mask | is_other).all():  # The masks lie among the images.
        is_mask &= matching.are_marked(every.names)
    images = every.take(~is_mask & ~is_other)
    masks = Listing.concatenate([every.take(is_mask), *(home.images for home in homes)])
    found = matching.match(images.names, masks.names)
    if (found >= 0).any():
        return _Pairs(images, masks, found, homes=homes)
    others = [lookup.others.take(is_below(lookup.others.names, inner)), *(home.others for home in homes)]
    if pairs := _sidecars(images, Listing.concatenate(others), homes):
        return pairs
    names = [*sorted(masks.names)[:1], *sorted(Listing.concatenate(others).names)[:1]]
    held = f"it has {quoted(names[0])}" if names else "it is empty"
    wanted = quoted(min(images.names)) if len(images) else "none"
    raise SourceError(
        f"{printable(folders[0])}: no file in it is named as an image is ({held}, and the source has {wanted}); "
        "give each mask its image's name, with or without a suffix such as _mask"
    )


def _place_in(lookup: Lookup, folder: Path) -> str | None:
    """The folder's path in the source, or None if it lies outside."""
    if access.kind_of(folder) is None:
        for place in (lookup.join("", str(folder.absolute())), lookup.join("", str(folder))):
            if place is not None and lookup.has_folder(place):
                return place
        raise SourceError(f"{printable(folder)}: no such folder or file; check the path of --masks")
    real, top = Path(access.resolve(folder)), Path(access.resolve(lookup.path))
    place = real.relative_to(top).as_posix() if real.is_relative_to(top) else None
    return "" if place == "." else place if place and lookup.has_folder(place) else None


def _scanned(folder: Path, request: Request) -> Lookup:
    if (tree := Source(folder, request).tree) is None:
        raise SourceError(f"{printable(folder)}: is no folder or archive of masks, and no COCO file; check --masks")
    return Lookup(tree, folder)


def _read(lookup: Lookup, pairs: _Pairs, confidence: Confidence, request: Request) -> Listing:
    report, files, is_mask = request.report, pairs.files, pairs.form == "mask"
    own = () if pairs.homes else files.names
    images = keyed(pairs.images, pairing.dataset_root(chain(pairs.images.names, own)))
    if count := len(lookup.images) - len(images) - len(own) * is_mask:
        report.ignored["in another folder of masks"] += count
    has_spare_files = 2 * np.count_nonzero(pairs.found >= 0) < len(lookup.images)
    if is_mask and has_spare_files and not request.masks.get(lookup.path):
        _doubt_rival_masks(lookup, pairs, request)
    splits, is_unlisted = splits_of(images, lookup, request)
    pairing.tell_unlisted(images.keys[is_unlisted], "", "list of a split", report)
    images, found = replace(images, splits=splits).take(~is_unlisted), pairs.found[~is_unlisted]
    further = joining.further_masks(files.names, pairs.found) if is_mask else {}
    _tell_of_strays(images, pairs, found, [*chain(*further.values())], report)
    lists = (find_class_list(each, report) for each in (lookup, *pairs.homes))
    listed = agreed([*filter(None, lists)])
    if confidence is not Confidence.CERTAIN:
        report.notes.append(f"{printable(lookup.path)}: has masks; to read it without them, pass --task class")
    if is_mask:
        files = _joined(_within_reach(files), files.names, further, request)
        files = Listing.concatenate([files, without_content(Fault.NO_MASK)])
        return replace(images, targets=StatedMasks.of_files(files.take(found), listed))
    count_as_read(files.take(np.unique(pairs.found[pairs.found >= 0])), report)
    texts = pairing.paired_texts(files, found, "", MAX_BYTES)
    if pairs.form == "LabelMe":
        return drawings.from_labelme(images, texts, listed.names if listed else (), report)
    extra = guess_extra(sample_texts(files.take(found[found >= 0]), MAX_BYTES))
    return drawings.from_yolo(images, texts, _yolo_names(lookup, listed, request), extra, request, lacks_are_bare=False)


def _doubt_rival_masks(lookup: Lookup, pairs: _Pairs, request: Request) -> None:
    """Ask which masks are meant where an image has one in several folders.

    For example, DRIVE's `mask` outlines the eye, and two people drew its vessels in `1st_manual` and `2nd_manual`.
    """
    every = lookup.images
    ranks = matching.folder_ranks(every.names, top := common_folder(every.names))
    is_plain = ranks == matching.NO_MASK
    is_marked = is_plain & matching.are_marked(every.names)
    masks = every.take(is_marked | (~is_plain & (ranks != matching.OTHER)))
    taken = pairs.files.names[int(pairs.found.max())]
    rivals = matching.rival_sets(every.take(is_plain & ~is_marked), masks, top)
    rivals = [each for each in rivals if not each.is_by_product or taken in each.masks.names]
    if len(rivals) < 2:
        return
    choices: dict[str, Flags] = {}
    for each in rivals:
        what = f"for {counted(int((each.found >= 0).sum()), 'mask')} like {quoted(min(each.masks.names))}"
        choices[what] = {"masks": [_to_type(lookup, folder, request) for folder in each.folders]}
    folders = examples((each.folders[0] or "." for each in rivals), len(rivals), len(rivals))
    message = f"{printable(lookup.path)}: has masks for the same images in {folders}"
    request.report.doubts.append(Doubt(Stake.ROWS, message, choices))


def _to_type(lookup: Lookup, folder: str, request: Request) -> Path:
    """Return how `--masks` names a folder of the source. A path that is not on the disk is sought in each source."""
    is_only_source = len(request.masks) == 1
    return lookup.path / folder if is_only_source and access.is_folder(lookup.path / folder) else Path(folder)


def _tell_of_strays(images: Listing, pairs: _Pairs, found: Ints, joined: list[int], report: ScanReport) -> None:
    if len(bare := images.keys[found < 0]):
        names = examples(bare[bare.argsort()[:3]], len(bare))
        report.warnings.append(
            f"{counted(len(bare), 'image')} with no {pairs.form} file, or several, rejected: {names}"
        )
    orphans = pairs.files.names[np.setdiff1d(np.arange(len(pairs.files)), np.append(pairs.found, joined))]
    if len(orphans) and pairs.form == "mask":
        report.ignored["masks without an image"] += len(orphans)
        names = examples(orphans[orphans.argsort()[:3]], len(orphans))
        report.warnings.append(f"{counted(len(orphans), 'mask')} with no image of its own: {names}")


def _joined(files: Listing, names: TextColumn, further: dict[int, list[int]], request: Request) -> Listing:
    """Return `files`, with each mask that has `further` ones replaced by their union."""
    if not further:
        return files
    groups = (np.array([first, *others]) for first, others in further.items())
    unions = (joining.join(replace(files.take(rows), keys=names[rows]), request.recipe.max_pixels) for rows in groups)
    firsts, order = np.array([*further]), np.arange(len(files))
    held = replace(Listing.of(Held(), TextColumn.of_bytes(unions)), keys=names[firsts])
    order[firsts] = len(files) + np.arange(len(firsts))
    request.report.notes.append(f"joined the several masks of {counted(len(firsts), 'image')}")
    return Listing.concatenate([files, held]).take(order)


def _within_reach(files: Listing) -> Listing:
    """Masks in a compressed tar lie in another order than their images, and are small, so they are held in memory."""
    if not files.is_streamed().any():
        return files
    order = files.in_reading_order(np.arange(len(files)))
    contents = TextColumn.of_bytes(each if isinstance(each, bytes) else b"" for each in files.take(order).read())
    return replace(Listing.of(Held(), contents[np.argsort(order)]), keys=files.keys)


def _yolo_names(lookup: Lookup, listed: ClassList | None, request: Request) -> Sequence[str] | None:
    if (path := find_config(lookup)) is not None:
        lookup.count_as_read([path], request.report)
        return read_config(lookup, path).names
    return listed.names if listed else yolo.given_names(request)
