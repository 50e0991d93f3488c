"""Reads boxes and outlines: from a file for each image, from files that list many images, or from table cells."""

import posixpath
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn, sorted_distinct
from pixmill.base.display import counted, examples, natural_key, printable
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SourceOptions
from pixmill.sources.description.schema import COCO_KEYS, OBJECT_KEYS, TargetSpec
from pixmill.sources.detection import box_table, coco_file, kitti_file, labelme_file, tool_files, voc_file
from pixmill.sources.detection.box_file import Box, BoxFile, Drawing, read_corners
from pixmill.sources.detection.collector import Collector
from pixmill.sources.detection.yolo_rows import Extra, guess_extra, parse_row, rows_of
from pixmill.sources.interpreter.files import Found
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.join import concatenate
from pixmill.sources.labels import MAX_LABEL, class_name, numbered_classes, whole_number
from pixmill.sources.listing import ClassOrder, Listing
from pixmill.sources.naming import distinct_names
from pixmill.sources.paths import common_folder, find, find_unique, stem
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, sample_texts

MAX_BYTES = 64 << 20
_UPLOAD_MARK = re.compile(r"^[0-9a-f]{8}-")
"""Label Studio puts it before the name of each file that it is given."""
_DOCUMENTS: dict[str, Callable[[str, str, str], BoxFile | None]] = {
    "cvat": tool_files.cvat,
    "label-studio": tool_files.label_studio,
    "fiftyone": tool_files.fiftyone,
    "createml": tool_files.create_ml,
    "keras": box_table.parse_lines,
}
_SIDECARS = {"kitti": kitti_file.parse, "labelme": labelme_file.boxes, "createml-each": tool_files.create_ml_sidecar}
Names = Sequence[str] | dict[str, str] | None
"""The class of each id in turn, or of each code."""


def _sample_of(found: Found) -> Iterator[str]:
    return sample_texts(found.files.take(sorted_distinct(found.numbers)), MAX_BYTES)


def yolo_extra(found: Found, target: TargetSpec, request: Request) -> Extra:
    if target.format == "yolo-pose" or target.kpt_shape:
        return Extra.KEYPOINTS
    if (extra := guess_extra(_sample_of(found))) in (Extra.KEYPOINTS, Extra.SCORE):
        request.report.notes.append(f"took the long rows of the label files to have {extra.value}")
    return extra


def _collector(images: Listing, target: TargetSpec, request: Request) -> Collector:
    """Return the collector for a target's kind, whose objects may have shapes besides their boxes."""
    if target.kind not in OBJECT_KEYS:
        return Collector(images, request)
    from pixmill.sources.detection.objects import OutlineCollector
    from pixmill.sources.detection.poses import PoseCollector

    return (PoseCollector if target.kind == "keypoints" else OutlineCollector)(images, request, target)


def read_yolo(
    images: Listing, found: Found, target: TargetSpec, names: Sequence[str] | None, top: str, request: Request
) -> Listing:
    extra = yolo_extra(found, target, request)
    collector = _collector(images, target, request)
    highest, beyond, has_first = -1, 0, False
    for image, file, text in found.texts(top, MAX_BYTES):
        if isinstance(text, SourceError):
            collector.reject_image(image, text)
            continue
        for line, words in rows_of(text):
            try:
                label, corners = parse_row(words, names, extra)
            except ValueError as error:
                collector.reject(image, file, line, str(error))
                beyond = max(beyond, whole_number(words[0]) or 0)
            else:
                collector.add_row(image, label, corners, file, line, words, extra)
                highest, has_first = max(highest, label), has_first or label == 0
    if names and beyond >= len(names):
        told = f"class ids go up to {beyond:,}, and there are {len(names):,} names"
        if highest >= 0 and not has_first:
            raise SourceError(
                f"{told}. No box has the id 0, so the labels may count from 1 or use COCO's category ids, and every "
                "box would get the wrong name; renumber the labels from 0, or list a name for each id from 0 to "
                f"{beyond:,}"
            )
        request.report.warnings.append(f"{told}; the boxes with no name are left out")
    if names:
        return collector.finish(distinct_names(names), "own")
    return collector.finish(numbered_classes(highest), "number")


def read_sidecars(
    images: Listing, found: Found, target: TargetSpec, names: Names, top: str, request: Request
) -> Listing:
    parse = _SIDECARS.get(target.format) or voc_file.parser([*_sample_of(found)])

    def drawings() -> Iterator[tuple[int, str, Drawing | SourceError]]:
        for image, file, text in found.texts(top, MAX_BYTES):
            try:
                yield image, file, text if isinstance(text, SourceError) else parse(text, printable(file))
            except SourceError as error:
                yield image, file, error

    return _collect(images, drawings(), False, lambda labels: _in_order(labels, names), request)


def read_cells(
    rows: Rows, images: Listing, places: Ints, target: TargetSpec, names: Names, request: Request
) -> Listing:
    """Read a box from each table row. `places` has the index in `images` of each of `rows`, or -1."""
    owners, filled = rows.by_table_row([*target.values, *filter(None, [target.label])])
    labels = filled.pop().column() if target.label else ["object"] * len(owners)
    cells = zip(
        places[owners].tolist(), labels, filled[0].codes.tolist(), *(each.column() for each in filled), strict=True
    )

    def drawings() -> Iterator[tuple[int, str, Drawing]]:
        for image, label, code, *texts in cells:
            if image >= 0 and (words := re.findall(r"[^][()\s,;]+", " ".join(texts))) and words[0].lower() != "nan":
                place = filled[0].place(code) if filled[0].place else target.where
                yield image, "", Drawing(boxes=[Box(place, label, read_corners(words, target.format))])

    return _collect(images, drawings(), target.relative, lambda labels: _classes(labels, names, request), request)


_Classes = tuple[Sequence[str], ClassOrder, Ints]


def _collect(
    images: Listing,
    drawings: Iterable[tuple[int, str, Drawing | SourceError]],
    is_relative: bool,
    classes_of: Callable[[list[str]], _Classes],
    request: Request,
) -> Listing:
    collector, ids = Collector(images, request), dict[str, int]()
    add = collector.add if is_relative else collector.add_pixels
    for image, file, drawing in drawings:
        if isinstance(drawing, SourceError):
            collector.reject_image(image, drawing)
            continue
        collector.declare(image, *drawing.size)
        collector.dropped.update(drawing.dropped)
        for place, label, corners in drawing.boxes:
            if isinstance(corners, str) or not label:
                collector.reject(image, file, place, corners if isinstance(corners, str) else "the box has no class")
            else:
                add(image, ids.setdefault(class_name(label), len(ids)), corners, file, place)
    return collector.finish(*classes_of([*ids]))


def _in_order(labels: Sequence[str], names: Names) -> _Classes:
    own = [] if isinstance(names, dict) else [*(names or ())]
    order = {name: number for number, name in enumerate(dict.fromkeys([*own, *sorted(labels, key=natural_key)]))}
    return [*order], "own" if own else "name", np.array([order[label] for label in labels], np.int64)


def _classes(labels: Sequence[str], names: Names, request: Request) -> _Classes:
    """Return the classes, their order and each label's id.

    Labels may be names, or numbers or codes that `names` names.
    """
    if isinstance(names, dict):
        return _in_order([names.get(label.lower()) or label for label in labels], None)
    numbers = [whole_number(label) for label in labels]
    ids = np.array([number for number in numbers if number is not None and 0 <= number <= MAX_LABEL], np.int64)
    if not 0 < len(ids) == len(labels):
        return _in_order(labels, names)
    if not (by_id := dict(enumerate(names or request.known_classes))):
        return numbered_classes(int(ids.max())), "number", ids
    return distinct_names(by_id.get(number, str(number)) for number in range(max(*by_id, *ids) + 1)), "own", ids


def document_key(name: str, form: str, kind: str, options: SourceOptions) -> Hashable:
    """Return the key of a parsed file in its root. It holds everything that the parsing depends on."""
    of_table = options.delimiter, options.encoding, options.image_column, options.label_column, options.split_column
    return name, form, COCO_KEYS.get(kind, ""), of_table if form == "csv" else ()


def document_of(root: Root, name: str, form: str, kind: str, options: SourceOptions) -> BoxFile | None:
    """Parse a file that lists many images, for a `kind` of target. None for a CSV of anything but boxes."""
    key = document_key(name, form, kind, options)
    if key not in root.parsed:
        parse = _DOCUMENTS.get(form) or partial(coco_file.parse, shape_key=COCO_KEYS.get(kind, ""))
        parse = partial(box_table.parse, options=options) if form == "csv" else parse
        root.parsed[key] = parse(root.text(name, options.encoding if form == "csv" else None), name, root.shown(name))
    document: BoxFile | None = root.parsed[key]
    return document


def locate(listed: TextColumn, paths: TextColumn) -> Ints:
    """Return the index among `paths` of each listed image, or -1.

    Names are tried from the images' common folder and each folder above. If that fails for most of them, unique file
    names are matched.
    """
    top, best = common_folder(paths).split("/"), np.full(len(listed), -1)
    for folder in ("/".join(top[:depth]) for depth in range(len(top), -1, -1)):
        found = find((posixpath.normpath(posixpath.join(folder, name)) for name in listed), paths)
        if ((best := max(best, found, key=lambda found: int((found >= 0).sum()))) >= 0).all():
            return best
    if 2 * (best >= 0).sum() < len(best):
        for ours, theirs in ((str, str), (str, stem), (partial(_UPLOAD_MARK.sub, ""), str)):
            wanted = TextColumn.of(ours(posixpath.basename(name)) for name in listed)
            found = find_unique(wanted, TextColumn.of(theirs(posixpath.basename(path)) for path in paths))
            best = max(best, found, key=lambda found: int((found >= 0).sum()))
    return best


def read_documents(
    images: Listing,
    paths: TextColumn,
    documents: Sequence[tuple[BoxFile, Ints]],
    target: TargetSpec,
    names: Names,
    request: Request,
) -> tuple[Listing, Ints]:
    """Return the images that the documents list, and their indexes. Each document comes with the images it may mean."""
    is_taken, parts, order, report = np.zeros(len(images), bool), [], [], request.report
    places = [np.append(among, -1)[locate(document.files, paths[among])] for document, among in documents]
    for (document, _), found in zip(documents, places, strict=True):
        lost = document.files[found < 0]
        if all((each < 0).all() for each in places):
            raise SourceError(
                f"{document.shown}: none of its images is found ({examples(lost, len(lost))}); "
                "pass their folder as SRC, and this file as --labels"
            )
        if len(lost):
            report.ignored["labelled images that are not there"] += len(lost)
            told = f"{counted(len(lost), 'image')} that cannot be found: {examples(lost, len(lost))}"
            report.warnings.append(f"{document.shown} lists {told}")
        if twice := int(np.count_nonzero(is_taken[found[found >= 0]])):
            report.warnings.append(f"{document.shown} has {counted(twice, 'image')} of an earlier file; left out")
        found[is_taken[found]] = -1
        if len(used := np.unique(found[found >= 0])):
            is_taken[used] = True
            numbers = np.where(found >= 0, np.searchsorted(used, found), -1)
            splits, is_stated = images.splits[used].copy(), (found >= 0) & (document.splits >= 0)
            splits[numbers[is_stated]] = document.splits[is_stated]
            own = replace(images.take(used), splits=splits)
            parts.append(_from_document(document, own, numbers, target, names, request))
            order.append(used)
    return concatenate(parts), np.concatenate(order)


def _from_document(
    document: BoxFile, images: Listing, numbers: Ints, target: TargetSpec, names: Names, request: Request
) -> Listing:
    if target.kind == "masks":
        from pixmill.sources.masks.drawings import from_coco

        return from_coco(document, images, numbers, request.report)
    collector = _collector(images, target, request)
    collector.add_document(document, numbers)
    if len(strays := document.places[document.owners < 0]):
        told = f"{counted(len(strays), 'annotation')} whose `image_id` no image has: {examples(strays, len(strays))}"
        request.report.warnings.append(f"{document.shown} has {told}")
    if document.is_ordered:
        return collector.finish(document.classes, "own")
    return collector.finish(*_classes(document.classes, names, request))
