"""Proposes descriptions where one file has the boxes of many images: COCO, labelling tools' exports, and tables."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.sources.description.patterns import escape
from pixmill.sources.description.schema import COCO_KEYS, OBJECT_KEYS
from pixmill.sources.description.syntax import Description
from pixmill.sources.detection import box_table
from pixmill.sources.detection.box_file import BoxFile
from pixmill.sources.fs import access
from pixmill.sources.interpreter.boxes import document_key, document_of, locate
from pixmill.sources.naming import from_root
from pixmill.sources.paths import common_folder, is_below, parents, relative, stem
from pixmill.sources.proposers.draft import Draft
from pixmill.sources.proposers.lookup import DiskLookup, Lookup, candidates
from pixmill.sources.proposers.pairs import image_patterns, splits_by_folder, wrapper_of
from pixmill.sources.proposers.sidecars import kind_of_shapes
from pixmill.sources.request import Request
from pixmill.sources.roots import MAX_FILE_BYTES, Root
from pixmill.sources.split_words import split_of_file, split_of_folder

FORMATS = ("coco", "cvat", "label-studio", "fiftyone", "createml", "keras", "csv")
"""If a source has several of these formats, the first is read."""
_SUFFIXES = (b".json", b".xml", b".csv", b".tsv", b"annotations.txt")
_CLASS_LIST = re.compile(r"(?i)(?:class-descriptions[^/]*\.csv|classes\.(?:csv|txt))$")
_HEAD_BYTES = 1 << 13
_SAMPLED = 16

Document = tuple[Root, str, BoxFile]
"""An annotation file's root, format and content."""


def format_of(root: Root, name: str, request: Request) -> str | None:
    """Return a file's format by a few words alone. A table may yet turn out to hold no boxes."""
    ending = name.lower().rpartition(".")[2]
    is_large_table = (
        ending in ("csv", "tsv", "txt")
        and root.is_folder
        and access.is_file(root.path / name)
        and access.stat(root.path / name).size > 1 << 20
    )
    raw = access.read_head(root.path / name, 2 * _HEAD_BYTES) if is_large_table else root.read(name)
    plain = raw.replace(b"\0", b"") if b"\0" in raw[:64] else raw

    def has(*words: bytes) -> bool:
        return all(word in plain for word in words)

    if ending == "json":
        key = COCO_KEYS.get(request.recipe.task)
        forms = {
            "coco": has(b'"images"', b'"annotations"') and (has(b'"bbox"') or (bool(key) and has(f'"{key}"'.encode()))),
            "label-studio": has(b'"rectanglelabels"') or has(b'"polygonlabels"'),
            "fiftyone": has(b'"bounding_box"', b'"labels"') and not has(b'"_cls"'),
            "createml": has(b'"coordinates"', b'"annotation', b'"label"', b'"image'),
        }
        return next((form for form, fits in forms.items() if fits), None)
    if ending == "xml" and has(b"<annotations") and re.search(rb"<(?:box|polygon|mask|ellipse)\s", plain):
        return "cvat"
    if ending == "txt" and re.search(rb"\.[A-Za-z]{3,4} (?:[\d.]+,){4}\d+\s", plain[:_HEAD_BYTES] + b"\n"):
        return "keras"
    return "csv" if ending in ("csv", "tsv") and re.search(box_table.SIGN, plain[:_HEAD_BYTES]) else None


def load(root: Root, name: str, request: Request, form: str | None = None) -> Document | None:
    if not (form := form or format_of(root, name, request)):
        return None
    if request.recipe.task in COCO_KEYS and form != "coco":
        return None
    file = document_of(root, name, form, request.recipe.task, request.recipe.source)
    return (root, form, file) if file else None


def load_named(files: Iterable[tuple[Root, str]], request: Request) -> dict[tuple[Root, str], Document]:
    """Return the files of boxes among those that the user named. A table with one row an image gives classes."""
    found = {each: document for each in files if (document := load(*each, request))}
    is_asked = request.recipe.task == "crops" or request.known_classes or request.kind == "boxes"
    for _, form, file in found.values():
        if is_asked or form != "csv" or _has_several(file) or file.path.endswith("_annotations.csv"):
            return found
    return {}


def propose_named(documents: Sequence[Document], roots: Sequence[Root], request: Request) -> list[Draft]:
    """Return drafts for the files of boxes that the user named, with the images in `roots` or else near them."""
    if len(roots) > 1:
        raise UsageError("files of boxes go with one folder or archive of images; pass that one, or the files alone")
    if request.masks:
        raise UsageError(f"{printable(request.masks[0])} and {documents[0][2].shown} both give masks; keep one")
    return propose(roots[0], documents, request, are_named=True) if roots else _propose_alone(documents, request)


def _has_several(table: BoxFile) -> bool:
    return len(np.unique(table.owners)) < len(table.owners)


def propose_found(root: Root, forms: Sequence[str], request: Request) -> list[Draft]:
    """Return drafts for the first of `forms` that a source holds."""
    files = [candidates(root, (end,)) for end in (_SUFFIXES if len(forms) > 1 else [b".json"])]
    names = sorted(name for each in files for name in each.names[each.sizes <= MAX_FILE_BYTES])
    if not root.is_folder:
        root.load(names)
    if key := OBJECT_KEYS.get(request.recipe.task):
        # Many tools write the key with an empty list beside each box.
        shape = re.compile(rb'"%b"\s*:\s*(?:\{|\[\s*[^]\s])' % key.encode())
        names = [name for name in names if shape.search(root.read(name).replace(b"\0", b""))]
    # COCO's own folder also has keypoint, stuff and panoptic files about the same images.
    for paths in ([name for name in names if re.search(r"instances[^/]*\.json$", name)], names):
        if found := {path: form for path in paths if (form := format_of(root, path, request)) in forms}:
            break
    else:
        return []
    first = min(found.values(), key=FORMATS.index)
    documents = [each for path, form in found.items() if form == first and (each := load(root, path, request, form))]
    if first == "csv" and not _are_detections([file for *_, file in documents], root):
        return []
    return propose(root, documents, request) if documents else []


def _are_detections(tables: Sequence[BoxFile], root: Root) -> bool:
    """Return whether tables of boxes make a detection set. Class folders with one box an image are classification."""
    kinds = {
        name
        for name in {posixpath.basename(posixpath.dirname(path)) for path in root.tree.paths}
        if split_of_folder(name) < 0
    }
    is_meant = any(map(_has_several, tables)) or len(kinds) < 2
    return is_meant and any((_find_images(root, table, table.path) >= 0).any() for table in tables)


def _propose_alone(documents: Sequence[Document], request: Request) -> list[Draft]:
    """Return drafts for annotation files that were given as the sources. Their images are sought near them."""
    paths = [from_root(root.path / file.path) for root, _, file in documents]
    homes = [_image_folder(DiskLookup(), file, path) for (*_, file), path in zip(documents, paths, strict=True)]
    folders = [posixpath.dirname(path) if home is None else home for home, path in zip(homes, paths, strict=True)]
    top = common_folder([*paths, *(f"{folder}/file" for folder in folders)])
    top = (
        posixpath.dirname(top)
        if posixpath.basename(top) == "images" or split_of_folder(posixpath.basename(top)) >= 0
        else top
    )
    root = request.roots.open(Path("/", top))
    root.cover([relative(f"{folder}/", top).strip("/") for folder in (*folders, *map(posixpath.dirname, paths))])
    moved = []
    for (own, form, file), path in zip(documents, paths, strict=True):
        key = partial(document_key, form=form, kind=request.recipe.task, options=request.recipe.source)
        root.parsed[key(relative(path, top))] = own.parsed.pop(key(file.path))
        file.path = relative(path, top)
        moved.append((root, form, file))
    return propose(root, moved, request)


def _image_folder(lookup: Lookup, document: BoxFile, path: str | None) -> str | None:
    """Return the folder near a file at `path` from which its images' names lead."""
    words = re.sub("(?:valminus)?minival", "val", stem(posixpath.basename(document.path))).split("_")
    own = ["_".join(words[start:]) for start in range(len(words))]
    inner = [*own, *(f"images/{name}" for name in own), "", "images", "data", "JPEGImages"]
    sample = list(document.files[:: max(1, len(document.files) // _SAMPLED)])
    for names in (sample, [*map(posixpath.basename, sample)]):
        for base in [""] if path is None else list(parents(path))[:2]:
            for folder in (lookup.join(base, name) for name in inner):
                if folder is not None and lookup.has_folder(folder):
                    paths = (lookup.join(folder, name) or "" for name in names)
                    if any(lookup.has_file(each) for each in paths if not folder or each.startswith(f"{folder}/")):
                        return folder
    return None


def _find_images(root: Root, document: BoxFile, path: str | None) -> Ints:
    """Return each listed image's index in the root, or -1. Splits may use the same names, so near ones go first."""
    home, best = _image_folder(Lookup(root), document, path), np.full(len(document.files), -1)
    for folder in [home] if home is not None else dict.fromkeys([*list(parents(path or ""))[:2], ""]):
        near = np.flatnonzero(is_below(root.tree.paths, [folder]))
        found = np.append(near, -1)[locate(document.files, root.tree.paths[near])]
        if ((best := max(best, found, key=lambda found: int((found >= 0).sum()))) >= 0).all():
            break
    return best


def propose(root: Root, documents: Sequence[Document], request: Request, are_named: bool = False) -> list[Draft]:
    """Return a part for each file, train first. Where the files `are_named`, their places play no part in the keys."""
    images, kind, drafts = root.tree.paths, kind_of_shapes(request), []
    places = [_find_images(root, file, file.path if home is root else None) for home, _, file in documents]
    listed = np.concatenate(places)
    if (listed < 0).all():
        lost = documents[0][2].files
        raise SourceError(
            f"{documents[0][2].shown}: none of its images is found ({examples(lost, len(lost))}); "
            "pass their folder as SRC, and this file as --labels"
        )
    own, present = [file.path for home, _, file in documents if home is root], images[listed[listed >= 0]]
    top = common_folder([*own * (not are_named), posixpath.join(common_folder(present), "file")])
    top = posixpath.join(posixpath.dirname(top), wrapper_of([posixpath.basename(top) + "/file"])).rstrip("/")
    by_folder = splits_by_folder({*map(posixpath.dirname, present)}, top)
    folders = {*map(posixpath.dirname, images)}
    reason = f"has images and boxes listed in {examples((file.path for *_, file in documents), len(documents))}"
    for (home, form, file), found in zip(documents, places, strict=True):
        if (found < 0).all():
            told = f"{counted(len(found), 'image')} that cannot be found: {examples(file.files, len(found))}"
            request.report.warnings.append(f"{file.shown} lists {told}")
            continue
        patterns = image_patterns(images[found[found >= 0]], top, folders)
        split = split_of_file(Path(file.path if home is root else f"{home.place}/{file.path}"))
        if split >= 0 or len({*by_folder.values()} - {-1}) < 2:
            patterns = [(split, pattern) for _, pattern in patterns]
        target: Description = {"kind": kind, "format": form, "file": escape(file.path)}
        target |= {"root": str(home.path)} if home is not root else {}
        draft = Draft(root, file.kind, reason, patterns, {"strip": top, "targets": {kind: target}}, used={*own})
        if form == "csv":
            options = request.recipe.source
            columns = {
                role: name for role in ("image", "label", "split") if (name := getattr(options, f"{role}_column"))
            }
            target |= {
                key: value
                for key, value in {
                    "columns": columns,
                    "delimiter": options.delimiter,
                    "encoding": options.encoding,
                }.items()
                if value
            }
        if not file.is_ordered and all(name.isdigit() or name.startswith("/") for name in file.classes):
            draft.used |= (lists := {*filter(_CLASS_LIST.search, root.tree.others.names)})
            target |= {"classes": min(lists)} if lists else {}
        drafts.append(draft)
    return sorted(drafts, key=lambda draft: draft.images[0][0] % 4)
