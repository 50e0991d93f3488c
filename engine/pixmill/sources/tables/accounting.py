"""Every table in or beside the sources is used, or told of."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.settings.command import Flags
from pixmill.settings.values import parse_paths
from pixmill.sources.detection.pairing import tell_unlisted
from pixmill.sources.detection.recognising import recognise
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import Tree
from pixmill.sources.listing import Listing
from pixmill.sources.nearby import Place
from pixmill.sources.readers.source import Request
from pixmill.sources.report import Confidence, Doubt, Reading, Stake
from pixmill.sources.rivals import classes_or_shapes, is_unasked
from pixmill.sources.tables.applying import Labeller
from pixmill.sources.tables.choosing import Chooser
from pixmill.sources.tables.families import Family, find_families, names_images
from pixmill.sources.tables.finding import Paper, Papers, gather, load_table
from pixmill.sources.tables.hints import tell_of_families, tell_of_label_lists, tell_unused
from pixmill.sources.tables.table import Table, TableFile
from pixmill.sources.targets.found import find_giver, has_captions, keep_from
from pixmill.system.paths import absolute
from pixmill.targets.columns import columns_of

_TELLING = re.compile("(?i)train|val|test|split|label|class|annot|metadata|images")
_LIKELY_TABLE = re.compile(r"(?i)\.(?:csv|tsv|jsonl|xlsx)$|label.*\.txt$")
_BLOCKS = (
    "has lines of numbers, such as boxes, below each image's name, which is a format that is not read; "
    "for boxes, pass a CSV with the columns image,xmin,ymin,xmax,ymax,class as --labels"
)


class Accounts:
    """`trees` are the sources that were listed, by their roots, and `places` hold the files that no reader used."""

    def __init__(self, trees: Mapping[str, Tree], places: Sequence[Place], request: Request) -> None:
        self._trees, self._request, self._report = trees, request, request.report
        has_images = any(len(tree.paths) for tree in trees.values())
        self._papers = gather(places, [*trees.values()]) if has_images else Papers()
        keywords = request.command.keywords
        given = [keywords.get(name) for name in ("exclude", "label_map", "classes")]
        paths = [path for each in given if each for path in parse_paths(each)]
        self._named = {absolute(path) for path in (*paths, *request.coco_files)}
        """The files that the user has given a purpose."""

    def label(
        self, labeller: Labeller, tables: Mapping[Path, int], sources: Sequence[Place], only_listed: bool
    ) -> tuple[Listing, bool]:
        """The listing under the user's `tables`, or else under those of the sources, and whether any has labels."""
        recipe, listing = self._request.recipe, labeller.listing
        files: list[TableFile] = []
        used: list[Table] = []
        if tables:
            files = [load_table(path, split, sources, self._papers) for path, split in tables.items()]
            listing, used = labeller.apply(files, recipe.source, self._report, only_listed)
            self._count(used, "was named by the user", Confidence.CERTAIN)
        papers = [paper for paper in self._papers.naming if paper.real_path not in self._named]
        papers = [paper for paper in papers if not (recipe.reading > 2 and paper.has_blocks)]
        families = find_families(papers, labeller, self._filled()) if papers else []
        keepers = [] if tables else self._keep(families, labeller)
        own = [family for family in families if family.papers[0].place.is_source]
        may_find = self._request.reads_cells or (recipe.reading > 1 and recipe.layout != "classes")
        if not tables and may_find and (giver := find_giver(own, labeller)):
            lists = Chooser(labeller, [family for family in own if family.is_bare and family is not giver])
            if lists.chosen:
                labeller = Labeller(lists.finish(), labeller.roots, self._request)
            files = giver.files
            listing, used = labeller.apply(files, replace(recipe.source, allow_outside=False), self._report)
            used += [table for family in lists.chosen for table in family.tables]
            self._count(used, "lies in the source, and names its images", Confidence.LIKELY)
            families = [family for family in families if family is not giver and family not in lists.chosen]
            self._check_flags(used, own)
        elif not tables and recipe.reading > 1 and recipe.layout != "classes":
            chooser = Chooser(labeller, own)
            listing = chooser.finish()
            used = [table for family in chooser.chosen for table in family.tables]
            files = [table.file for table in used]
            self._count(used, "lies in the source, and names its images", Confidence.LIKELY)
            agreeing = [table for family in chooser.agreeing for table in family.tables]
            self._count(agreeing, "agrees with the other labels and splits", Confidence.LIKELY)
            if agreeing:
                more = f" and {len(agreeing) - 1:,} more agree" if agreeing[1:] else " agrees"
                self._report.notes.append(f"{agreeing[0].grid.where}{more} with the labels and splits that were read")
            settled = chooser.agreeing + [f for f in chooser.chosen if listing.classes or not f.doubt]
            families = [family for family in families if family not in settled]
            self._check_flags(used, own)
        elif not tables:
            listing = labeller.listing
        tell_of_families(self._without_boxes([each for each in families if each not in keepers]), files, labeller)
        self._tell_of_sidecars()
        if empty := [printable(path) for path in self._papers.empty if _TELLING.search(path.stem)]:
            self._report.warnings.append(f"{examples(empty, len(empty))}: empty, so it gives no labels or splits")
        tell_of_label_lists(
            [p.file for p in self._papers.all if p.real_path not in self._named], listing, self._request
        )
        if not listing.classes and not files and not families and recipe.source.label_column != "none":
            paths = [paper.file.path for paper in self._papers.all if paper.place.is_source]
            if strange := [printable(path) for path in paths if _LIKELY_TABLE.search(path.name)]:
                self._report.warnings.append(
                    f"found no image's name in {examples(strange, len(strange))}; pass one as --labels to see why"
                )
        return listing, any(table.labels is not None or table.label.targets for table in used)

    def _keep(self, families: list[Family], labeller: Labeller) -> list[Family]:
        """Give the labeller's listing the columns of `--keep-column`. Returns the families that they come from."""
        if not (names := self._request.recipe.source.keep_columns) or columns_of(labeller.listing.targets):
            return []
        labeller.listing, keepers = keep_from(families, labeller.listing, names)
        self._count([table for each in keepers for table in each.tables], "has a kept column", Confidence.LIKELY)
        return keepers

    def _filled(self) -> set[str]:
        filled = set()
        for root, tree in self._trees.items():
            for folder in {tree.folders[number] for number in set(tree.folder_of.tolist())}:
                filled |= {"/".join([root, *folder[:depth]]) for depth in range(len(folder) + 1)}
        return filled

    def _count(self, tables: Sequence[Table], reason: str, confidence: Confidence) -> None:
        for table in tables:
            names = (table.file.path.name, *table.grid.joined)
            self._report.readings.append(Reading(table.file.path, "label table", confidence, (reason,), names))
            self._named |= {f"{table.file.folder}/{name}" for name in names}
        paths = {f"{t.file.folder}/{name}" for t in tables for name in (t.file.path.name, *t.grid.joined)}
        for paper in self._papers.all:
            if paper.real_path in paths:
                paper.count_as_read(self._report)

    def _check_flags(self, used: Sequence[Table], found: Sequence[Family]) -> None:
        """A flag that does nothing would leave the user with other labels than they asked for."""
        options = self._request.recipe.source
        effects = {
            "label_column": options.label_column == "none"
            or any(t.labels is not None or t.label.targets for t in used),
            "split_column": any((table.splits >= 0).any() for table in used),
            "group_column": any(table.groups.any() for table in used),
            "image_column": bool(used),
        }
        for name, has_effect in effects.items():
            if getattr(options, name) and not has_effect:
                grids = (table.grid for family in found for table in family.tables)
                heads = (f"{g.where} has {g.titles(range(g.width))}" for g in grids if g.header)
                mend = next(heads, "pass one as --labels")
                raise UsageError(f"--{name.replace('_', '-')} needs a table with that column; {mend}")

    def _without_boxes(self, families: list[Family]) -> list[Family]:
        """`--no-boxes` has turned those down."""
        if self._request.command.keywords.get("boxes", True):
            return families
        return [family for family in families if b'"bbox"' not in family.files[0].raw]

    def _tell_of_sidecars(self, but: tuple[str, ...] = ()) -> None:
        if self._request.command.keywords.get("boxes", True):
            records: list[tuple[list[Path], str, Flags | None]] = []
            for place, names in self._papers.sidecars:
                reason = f"is one of {counted(len(names), 'file')} that are named after the images, and are not used"
                reason += "; for their labels, pass the folder that holds them and the images" * (not place.is_source)
                if not names[0].endswith(but):
                    flags = {"task": "captions"} if self._request.is_open and has_captions(place, names) else None
                    records.append(([first := place.path / min(names[:1000])], reason, flags))
                    if flags and place.is_source:
                        message = f"{printable(first)} {reason}"
                        self._report.doubts.append(Doubt(Stake.LABELS, message, {"for captions": flags}, True))
            if tracks := [paper.file.path for paper in self._papers.all if paper.real_path.endswith("/gt/gt.txt")]:
                records.append((tracks, "has the boxes of a video's frames in MOT's format, which is not read", None))
            if blocks := [paper.file.path for paper in self._papers.naming if paper.has_blocks]:
                records.append((blocks, _BLOCKS, None))
            tell_unused(records, self._request)

    def _refuse_classes(self, labeller: Labeller, papers: Sequence[Paper]) -> None:
        """ImageNet and the Oxford pets have boxes for some of their images, or masks, and tables of classes."""
        listing, kind = labeller.listing, labeller.listing.targets.kind
        if not is_unasked(listing, self._request):
            return
        shown = 0 if kind.task == "masks" else len(np.unique(listing.targets.shown_classes(listing.labels).owners))
        for family in find_families(papers, labeller, self._filled()) if 3 * shown < 2 * len(listing) else ():
            if family.may_have_classes and family.stated and not family.is_output:
                raise classes_or_shapes(f"{family.shown} may give each image a class", listing)

    def divide(self, labeller: Labeller) -> Listing:
        """A listing whose reader has stated targets and no splits, under the table in the source that states those."""
        listing = labeller.listing
        papers = [paper for paper in self._papers.naming if paper.place.is_source and not self._has_boxes(paper)]
        families = find_families([p for p in papers if p.real_path not in self._named], labeller, self._filled())
        dividing = [(f, f.stated.splits) for f in families if f.stated and len({*f.stated.splits.tolist()} - {-1}) > 1]
        if not dividing or any((splits != dividing[0][1]).any() for _, splits in dividing):
            return listing
        for family, _ in dividing:
            self._count(family.tables, "lies in the source, and divides its images", Confidence.LIKELY)
        splits = dividing[0][1]
        tell_unlisted(listing.keys[splits < 0], "", "list of a split", self._report)
        return replace(listing, splits=splits).take(splits >= 0)

    def _has_boxes(self, paper: Paper) -> bool:
        known = recognise(paper.file.raw, paper.real_path, printable(paper.file.path), self._request.recipe)
        with suppress(SourceError):
            return bool(known and (known[0] != "CSV" or known[1]()))
        return False

    def tell_of_rest(self, labeller: Labeller) -> Listing:
        """For sources whose readers have stated the labels. Returns the listing with any kept columns."""
        if self._request.recipe.source.keep_columns:
            self._keep(find_families(self._papers.naming, labeller, self._filled()), labeller)
        folders: defaultdict[tuple[str, bool], list[Path]] = defaultdict(list)
        for paper in self._papers.naming:
            if paper.real_path not in self._named and names_images(paper, labeller):
                may_serve = len(self._trees) == 1 and self._request.seeks_boxes and access.is_file(paper.file.path)
                may_serve = may_serve and not labeller.listing.masks
                folders[paper.file.folder, may_serve and self._has_boxes(paper)].append(paper.file.path)
        unused = {path for paths in folders.values() for path in paths}
        self._refuse_classes(labeller, [paper for paper in self._papers.naming if paper.file.path in unused])
        reason = "names the images, and is not used, since other files give their labels"
        records = [(paths, reason, {"labels": paths} if serve else None) for (_, serve), paths in folders.items()]
        tell_unused(records, self._request)
        self._tell_of_sidecars(but=(".txt",))  # Beside boxes, those are calibrations and the like.
        return labeller.listing
