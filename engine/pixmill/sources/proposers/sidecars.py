"""Proposes descriptions where each image has a text file: YOLO, VOC, KITTI, LabelMe, captions or tags."""

import math
import posixpath
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.errors import SourceError
from pixmill.sources.description.schema import OBJECT_KEYS
from pixmill.sources.description.syntax import Description
from pixmill.sources.detection import kitti_file
from pixmill.sources.detection.yolo_rows import looks_like_rows
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.interpreter.boxes import MAX_BYTES
from pixmill.sources.labels import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.naming import label_folder
from pixmill.sources.paths import find, is_below, stem
from pixmill.sources.proposers import mask_names
from pixmill.sources.proposers.draft import Draft, exclusions
from pixmill.sources.proposers.lookup import find_config
from pixmill.sources.proposers.mask_pairs import with_class_list
from pixmill.sources.proposers.pairs import image_patterns, is_convincing, pair, split_lists, templates, wrapper_of
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, sample_texts, texts_of

_SAMPLED = 32
_NAME_FILES = (b"classes.txt", b".names", b"_darknet.labels")
_TEXTS = {"captions": (b".caption", b".txt"), "multilabel": (b".tags", b".txt")}
"""If a source has several of these extensions, the first is read."""


class Form(NamedTuple):
    """A format with an annotation file for each image, and how to recognise it."""

    name: str
    format: str
    suffix: bytes
    folder: str
    """Where the format keeps its files. A few of them there make a source a detection set."""
    has_boxes: Callable[[str], object]


VOC = Form(
    "Pascal VOC",
    "voc",
    b".xml",
    "annotations",
    lambda text: "<annotation" in text.lower() and "<bndbox" in text.lower(),
)
LABELME = Form("LabelMe", "labelme", b".json", "annotations", lambda text: '"shapes"' in text and '"points"' in text)
CREATE_ML = Form(
    "Create ML",
    "createml-each",
    b".json",
    "annotations",
    lambda text: '"coordinates"' in text and '"label"' in text and text.count('"image"') == 1,
)
KITTI = Form("KITTI", "kitti", b".txt", "label_2", kitti_file.ROW.search)
IN_PIXELS = (VOC, LABELME, CREATE_ML, KITTI)
YOLO = Form("YOLO", "yolo", b".txt", "labels", lambda text: looks_like_rows(text, 2))


def kind_of_shapes(request: Request) -> str:
    return request.kind if request.kind in ("masks", "multilabel", *OBJECT_KEYS) else "boxes"


def _draft(root: Root, form: Form, files: Listing, found: Ints, request: Request, home: Root | None = None) -> Draft:
    images, kind = root.tree.paths, kind_of_shapes(request)
    top = wrapper_of(chain(images, files.names[found[found >= 0]] if home in (None, root) else ()))
    is_mask = np.fromiter(
        ("segmentation" in key[len(top) :].lower().rpartition("/")[0] for key in images), bool, len(images)
    ) & (found < 0)
    target: Description = {"kind": kind, "format": form.format, "file": templates(images, files.names, found)}
    target |= {"root": str(home.path)} if home and home is not root else {}
    paired = int((found >= 0).sum())
    reason = f"has a {form.name} file for {counted(paired, 'image')}"
    draft = Draft(root, form.name, reason, image_patterns(images[~is_mask], top), paired=paired)
    draft.keys = {"exclude": exclusions(root.tree, is_mask), "strip": top, "targets": {kind: target}}
    draft.lists = split_lists(root, images, "Segmentation" if kind == "masks" else "Main")
    return draft


def propose_boxes(root: Root, form: Form, request: Request) -> Draft | None:
    """Return a draft if the root has files of `form`, a format with named boxes in pixels."""
    files, images = with_suffix(root.tree.others, (form.suffix,)), root.tree.paths
    if not is_convincing(files.names, len(images), form.folder) or not any(
        map(form.has_boxes, sample_texts(files, MAX_BYTES))
    ):
        return None
    found = pair(images, files.names)
    if not is_convincing(files.names[found[found >= 0]], len(found), form.folder):
        return None
    draft = _draft(root, form, files, found, request)
    draft.used = {*files.names[found[found >= 0]]}
    if form is LABELME:  # It writes no file for an image that was looked at and shows nothing.
        draft.target["missing"] = "background"
    return draft


def propose_outlines(root: Root, home: Root, places: Sequence[str], request: Request) -> Draft | None:
    """Return a draft for masks from the LabelMe or YOLO files below `places` in `home`."""
    others = home.tree.others.take(is_below(home.tree.others.names, places))
    for form in (LABELME, YOLO) if request.masks else (LABELME,):
        files = with_suffix(others, (form.suffix,))
        found = mask_names.match(root.tree.paths, files.names)
        if any(map(form.has_boxes, sample_texts(files.take(found[found >= 0]), MAX_BYTES))):
            draft = _draft(root, form, files, found, request, home)
            draft.reader, draft.used = f"{form.name} files", {*files.names}
            draft.target.update({"classes": config} if form is YOLO and (config := find_config(root)) else {})
            with_class_list(draft, home)
            return draft
    return None


def yolo_pairs(images: TextColumn, files: TextColumn) -> Ints:
    """Return each image's file where YOLO looks for it: under `labels`, or beside the image."""
    stems, parts = TextColumn.of(map(stem, files)), map(posixpath.split, images)
    apart = find((posixpath.join(label_folder(folder), stem(name)) for folder, name in parts), stems)
    return np.where(apart >= 0, apart, find(map(stem, images), stems))


def propose_yolo(root: Root, request: Request) -> Draft | None:
    """Return a draft for YOLO label files with no data.yaml. The user's class names serve if the source has none."""
    texts, images = with_suffix(root.tree.others, (b".txt",)), root.tree.paths
    if not is_convincing(texts.names, len(images), "labels"):
        return None
    is_filled = np.count_nonzero(texts.sizes) > max(_SAMPLED, len(texts) / 2)
    if is_filled and not any(looks_like_rows(text, math.inf) for text in sample_texts(texts, MAX_BYTES)):
        return None  # Pairing a million captions with their images would be for nothing.
    found = yolo_pairs(images, texts.names)
    # Files in other places than YOLO's may well be another format's, in pixels.
    found, most = (found, math.inf) if (found >= 0).any() else (pair(images, texts.names), 1.5)
    if not is_convincing(texts.names[found[found >= 0]], len(found), "labels"):
        return None
    paired = texts.take(np.unique(found[found >= 0]))
    filled = paired.take(paired.sizes > 8)
    sample = texts_of(filled.take(np.sort(filled.names.argsort()[:_SAMPLED])), "", MAX_BYTES)
    votes = [isinstance(text, str) and looks_like_rows(text, most) for _, text in sample]
    has_names = request.rules.label_map or request.rules.classes or request.known_classes
    if 2 * sum(votes) < len(votes) or not (votes or (has_names and not paired.sizes.any())):
        return None
    draft = _draft(root, YOLO, texts, found, request)
    paths = sorted(with_suffix(root.tree.others, _NAME_FILES).names)[:_SAMPLED]
    lists = {tuple(class_name(line.strip()) for line in root.text(path).strip().split("\n")): path for path in paths}
    longest = max(lists, key=len, default=())
    if other := next((path for names, path in lists.items() if names != longest[: len(names)]), None):
        raise SourceError(f"{root.shown(other)} and {root.shown(lists[longest])} list other classes; keep one")
    draft.target.update({"classes": lists[longest]} if any(longest) else {}, missing="background")
    draft.used = {*paired.names, *paths}
    return draft


def propose_texts(root: Root, request: Request) -> Draft | None:
    """Return a draft for captions or tags: `7.jpg` has `7.jpg.txt` or `7.txt`, beside it or in a folder of texts."""
    images = root.tree.paths
    for suffix in _TEXTS.get(request.recipe.task, ()):
        files = with_suffix(root.tree.others, (suffix,))
        found = find(images, TextColumn.of(map(stem, files.names)))
        found = found if (found >= 0).any() or not len(files) else pair(images, files.names)
        sample = [*sample_texts(files, 1 << 20)]
        if any(re.search(r"[^\W\d_]{2}", text) for text in sample) and 20 * (found >= 0).sum() >= max(1, len(found)):
            target: Description = {
                "kind": request.kind,
                "file": templates(images, files.names, found),
                "missing": "keep",
            }
            # Headings and bullets show that a file is one text.
            if request.kind == "captions" and not any(
                re.search(r"(?m):[ \t]*\n|\n[ \t]*(?:[-*•#]+|\d+\.) ", text) for text in sample
            ):
                target["format"] = "lines"
                if any("\n" in text.strip() for text in sample):
                    told = "each line of a text file is a caption; `format: text` in a description keeps a file whole"
                    request.report.notes.append(f"{root.shown('')}: {told}")
            reason = f"has a {suffix.decode()} file for {counted(int((found >= 0).sum()), 'image')}"
            keys = {"targets": {"captions" if request.kind == "captions" else "tags": target}}
            return Draft(
                root, "text files", reason, image_patterns(images, ""), keys, used={*files.names[found[found >= 0]]}
            )
    return None
