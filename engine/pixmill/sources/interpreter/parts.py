"""Interprets the parts of a description, and joins them into one listing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn, encode
from pixmill.base.display import counted, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import find_last, is_among, is_repeated
from pixmill.settings.recipe import FIELD_NAME
from pixmill.sources.description.patterns import Field, Pattern, replaced
from pixmill.sources.description.schema import (
    OWN_ROWS,
    WITH_COLUMNS,
    WITH_LABELS,
    PartSpec,
    TargetSpec,
    Value,
    parse_part,
)
from pixmill.sources.description.syntax import FILE_NAME, Description
from pixmill.sources.frozen import compact
from pixmill.sources.interpreter.files import Found, find_files
from pixmill.sources.interpreter.rows import LEFT_OUT, Rows
from pixmill.sources.interpreter.selection import Selection, select_images
from pixmill.sources.interpreter.targets import NO_ROW, TargetReader, is_allowed
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.interpreter.usage_log import UsageLog
from pixmill.sources.join import concatenate, with_distinct_keys
from pixmill.sources.listing import Listing
from pixmill.sources.naming import distinct_names
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.targets.fields import Bundle, columns_of, first_of, further_of

Part = tuple[Root, PartSpec]
_SHARED = ("key", "tables", "split", "group", "targets", "keep")


def interpret(parts: Sequence[Description], request: Request) -> tuple[Listing, dict[Path, TextColumn]]:
    """Return the listing of some parts, each of which has one root, and the keys of all images in each root."""
    batches = [parse_parts(alike, request) for alike in _batches(parts)]
    roots = [*dict.fromkeys(root for batch in batches for root, _ in batch)]
    _limit_listing([part for batch in batches for part in batch], request)
    usage, listings, ranks = UsageLog(), list[Listing](), 0
    for batch in batches:
        listing, count = _read_batch(batch, roots, ranks, request, usage)
        listings.append(listing)
        ranks += count
    _check_kinds(listings, [batch[0][0] for batch in batches])
    listing = concatenate(listings)
    if len(parts) > len(roots):
        listing = _each_once(listing, request)
    for root in roots if request.report.is_described else ():
        usage.use(root, [FILE_NAME] if root.is_folder and root.has_file(FILE_NAME) else [])
    usage.tell(listing, roots, request.report)
    names, report = distinct_names(root.name for root in roots), request.report
    by_root = dict(zip(roots, names, strict=True))
    report.parts, report.names = [*parts], {part["root"]: by_root[request.roots.open(part["root"])] for part in parts}
    _credit_files(usage, request)
    held = {root.path: _all_keys(listing, number, root, len(roots)) for number, root in enumerate(roots)}
    return with_distinct_keys(replace(listing, sources=names)), held


def _credit_files(usage: UsageLog, request: Request) -> None:
    used = {root.path: names for root, names in usage.used.items() if names}
    readings = request.report.readings
    for number, reading in enumerate(readings):
        if reading.source in used and not reading.files:
            readings[number] = replace(reading, files=TextColumn.concatenate(used[reading.source]).distinct()[0])


def _all_keys(listing: Listing, number: int, root: Root, count: int) -> TextColumn:
    """Return the keys of one of `count` roots, plus those that its skipped images would have."""
    if not root.is_listed or not root.outer or "tree" not in vars(root):
        return listing.keys[:0]
    if count > 1 and len(root.tree.paths) <= np.count_nonzero(listing.source_ids == number):
        return listing.keys[:0]
    part = listing if count == 1 else listing.take(listing.source_ids == number)
    if not 0 < len(part) < len(root.tree.paths):
        return part.keys
    name, key = part.names.raw(0), part.keys.raw(0)
    wrapper = name.removesuffix(key) if name.endswith(key) else b""
    others = TextColumn.of_bytes(path.removeprefix(wrapper) for path in root.tree.paths.iter_raw())
    return TextColumn.concatenate([part.keys, others])


def _batches(parts: Sequence[Description]) -> Iterator[list[Description]]:
    """Group consecutive parts that differ only in their images, so that a table is joined to them all at once."""

    def shared(part: Description) -> object:
        is_own = part.get("format") in WITH_LABELS or "'file':" in repr(part.get("targets"))
        form = part.get("format") in WITH_COLUMNS and part["format"]
        return [*map(part.get, _SHARED), form, is_own and not part.get("tables") and part["root"]]

    return ([*alike] for _, alike in groupby(parts, shared))


def parse_parts(parts: Sequence[Description], request: Request) -> list[Part]:
    """Parse parts that are read together. A template may use a name that only some of their patterns give."""
    groups = [[*alike] for _, alike in groupby(parts, lambda part: {**part, "root": None})]
    bare = ({key: value for key, value in group[0].items() if key in ("format", "images")} for group in groups)
    names = {name for part in bare for _, pattern in parse_part(part).images for name in pattern.names}
    names |= {"class" for group in groups if group[0].get("format") in WITH_LABELS}
    parsed = [(group, parse_part(group[0], names)) for group in groups]
    return [(request.roots.open(part["root"]), spec) for group, spec in parsed for part in group]


def _limit_listing(parts: Sequence[Part], request: Request) -> None:
    """List only the folders that patterns and templates can lead into."""
    folders = defaultdict[Root, set[str]](set)
    for root, spec in parts:
        folders[root] |= {pattern.start for _, pattern in spec.images}
        for table in spec.tables.values():
            if not table.root:
                folders[root] |= {pattern.start for _, pattern in table.files if pattern.literal is None}
        for target in spec.targets:
            home = request.roots.open(target.root) if target.root else root
            for value in target.files.values():
                folders[home] |= {*_starts(value, [pattern for _, pattern in spec.images])}
    for root, own in folders.items():
        root.cover(own)


def _starts(value: Value, images: Sequence[Pattern]) -> Iterator[str]:
    first = next(iter(value.tokens), "")
    starts = [start for choice in value.choices for start in _starts(choice, images)]
    if first == Field("folder") and not any("folder" in pattern.names for pattern in images):
        starts = [pattern.start if ".." not in value.text else "" for pattern in images]
    elif not value.choices:
        is_file = isinstance(first, str) and len(value.tokens) == 1
        starts = [(first.rpartition("/")[0] or first * is_file) if isinstance(first, str) else ""]
    if value.regex or value.map is not None:
        return iter([""])
    pairs = [(old, new) for old, new in value.replace if "/" in old + new]
    return (replaced(f"{start}/", pairs).strip("/") for start in starts)


def select_rows(parts: Sequence[Part], roots: Sequence[Root], request: Request, usage: UsageLog | None = None) -> Rows:
    """Return the images of some parts, before any table is joined."""
    numbers, selections, sheets = {root: number for number, root in enumerate(roots)}, list[Selection](), []
    for root, spec in parts:
        if spec.format:
            from pixmill.sources.interpreter.containers import select_contents

            selection, own = select_contents(root, spec, request, usage or UsageLog())
            sheets += own
        else:
            selection = select_images(root, spec)
        selections.append(replace(selection, listing=replace(selection.listing, source_ids=np.array(numbers[root]))))
        if usage:
            usage.select(root, selection)
    names = {
        name: Texts.concatenate([each.names.get(name) or Rows(each.listing, roots).named(name) for each in selections])
        for name in {name for each in selections for name in each.names}
    }
    listing = concatenate([each.listing for each in selections], moves_ranks=True)
    rows = Rows(listing, roots, names, empty=[names for each in selections for names in each.empty])
    if sheets:
        from pixmill.sources.interpreter.table import Table

        every = np.arange(len(listing))
        rows = replace(rows, tables={OWN_ROWS: Table(OWN_ROWS, parts[0][1].where, sheets, every, every)})
    return rows


def joined_rows(rows: Rows, spec: PartSpec, request: Request) -> Rows:
    if not spec.tables:
        return rows
    from pixmill.sources.interpreter.joins import join_tables

    return join_tables(rows, spec.tables, spec.names(), [*spec.split.names()] if spec.split else [], request)


def _chosen_targets(root: Root, spec: PartSpec, request: Request) -> list[TargetSpec]:
    """Return all targets, or those of the kind that `--task` names, or those that the dataset has."""
    kind, targets, recipe = request.kind, spec.targets, request.recipe
    by_name = {each.name: each for each in targets}
    chosen = [each for each in targets if each.kind == kind or not kind]
    chosen = chosen or [each for each in targets if (kind, each.kind) == ("multilabel", "boxes")]
    if recipe.fields or recipe.field_name in by_name or (request.command.name == "append" and kind):
        first, *further = recipe.by_field
        if lacking := [name for name in further if name not in by_name]:
            raise SourceError(f"{spec.where}: has no target {quoted(lacking[0])}, which the dataset has; describe it")
        others = [each for each in chosen if each.name not in further]
        chosen = [by_name[first]] if first in by_name and by_name[first] in chosen else others[:1]
        chosen += [by_name[name] for name in further] if chosen else []
        if idle := [quoted(each.name) for each in targets if each not in chosen and chosen]:
            told = f"the dataset has no field {' or '.join(idle)}, so it is not read; convert anew to have it"
            request.report.warnings.append(told)
    if targets and not chosen:
        kinds = " and ".join(dict.fromkeys(each.kind for each in targets))
        raise SourceError(f"{printable(root.path)}: has no {kind}, and its target is of the kind {kinds}; check --task")
    if recipe.cuts_out and len(chosen) > 1:
        raise SourceError(f"{chosen[1].where}: --crops cuts out the boxes of one target; keep one of them")
    names = [each.name.lower() for each in chosen]
    for each in chosen[1:]:
        if not FIELD_NAME.fullmatch(each.name) or names.count(each.name.lower()) > 1:
            raise SourceError(
                f"{each.where}: {quoted(each.name)} becomes part of file names, so it needs letters, digits, - and _ "
                "alone, and must differ from the other targets in more than case; rename it"
            )
    return chosen


def _read_batch(
    parts: Sequence[Part], roots: Sequence[Root], first_rank: int, request: Request, usage: UsageLog
) -> tuple[Listing, int]:
    """Read a group of parts. Return the listing, and how many ranks it has used."""
    spec, rows = parts[0][1], select_rows(parts, roots, request, usage)
    if not len(rows):
        return rows.listing, 0
    targets, files = _chosen_targets(*parts[0], request), dict[str, Found]()
    masks = [each for each in spec.targets if each.is_in_images]
    # Masks and paired pictures may lie among the images, and under their names. No table must take one for an image.
    for each in masks:
        if not any("." in name or name == "split" for name in each.names()) and not rows.tables:
            found = find_files(rows, each, request)
            is_image = ~found.are_among(rows.listing)
            files = {name: own.of_images(is_image) for name, own in {**files, each.name: found}.items()}
            rows = rows.take(is_image)
    rows = joined_rows(rows, spec, request)
    listing, kept = _with_splits(rows, spec, usage)
    rows = replace(rows, listing=replace(rows.listing, splits=listing.splits))
    for each in (each for each in spec.targets if each.files and each.name not in files):
        if each in masks or each in targets:
            files[each.name] = find_files(rows, each, request)
            kept &= ~files[each.name].are_among(rows.listing)
    ranks, count = _ranks(rows, spec, targets, first_rank, request, usage)
    listing = replace(listing, keys=_keys(rows, parts, kept), ranks=ranks)
    if spec.group:
        groups = rows.fill(spec.group)
        hashes = np.append(groups.texts.hashes(), np.uint64(0))[groups.codes]
        listing = replace(listing, groups=compact(np.where(groups.is_filled, hashes, listing.groups)))
    if spec.keep:
        from pixmill.sources.interpreter.cells import kept_columns

        listing = replace(listing, targets=Bundle(first_of(listing.targets), kept_columns(rows, spec.keep)))
    if not targets:
        return listing if kept.all() else listing.take(kept), count
    read = []
    for number, each in enumerate(targets):
        asked = request.for_field(each.name, each.kind) if number else request
        images = replace(listing, targets=first_of(listing.targets)) if number else listing
        reader = TargetReader(rows, images, kept, each, files.get(each.name), spec.strip, asked, usage)
        own, kept = reader.read(), reader.kept
        if "multilabel" in (each.kind, asked.kind) and own.targets.kind.task == "detect":
            from pixmill.sources.final_targets import as_tags

            own = as_tags(own, request.report)
        read.append(own)
    first, *further = _aligned(read)
    first = first.with_fields({each.name: own for each, own in zip(targets[1:], further, strict=True)})
    return replace(first, field_name=targets[0].name), count


def _aligned(listings: list[Listing]) -> list[Listing]:
    """Return the listings with the entries that all of them have, in the order of the first."""
    if len(listings) == 1:
        return listings
    hashes = [each.key_hashes() for each in listings]
    places = np.array([find_last(hashes[0], own) for own in hashes])
    return [each.take(own) for each, own in zip(listings, places[:, (places >= 0).all(axis=0)], strict=True)]


def _with_splits(rows: Rows, spec: PartSpec, usage: UsageLog) -> tuple[Listing, Mask]:
    """Return the listing with its splits, and which images the split and the tables that only list images keep."""
    splits = rows.splits(spec.split) if spec.split else rows.listing.splits
    kept, used = splits != LEFT_OUT, {name.partition(".")[0] for name in spec.names() if "." in name}
    usage.leave_out(rows, ~kept, "in no list of a split")
    if lists := [name for name in spec.tables if name not in used]:
        is_listed = is_allowed(spec.tables[lists[0]].missing, splits)
        for name in lists:
            is_listed[rows.tables[name].images] = True
        usage.leave_out(rows, kept & ~is_listed, NO_ROW)
        kept &= is_listed
    return replace(rows.listing, splits=compact(np.maximum(splits, -1))), kept


def _ranks(
    rows: Rows, spec: PartSpec, targets: Sequence[TargetSpec], first: int, request: Request, usage: UsageLog
) -> tuple[Ints, int]:
    """Return each image's place in the order of the tables' rows, and the number of those."""
    ranks, count = rows.listing.ranks, int(rows.listing.ranks.max()) + 1
    several = {name.partition(".")[0] for each in targets if each.kind != "class" for name in each.names()}
    own = np.full(len(rows), -1) if spec.tables else ranks
    for name in spec.tables:
        table, firsts = rows.tables[name], np.full(len(rows), -1)
        usage.join(table, first + count)
        firsts[table.images[::-1]] = table.rows[::-1]
        if table.key:
            own = np.where((own < 0) & (firsts >= 0), firsts + count, own)
            again = np.unique(table.rows[firsts[table.images] != table.rows])
            if len(again) and name not in several and spec.tables[name].image:
                request.report.warnings.append(
                    f"{counted(len(again), 'row repeats', 'rows repeat')} an earlier one, and each image is taken "
                    f"once; the first is {table.place(int(again[0]))}"
                )
        count += int(table.starts[-1])
    if not count:
        return ranks, 0
    ranks = np.where(own >= 0, own, ranks)
    return compact(np.where(ranks >= 0, ranks + first, -1)), count


def _keys(rows: Rows, parts: Sequence[Part], kept: Mask) -> TextColumn:
    """Return each image's `key`, or else its path without the folder `strip`."""
    keys, sources = rows.listing.keys, rows.listing.source_ids
    if value := parts[0][1].key:
        keys = rows.fill(value).column()
        if len(odd := np.flatnonzero(kept)[is_repeated(keys[kept]) | (np.diff(keys[kept].offsets) == 0)]):
            paths = " and ".join(map(quoted, rows.listing.keys[odd[keys[odd].argsort()[:2]]]))
            raise SourceError(f"{value.where}: {paths} get the same key, or none; put more of the path into it")
        return keys
    prefixes = {root: encode(spec.strip + "/") for root, spec in parts if spec.strip}
    if not prefixes:
        return keys
    by_source = np.array([prefixes.get(root, b"") for root in rows.roots], object)
    return TextColumn.of_bytes(map(bytes.removeprefix, keys.iter_raw(), by_source[sources]))


def _each_once(listing: Listing, request: Request) -> Listing:
    """Drop the images that an earlier part has too."""
    firsts = np.unique(listing.key_hashes(), return_index=True)[1]
    is_first = np.isin(np.arange(len(listing)), firsts)
    if is_first.all():
        return listing
    places = listing.name_hashes()
    if len(other := np.flatnonzero(~is_first & ~is_among(places, places[is_first]))):
        raise SourceError(f"two parts give different images the key {quoted(listing.keys[int(other[0])])}; check `key`")
    request.report.warnings.append(
        f"{counted(len(listing) - len(firsts), 'image')} also in an earlier part, which keeps them, such as "
        + quoted(listing.keys[int(np.argmin(is_first))])
    )
    return listing.take(is_first)


def _check_kinds(listings: Sequence[Listing], roots: Sequence[Root]) -> None:
    fields = [{name: own.kind.name for name, own in further_of(part.targets).items()} for part in listings]
    for own, root in zip(fields, roots, strict=True):
        if own != fields[0]:
            name = quoted(min(own.items() ^ fields[0].items())[0])
            raise SourceError(f"{printable(root.path)}: the parts differ in the target {name}; give all the same ones")
    forms = [(part.targets.kind, [*columns_of(part.targets)]) for part in listings]
    if not (odd := next((number for number, form in enumerate(forms) if form != forms[0]), 0)):
        return
    shown = [printable(roots[number].path) for number in (0, odd)]
    kinds = [forms[number][0] for number in (0, odd)]
    if all(kind.label_serves for kind in kinds) and forms[0][1] == forms[odd][1]:
        raise SourceError(
            f"{shown[not kinds[0].is_the_label]}: has no boxes, and other sources do; give its images label files, "
            "empty ones for backgrounds, or pass --no-boxes"
        )
    first, second = (f"{kind.plural}{' and kept columns' * bool(own)}" for kind, own in (forms[0], forms[odd]))
    raise SourceError(f"{shown[0]} has {first}, and {shown[1]} has {second}; convert them one by one")
