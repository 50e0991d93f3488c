"""Proposes a description for plain folders: their splits, their classes, and groups for patients or videos."""

import posixpath
import re
from collections.abc import Collection, Sequence

import numpy as np

from pixmill.base.display import counted, examples, natural_key, printable, quoted
from pixmill.settings.recipe import SPLITS
from pixmill.sources.description.patterns import escape
from pixmill.sources.description.syntax import Description
from pixmill.sources.fs.tree import Tree
from pixmill.sources.proposers.draft import Draft, Mark, cover, exclusions, filled_folders
from pixmill.sources.proposers.folder_kinds import PATIENT, holds_meta_files, is_plain
from pixmill.sources.proposers.levels import Layout
from pixmill.sources.proposers.mask_pairs import stray_masks
from pixmill.sources.report import Ambiguity, Risk, first_few
from pixmill.sources.request import Request
from pixmill.sources.roots import Root

_FRAME = re.compile(r"(?i)(?:.*frame|img|image|im|in)?[-_ ]?0{2,}[01]\.\w+")
_SLICE = re.compile(r"(?:^|/)([^/]*[0-9]{3}[^/]*)/\1[-_]0*[01]0?\.\w+$")
"""The first in name order of files that are counted after their folder's id."""
_MOST_JUDGED = 12


def draft_of(root: Root, layout: Layout, request: Request, is_relabelled: bool) -> Draft:
    """Return the draft for a layout of folders. `is_relabelled` says that the labels will come from elsewhere."""
    tree, report, shown = root.tree, request.report, printable(root.path)
    meanings, filled = layout.meanings, filled_folders(root.tree)
    is_out = np.array([bool(meaning.left_out) for meaning in meanings], bool)[tree.folder_of]
    for reason in sorted({meanings[number].left_out for number in filled} - {""}):
        names = tree.paths[np.array([meaning.left_out == reason for meaning in meanings])[tree.folder_of]]
        report.warnings.append(f"{shown}: left out {counted(len(names), 'image')} {reason}: {first_few(names)}")
    if request.recipe.layout != "classes" and not request.labels:
        is_out |= stray_masks(root, is_out, request)
    kept = [number for number in filled if not meanings[number].left_out]
    marks = {tree.folders[n]: Mark(meanings[n].split, meanings[n].depth, meanings[n].token) for n in kept}
    images = sorted(((mark.tag, pattern) for mark, pattern in cover(marks)), key=lambda pair: pair[0] % 4)  # type: ignore[operator]
    draft = Draft(root, "folders", "fits no other layout", images or [(-1, "**")], is_plain=True)  # type: ignore[arg-type]
    empty = [
        folder for folder, own in zip(tree.folders, meanings, strict=True) if own.name is None and _is_aside(folder)
    ]
    draft.keys = {"exclude": exclusions(tree, is_out), "strip": "/".join(layout.wrapper)}
    if layout.wrapper:
        advice = "" if layout.classes or is_plain(layout.wrapper[-1]) else "; if it is a class, name it in --classes"
        report.notes.append(f"{shown}: skipped the wrapper folder {quoted(draft.keys['strip'] + '/')}{advice}")
    if not any(mark.depth >= 0 for mark in marks.values()):
        return draft
    draft.keys["exclude"] += [f"{escape('/'.join(folder))}/**" for folder in empty if _is_bare(tree, folder)]
    target: Description = {"kind": "class", "from": "{class}"}
    if layout.classes - {meanings[number].name for number in kept} and len(tree.others):
        target["classes"] = sorted(layout.classes, key=natural_key)  # A folder that holds no image keeps its id.
    draft.keys["targets"] = {"label": target}
    if bare := [number for number in kept if meanings[number].name is None]:
        target["missing"] = "keep"
        # A split folder with no class folders at all is a contest's test set, so its images need no warning.
        labelled = {-1, *(mark.tag for mark in marks.values() if mark.depth >= 0)}
        strays = tree.paths[np.isin(tree.folder_of, [n for n in bare if meanings[n].split in labelled]) & ~is_out]
        if len(strays) and not is_relabelled:
            told = f"{counted(len(strays), 'image')} outside its class folders, kept with label -1"
            report.warnings.append(f"{shown} has {told}: {first_few(strays)}")
    return draft


def _is_aside(folder: Sequence[str]) -> bool:
    return bool(folder) and (holds_meta_files(folder[-1]) or is_plain(folder[-1]))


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
    if (patients := {*filter(re.compile(PATIENT).fullmatch, names)}) and patients.isdisjoint(classes):
        request.report.notes.append("kept the images in each patient's or video's folder in one split")
        start = "(?:^|/)" if not is_stated and max(splits) <= 0 else f"^(?:{SPLITS[0]})?/(?:.*?/)?"
        return {
            "from": "{folder}" if start[0] == "(" else "{split}/{folder}",
            "regex": f"(?i){start}({PATIENT[4:]})(?:/|$)",
        }
    if is_stated or request.recipe.group_by or not (videos := [folder for tree in trees for folder in _videos(tree)]):
        return None
    if classes and not any(posixpath.basename(folder) in classes for folder in videos):
        request.report.notes.append("kept the frames in each video's folder in one split")
        return "{folder}"
    if not classes and not all(draft.is_plain for draft in drafts):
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
