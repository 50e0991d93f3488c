"""Proposes a description for plain folders: their splits, their classes, and groups for patients or videos."""

import posixpath
import re
from collections.abc import Collection, Sequence

import numpy as np

from pixmill.base.display import counted, examples, natural_key, printable, quoted
from pixmill.settings.command import AmbiguityError
from pixmill.settings.recipe import SPLITS
from pixmill.sources.description.patterns import escape
from pixmill.sources.description.syntax import Description
from pixmill.sources.fs.tree import Tree
from pixmill.sources.proposers.draft import CLASS, Draft, cover, exclusions, filled_folders, rows_of
from pixmill.sources.proposers.folder_names import PATIENT, is_patient, is_plain
from pixmill.sources.proposers.levels import Layout, is_aside
from pixmill.sources.proposers.mask_pairs import stray_masks
from pixmill.sources.report import Ambiguity, Risk, first_few
from pixmill.sources.request import Request
from pixmill.sources.roots import Root

_FRAME = re.compile(r"(?i)(?:.*frame|img|image|im|in)?[-_ ]?0{2,}[01]\.\w+")
_SLICE = re.compile(r"(?:^|/)([^/]*[0-9]{3}[^/]*)/\1[-_]0*[01]0?\.\w+$")
"""The first in name order of files that are counted after their folder's id."""
_MOST_JUDGED = 12


def layouts_of(roots: Sequence[Root], others: Sequence[Draft], request: Request) -> dict[Root, Layout]:
    """Return the layout of each root. A lone folder in one source is a class if another source has that class."""
    recipe, known = request.recipe, {*(request.recipe.classes or ()), *request.known_classes}

    def layout_of(root: Root) -> Layout:
        try:
            return Layout(root.tree, str(root.path), recipe.layout, known)
        except AmbiguityError:
            if not (request.labels or request.reads_cells or recipe.task == "masks"):
                raise
        message = f"{printable(root.path)} has other folders beside those named after splits, so none is a split"
        request.report.ambiguities.append(Ambiguity(Risk.SPLITS, message, {"to read only those": {"layout": "splits"}}))
        return Layout(root.tree, str(root.path), "classes", known)

    if roots and len(roots) + len(others) > 1:
        known = known.union(*(layout.classes for layout in map(layout_of, roots) if not layout.ambiguity))
        known = known.union(*(rows_of([draft], request).listing.classes for draft in others if draft.is_plain))
    return {root: layout_of(root) for root in roots}


def draft_of(root: Root, layout: Layout, request: Request) -> Draft:
    """Return the draft for a layout of folders."""
    tree, report, shown, meanings = root.tree, request.report, printable(root.path), layout.meanings
    is_out = np.array([bool(meaning.left_out) for meaning in meanings], bool)[tree.folder_of]
    for reason in sorted({meanings[number].left_out for number in filled_folders(tree)} - {""}):
        names = tree.paths[np.array([meaning.left_out == reason for meaning in meanings])[tree.folder_of]]
        report.warnings.append(f"{shown}: left out {counted(len(names), 'image')} {reason}: {first_few(names)}")
    if request.recipe.layout != "classes" and not request.labels:
        is_out |= stray_masks(root, is_out, request)
    kept = {number: meanings[number] for number in filled_folders(tree) if not meanings[number].left_out}
    images = cover({tree.folders[number]: meaning for number, meaning in kept.items()}) or [(-1, "**")]
    keys: Description = {"exclude": exclusions(tree, is_out), "strip": "/".join(layout.wrapper)}
    if layout.wrapper:
        advice = "" if layout.classes or is_plain(layout.wrapper[-1]) else "; if it is a class, name it in --classes"
        report.notes.append(f"{shown}: skipped the wrapper folder {quoted(keys['strip'] + '/')}{advice}")
    if any(meaning.name for meaning in kept.values()):
        pairs = zip(tree.folders, meanings, strict=True)
        aside = [folder for folder, own in pairs if folder and not own.name and is_aside(folder[-1])]
        keys["exclude"] += [f"{escape('/'.join(folder))}/**" for folder in aside if _is_bare(tree, folder)]
        target: Description = {"kind": "class", "from": CLASS}
        keys["targets"] = {"label": target}
        if layout.classes - {meaning.name for meaning in kept.values()} and len(tree.others):
            target["classes"] = sorted(layout.classes, key=natural_key)  # A folder that holds no image keeps its id.
        target |= {"missing": "keep"} if not all(meaning.name for meaning in kept.values()) else {}
        # A split folder with no class folders at all is a contest's test set, so its images need no warning.
        labelled = {-1, *(meaning.split for meaning in kept.values() if meaning.name)}
        bare = [number for number, meaning in kept.items() if not meaning.name and meaning.split in labelled]
        is_relabelled = request.labels or request.recipe.source.label_pattern or request.reads_cells
        if bare and not is_relabelled and len(strays := tree.paths[np.isin(tree.folder_of, bare) & ~is_out]):
            told = f"{counted(len(strays), 'image')} outside its class folders, kept with label -1"
            report.warnings.append(f"{shown} has {told}: {first_few(strays)}")
    return Draft(root, "folders", "fits no other layout", images, keys, is_plain=True)


def _is_bare(tree: Tree, folder: tuple[str, ...]) -> bool:
    start = ("/".join(folder) + "/").encode(errors="surrogateescape")
    return not any(re.search(re.escape(start), files.blob.data) for files in (tree.paths, tree.others.names))


def grouping(drafts: Sequence[Draft], classes: Collection[str], request: Request) -> Description | str | None:
    """Return the `group` that keeps each patient or video in one split, if the folders show any.

    What a source puts in val or test is never divided, so it gets no group: many sets number each split from 1.
    """
    trees = [root.tree for root in dict.fromkeys(draft.root for draft in drafts if "format" not in draft.keys)]
    splits = {split for draft in drafts for split, _ in draft.images}
    is_stated = min(splits) >= 0 or any("split" in draft.keys for draft in drafts)
    names = {name for tree in trees for folder in tree.folders for name in folder}
    if (patients := {*filter(is_patient, names)}) and patients.isdisjoint(classes):
        request.report.notes.append("kept the images in each patient's or video's folder in one split")
        if is_stated or max(splits) > 0:
            text, start = "{split}/{folder}", f"^(?:{SPLITS[0]})?/(?:.*?/)?"
        else:
            text, start = "{folder}", "(?:^|/)"
        return {"from": text, "regex": f"(?i){start}({PATIENT})(?:/|$)"}
    if is_stated or request.recipe.group_by or not (videos := [folder for tree in trees for folder in _videos(tree)]):
        return None
    has_labels = any(draft.is_plain and draft.target for draft in drafts)
    if has_labels and not any(posixpath.basename(folder) in classes for folder in videos):
        request.report.notes.append("kept the frames in each video's folder in one split")
        return "{folder}"
    if not has_labels and not all(draft.is_plain for draft in drafts):
        message = (
            f"the folders {examples(videos, len(videos))} may each hold a video or a scan, which must not be divided"
        )
        request.report.ambiguities.append(
            Ambiguity(Risk.SPLITS, message, {"to keep each in one split": {"group_by": "^(.*)/"}})
        )
    return None


def _videos(tree: Tree) -> list[str]:
    """Return some folders, if the files in each count up from 0 or 1 as frames do."""
    numbers = filled_folders(tree)
    found = []
    for number in numbers[:: len(numbers) // _MOST_JUDGED + 1] if len(numbers) > 3 else ():
        names = tree.paths[tree.folder_of == number]
        is_frame = _FRAME.fullmatch(posixpath.basename(first := min(names))) and len(tree.folders[number]) > 1
        if len(names) < 2 or not (is_frame or _SLICE.search(first)):
            return []
        found.append("/".join(tree.folders[number]))
    return found if len({*map(posixpath.basename, found)}) > 2 else []
