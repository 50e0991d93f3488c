"""Reads a part's target, of whatever kind, and leaves out the images that lack it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import find_last
from pixmill.settings.recipe import SPLITS, TASK_NAMES, SourceOptions
from pixmill.sources.description.schema import DOCUMENTS, IN_IMAGES, SIDECARS, TargetSpec
from pixmill.sources.interpreter.classes import read_classes, stated_order
from pixmill.sources.interpreter.files import Found, orphans_of
from pixmill.sources.interpreter.outside import check_inside
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.usage_log import UsageLog
from pixmill.sources.listing import Listing
from pixmill.sources.report import first_few
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.targets.fields import first_of, with_first

if TYPE_CHECKING:
    from pixmill.sources.masks.class_lists import ClassList

NO_ROW = "with no row in the table"
_NO_LABELS = re.compile(r"(?i)(?:classes|(?<![^/])(?:readme[^/]*|train|val|valid|test))\.txt$")


def is_allowed(missing: Mapping[int, str], splits: Ints, words: Sequence[str] = ("keep", "background")) -> Mask:
    """Return for which images `missing` has one of these words."""
    return np.asarray(np.array([missing.get(split) in words for split in (*range(len(SPLITS)), -1, -1)])[splits])


@dataclass
class TargetReader:
    """Reads one target for the selected images."""

    rows: Rows
    listing: Listing
    """The same images as `rows`, with their keys, splits and kept columns."""
    kept: Mask
    target: TargetSpec
    found: Found | None
    """The target's files, if it has any."""
    top: str
    """The folder that messages need not name."""
    request: Request
    usage: UsageLog

    def read(self) -> Listing:
        """Return the images that are kept, with their targets."""
        target, rules = self.target, self.request.rules
        self._listed = self._class_list()
        if self._listed and self._listed.values and not self._listed.are_colours:
            label_map = dict(zip(self._listed.values, self._listed.names, strict=True))
            self.request = replace(self.request, rules=replace(rules, label_map=label_map))
        if target.format in DOCUMENTS:
            return self._documents()
        if target.kind in ("boxes", *IN_IMAGES) or target.format in SIDECARS:
            return self._spatial()
        listing = self._cells()
        return listing if self.kept.all() else listing.take(self.kept)

    def _home(self) -> Root:
        if self.target.root:
            return self.request.roots.open(self.target.root)
        return self.rows.roots[int(self.listing.source_ids[0])]

    def _class_list(self) -> "ClassList | None":
        if (classes := self.target.classes) is None:
            return None
        from pixmill.sources.masks.class_lists import ClassList, read_class_list

        if isinstance(classes, Mapping):
            return ClassList("--label-map", tuple(classes.values()), tuple(classes))
        if not isinstance(classes, str):
            return ClassList(self.target.where, classes)
        check_inside(classes, self.target.where, self.request)
        root = self._home() if self._home().has_file(classes) else self.rows.roots[self.listing.source_ids[0]]
        self.usage.use(root, [classes])
        if self.target.kind == "keypoints" and classes.lower().endswith((".yaml", ".yml")):
            from pixmill.sources.detection.poses import with_config

            self.target = with_config(self.target, root.text(classes), root.shown(classes))
        are_values = self.target.kind == "masks" and not self.target.format
        return read_class_list(root.text(classes), root.shown(classes), are_values)

    def _require(self, has_own: Mask, reason: str, advice: str = "") -> None:
        """Leave out the images that lack the target, unless `missing` keeps them."""
        is_lost = self.kept & ~has_own & ~is_allowed(self.target.missing, self.listing.splits)
        self.usage.leave_out(self.rows, is_lost, reason, advice)
        self.kept = self.kept & ~is_lost

    def _use_files(self, found: Found, noun: str, but: re.Pattern[str] | None = None) -> None:
        """Record the files as used, and report similar ones that have no image, unless they match `but`."""
        orphans = orphans_of(found, self.rows.listing.keys)
        if len(orphans := TextColumn.of(path for path in orphans if not (but and but.search(path)))):
            self.request.report.ignored[f"{noun}s without an image"] += len(orphans)
            self.request.report.warnings.append(f"{counted(len(orphans), noun)} with no image: {first_few(orphans)}")
        used = np.unique(found.numbers)
        for home in np.unique(found.homes[used]).tolist():
            self.usage.use(found.roots[home], found.files.keys[used[found.homes[used] == home]])
            self.usage.use(found.roots[home], orphans, is_read=False)

    def _cells(self) -> Listing:
        rows, target, request, found = self.rows, self.target, self.request, self.found
        own = self._listed.names if self._listed and not self._listed.values else ()
        if target.kind == "class" and not found and target.format != "one-hot":
            choices = [rows.fill(each) for value in target.values for each in value.alternatives]
            own = own or (() if request.rules.label_map else stated_order(rows, target))
        else:
            from pixmill.sources.interpreter import cells

            if found:
                self._use_files(found, "text file")
                parts = [cells.cells_of_files(found, target, str(self._home().path))]
            else:
                parts = cells.cells_of(rows, target)
            if target.kind != "class":
                from pixmill.sources.targets.from_cells import with_targets

                self._require(cells.has_cells(parts, len(rows)), "with no text file" if found else NO_ROW)
                request = replace(request, known_classes=[*request.known_classes, *own])
                parts = [part for part in parts if part.numbers]
                listing = with_targets(self.listing, TASK_NAMES[target.kind], parts, request)
                return listing.with_classes([*dict.fromkeys([*own, *listing.classes])]) if own else listing
            choices, marked = cells.as_classes(parts, len(rows), target.format == "one-hot")
            own = own or marked
        labelling, has_own = read_classes(rows, target, choices, own, request)
        self._require(has_own, NO_ROW if rows.tables else "with no label")
        return replace(self.listing, labels=labelling.ids, classes=labelling.classes, class_order=labelling.order)

    def _names(self) -> Sequence[str] | None:
        """Return the name of each id. A dataset of masks begins with a background, which has no id in YOLO."""
        if by_id := self.request.rules.label_map:
            return [by_id.get(number, str(number)) for number in range(max(by_id) + 1)]
        return self._listed.names if self._listed else None

    def _spatial(self) -> Listing:
        """Read boxes, masks or paired pictures from each image's own files or table rows."""
        target, found, request = self.target, self.found, self.request
        if found:
            noun = "label file" if target.format else "mask" if target.kind == "masks" else "paired picture"
            has_own = found.first(len(self.rows)) >= 0
        else:
            noun, has_own = "table row", np.isin(np.arange(len(self.rows)), self.rows.by_table_row(target.values)[0])
        is_blank = is_allowed(target.missing, self.listing.splits)
        if target.kind not in IN_IMAGES:
            self._require(has_own, f"with no {noun}", "; a background image needs a file with no objects" * bool(found))
        else:
            self._require(has_own | ~is_allowed(target.missing, self.listing.splits, ["skip"]), f"with no {noun}")
        for is_bare, fate in ((is_blank, "kept as background"), (~is_blank, "rejected")):
            if len(bare := self.listing.keys[self.kept & ~has_own & is_bare]):
                is_asked = target.kind == "masks" and fate != "rejected" and not target.format.startswith("yolo")
                told = f"{counted(len(bare), 'image')} with no {noun}, {fate}: {first_few(bare)}"
                (request.report.notes if is_asked else request.report.warnings).append(told)
        if found:
            self._use_files(found, noun, _other_fields(target) if target.is_in_images else _NO_LABELS)
        images, places = self.listing.take(self.kept), np.where(self.kept, np.cumsum(self.kept) - 1, -1)
        plain, found = replace(images, targets=first_of(images.targets)), found and found.of_images(self.kept)
        if target.kind == "masks":
            return _with_columns(self._masks(plain, found, places, is_blank[self.kept]), images)
        if target.kind == "image" and found:
            from pixmill.sources.interpreter.pictures import read_pictures

            return read_pictures(images, found, target)
        return _with_columns(self._boxes(plain, found, places), images)

    def _boxes(self, images: Listing, found: Found | None, places: Ints) -> Listing:
        from pixmill.sources.interpreter import boxes

        target, request = self.target, self.request
        if not found:
            return boxes.read_cells(self.rows, images, places, target, self._names(), request)
        if target.format.startswith("yolo"):
            names = self._names() or request.rules.classes or tuple(request.known_classes) or None
            return boxes.read_yolo(images, found, target, names, self.top, request)
        return boxes.read_sidecars(images, found, target, self._names(), self.top, request)

    def _masks(self, images: Listing, found: Found | None, places: Ints, is_blank: Mask) -> Listing:
        from pixmill.sources.interpreter import masks

        target, request = self.target, self.request
        if not found:
            return masks.read_runs(self.rows, images, places, is_blank, target, request)
        if not target.format:
            return masks.read_files(images, found, is_blank, target, self._listed, request)
        from pixmill.sources.interpreter import boxes
        from pixmill.sources.masks import drawings

        texts = found.texts(self.top, boxes.MAX_BYTES)
        if target.format == "labelme":
            return drawings.from_labelme(images, texts, self._names() or (), is_blank, request.report)
        names = self._names() or tuple(request.known_classes)[1:] or request.rules.classes
        return drawings.from_yolo(images, texts, names, boxes.yolo_extra(found, target, request), is_blank, request)

    def _documents(self) -> Listing:
        from pixmill.sources.interpreter import boxes

        target, found, documents = self.target, self.found, []
        assert found
        for number in sorted(np.unique(found.numbers).tolist(), key=found.files.keys.__getitem__):
            root, name = found.roots[found.homes[number]], found.files.keys[number]
            options = SourceOptions(**target.options)  # type: ignore[arg-type]
            if not (document := boxes.document_of(root, name, target.format, target.kind, options)):
                raise SourceError(
                    f"{root.shown(name)}: has no columns of corners; name them in `from`, with `format: xyxy`"
                )
            self.usage.use(root, [name])
            among = found.images[found.numbers == number]
            documents.append((document, among[self.kept[among]]))
        names = (self._listed and self._listed.by_code) or self._names()
        images = replace(self.listing, targets=first_of(self.listing.targets))
        plain, taken = boxes.read_documents(images, self.rows.listing.keys, documents, target, names, self.request)
        is_lost = self.kept & ~np.isin(np.arange(len(images)), taken)
        self.usage.leave_out(self.rows, is_lost, f"in no {documents[0][0].kind} file")
        return _with_columns(plain, self.listing)


def _other_fields(target: TargetSpec) -> re.Pattern[str] | None:
    """Return a pattern for the files that do not end as a target's template does, and so may be another field's."""
    endings = [each for value in target.files.values() for each in value.tokens[-1:] if isinstance(each, str)]
    return re.compile(rf"(?i)(?<!{re.escape(endings[0].rpartition('/')[2])})\Z") if endings else None


def _with_columns(plain: Listing, images: Listing) -> Listing:
    """Return `plain`, which has some of `images`, with their kept columns."""
    if images.targets is first_of(images.targets):
        return plain
    ours, theirs = (each.key_hashes() for each in (plain, images))
    return replace(plain, targets=with_first(images.targets.take(find_last(ours, theirs)), plain.targets))
