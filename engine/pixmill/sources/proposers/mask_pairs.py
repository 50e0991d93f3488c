"""Proposes a description for images with mask files, which are in the source or under `--masks`."""

import posixpath
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.command import Flags
from pixmill.sources.description.syntax import Description
from pixmill.sources.fs import access
from pixmill.sources.paths import common_folder, is_below, stem
from pixmill.sources.proposers import mask_names as matching
from pixmill.sources.proposers.draft import Draft, exclusions
from pixmill.sources.proposers.flat_images import flat_masks, look_at
from pixmill.sources.proposers.mask_names import Pairing
from pixmill.sources.proposers.pairs import image_patterns, split_lists, templates, wrapper_of
from pixmill.sources.report import Ambiguity, Risk, first_few
from pixmill.sources.request import Request
from pixmill.sources.roots import Root

_NUMBER = re.compile(r"(?<=[a-zA-Z])[-_ ]\d+$")
_MOST_LISTS = 16


def _by_pixels(root: Root) -> Pairing | None:
    if "flat" not in root.parsed:
        every = root.tree.images
        found = root.parsed["flat"] = flat_masks(every) if len(every) > 3 else None
        if found is not None:
            is_mask = np.isin(np.arange(len(every)), found)
            root.parsed["flat"] = Pairing(
                every.take(~is_mask),
                every.take(is_mask),
                np.where(found < 0, -1, np.cumsum(is_mask)[found] - 1)[~is_mask],
            )
    pairing: Pairing | None = root.parsed["flat"]
    return pairing


def propose(root: Root, request: Request) -> Draft | None:
    """Return a draft if the root has mask files.

    Without `--task masks`, their folder must say so or nearly every image have one.
    """
    is_asked = request.recipe.task == "masks"
    for pairs, is_sure in matching.pairings(root.tree.images, only_telling=not is_asked):
        paired = (pairs.found >= 0).sum()
        if is_asked or (is_sure and 2 * paired >= len(pairs.masks)) or 10 * paired >= 9 * len(pairs.images):
            if 2 * paired < len(root.tree.paths):
                _check_competing_masks(root, pairs, request)
            return _draft(root, pairs, root, request)
    flat = _by_pixels(root)
    if flat and (is_asked or all(map(matching.holds_pictures, {*map(posixpath.dirname, flat.images.names)}))):
        if not is_asked and 10 * (flat.found >= 0).sum() < 7 * len(flat.images):
            return None
        return _draft(root, flat, root, request)
    return None


def stray_masks(root: Root, is_out: Mask, request: Request) -> Mask:
    """Return the masks among a plain source's images, which must not be trained on, and record an ambiguity."""
    names, report = root.tree.paths, request.report
    named = next((pairs for pairs, _ in matching.pairings(root.tree.images, only_telling=True)), None)
    flat = None if named or is_out.any() or request.known_classes else _by_pixels(root)
    if not (pairs := named or flat):
        return np.zeros(len(names), bool)
    is_mask = np.isin(names.hashes(), pairs.masks.names.hashes()) & ~is_out
    message = f"{printable(root.path)} has masks for {counted(int((pairs.found >= 0).sum()), 'image')}"
    choices: dict[str, Flags] = {"for the masks": {"task": "masks", "label_column": None}}
    if flat and request.kind is None and not request.recipe.source.label_column:
        choices |= {
            "for the images without the masks": {"task": "class"},
            "to take all for images": {"layout": "classes"},
        }
        report.ambiguities.append(Ambiguity(Risk.ROWS, f"{message}, such as {first_few(names[is_mask])}", choices))
    elif request.is_open:
        report.ambiguities.append(Ambiguity(Risk.LABELS, message, choices))
    if is_mask.any() and (flat or matching.are_marked(names[is_mask]).all()):
        told = f"{counted(int(is_mask.sum()), 'mask')}, which --layout classes keeps: {first_few(names[is_mask])}"
        report.warnings.append(f"left out {told}")
        return is_mask
    return np.zeros(len(names), bool)


def named_places(root: Root, folders: Sequence[Path], request: Request) -> tuple[Root, list[str]]:
    """Return the root that holds the folders of `--masks`, and their paths in it."""
    places = {folder: _place_in(root, folder) for folder in folders}
    if None not in places.values():
        return root, [place or "" for place in places.values()]
    if len(folders) == 1:
        return request.roots.open(folders[0]), [""]
    paths = [access.resolve(folder).replace("\\", "/") for folder in folders]
    if not all(map(access.is_folder, folders)):
        raise SourceError(
            f"{printable(folders[1])}: one source takes several --masks only as folders; unpack the archives"
        )
    home = request.roots.open(top := posixpath.commonpath(paths))
    home.cover(inner := [path[len(top) :].strip("/") for path in paths])
    return home, inner


def _place_in(root: Root, folder: Path) -> str | None:
    ways = root.tree.folder_paths()
    if access.kind_of(folder) is None:
        inside = folder.relative_to(root.path) if root.path in folder.parents else folder
        if inside.as_posix() not in ways:
            raise SourceError(f"{printable(folder)}: no such folder or file; check the path of --masks")
        return inside.as_posix()
    real, top = Path(access.resolve(folder)), Path(access.resolve(root.path))
    place = "/".join(real.relative_to(top).parts) if real.is_relative_to(top) else None
    return place if place in ways else None


def propose_named(root: Root, home: Root, places: Sequence[str], request: Request) -> Draft | None:
    """Return a draft for the masks below `places` in `home`."""
    every = root.tree.images
    is_mask: Mask = is_below(every.names, places if home is root else ())
    is_other = matching.folder_ranks(every.names, common_folder(every.names)) != matching.NO_MASK
    if home is root and (is_mask | is_other).all():  # The masks lie among the images.
        is_mask &= matching.are_marked(every.names)
    images = every.take(~is_mask & ~is_other)
    masks = every.take(is_mask) if home is root else home.tree.images.take(is_below(home.tree.paths, places))
    if ((found := matching.match(images.names, masks.names)) >= 0).any():
        return _draft(root, Pairing(images, masks, found), home, request)
    flat = _by_pixels(root) if home is root else None
    return flat and _draft(root, flat, home, request)


def _draft(root: Root, pairs: Pairing, home: Root, request: Request) -> Draft:
    images, masks, found = pairs
    top = wrapper_of(chain(images.names, masks.names if home is root else ()))
    has_several = _has_further(masks.names, found)
    target: Description = {"kind": "masks", "file": templates(images.names, masks.names, found, has_several)}
    target |= {"root": str(home.path)} if home is not root else {}
    some = np.flatnonzero(found >= 0)[:: len(found) // 3 + 1]
    ours, theirs = look_at(images, some.tolist()), look_at(masks, found[some].tolist())
    looks = [(ours.get(row), theirs.get(int(found[row]))) for row in some.tolist()]
    if all(
        image and mask and sorted(image.size) != sorted(mask.size) and image.has_shape_of(mask) for image, mask in looks
    ):
        target["resize"] = "true"
        request.report.notes.append(
            f"{printable(root.path)}: its masks are at another scale, and are fitted to the images"
        )
    reason = f"has a mask file for {counted(int((found >= 0).sum()), 'image')}"
    draft = Draft(
        root,
        "mask files",
        reason,
        image_patterns(images.names, top),
        lists=split_lists(root, images.names, "Segmentation"),
    )
    is_out = ~np.isin(root.tree.paths.hashes(), images.names.hashes())
    draft.keys = {"exclude": exclusions(root.tree, is_out), "strip": top, "targets": {"mask": target}}
    with_class_list(draft, home)
    return draft


def with_class_list(draft: Draft, home: Root) -> None:
    """Name the file that lists the masks' classes. One that states values goes before one that has only names."""
    from pixmill.sources.masks.class_lists import FILE_NAME, agreed, parse

    for root in dict.fromkeys([home, draft.root]):
        paths = sorted(filter(FILE_NAME.search, root.tree.others.names))[:_MOST_LISTS]
        lists = {path: found for path in paths if (found := parse(root.text(path), root.shown(path)))}
        if lists := {path: found for path, found in lists.items() if found.values} or lists:
            agreed([*lists.values()])
            draft.target.setdefault("classes", min(lists))
            draft.used |= lists.keys()


def _has_further(names: TextColumn, found: Ints) -> bool:
    """Return whether some masks only add a number to the name of one that has an image, as `7_mask_1.png` does."""
    free = names[np.setdiff1d(np.arange(len(names)), found)]
    bases = {_NUMBER.sub("", stem(name)) for name in free[matching.are_marked(free)] if _NUMBER.search(stem(name))}
    return bool(bases) and not bases.isdisjoint(map(stem, names[found[found >= 0]]))


def _check_competing_masks(root: Root, pairs: Pairing, request: Request) -> None:
    """Ask which masks are meant where an image has one in several folders.

    For example, DRIVE's `mask` outlines the eye, and two people drew its vessels in `1st_manual` and `2nd_manual`.
    """
    every = root.tree.images
    ranks = matching.folder_ranks(every.names, top := common_folder(every.names))
    is_plain = ranks == matching.NO_MASK
    is_marked = is_plain & matching.are_marked(every.names)
    masks = every.take(is_marked | (~is_plain & (ranks != matching.OTHER)))
    taken = pairs.masks.names[int(pairs.found.max())]
    rivals = matching.competing_sets(every.take(is_plain & ~is_marked), masks, top)
    rivals = [each for each in rivals if not each.is_by_product or taken in each.masks.names]
    if len(rivals) < 2:
        return
    is_alone = len(request.command.paths) <= 2  # A path that is not on the disk is sought in each source.
    choices: dict[str, Flags] = {}
    for each in rivals:
        what = f"for {counted(int((each.found >= 0).sum()), 'mask')} like {quoted(min(each.masks.names))}"
        choices[what] = {
            "masks": [root.path / own if is_alone and root.is_folder else Path(own) for own in each.folders]
        }
    folders = examples((each.folders[0] or "." for each in rivals), len(rivals), len(rivals))
    request.report.ambiguities.append(
        Ambiguity(Risk.ROWS, f"{printable(root.path)}: has masks for the same images in {folders}", choices)
    )
