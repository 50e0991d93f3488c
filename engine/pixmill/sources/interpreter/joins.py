"""Reads the tables of a description, and pairs their rows with the images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import TextColumn, sorted_distinct
from pixmill.base.display import byte_size, examples, natural_key, quoted
from pixmill.base.errors import SourceError
from pixmill.base.hashing import mix
from pixmill.base.lookup import is_among
from pixmill.settings.recipe import SPLITS
from pixmill.sources.description.schema import TableSpec
from pixmill.sources.interpreter.outside import OutsideImages, check_inside
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.selection import Paths, beside, no_match
from pixmill.sources.interpreter.table import ROW_NUMBER, Sheet, Table
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, Roots
from pixmill.sources.split_words import split_and_rest
from pixmill.sources.tables import body
from pixmill.sources.tables.delimited import Evidence
from pixmill.sources.tables.grid import MAX_TABLE_BYTES, Grid
from pixmill.sources.tables.matching import Matcher, fold, shared_prefixes, tidy_path
from pixmill.sources.tables.parsing import read_grid

_VIDEO = re.compile(r"(?i)\.(avi|mp4|webm|mkv|mov)$|/$")


def matcher_for(rows: Rows, roots: Roots) -> Matcher:
    """Return the index of the images' names. It is made once for a proposer and the interpreter."""
    listing = rows.listing
    columns = (listing.keys.blob, listing.splits, listing.source_ids)
    key = tuple(xxh3_64_intdigest(np.ascontiguousarray(column).data) for column in columns)
    if key not in roots.matchers:
        roots.matchers[key] = Matcher(listing, [root.place for root in rows.roots])
    matcher: Matcher = roots.matchers[key]
    return matcher


def whole_grid(root: Root, name: str, spec: TableSpec, evidence: Evidence, width: int = 0) -> Grid:
    """Return all rows of a file. `width` is the number of columns that it is known to have."""
    key = name, spec.delimiter, spec.encoding, width, bool(spec.match)
    if key not in root.parsed:
        if len(raw := root.read(name)) > MAX_TABLE_BYTES:
            raise SourceError(
                f"{root.shown(name)}: is larger than {byte_size(MAX_TABLE_BYTES)}; check that it is a table"
            )
        root.parsed[key] = read_grid(raw, root.shown(name), evidence, spec.delimiter, spec.encoding, width)
    grid: Grid = root.parsed[key]
    return grid


def table_body(root: Root, name: str, spec: TableSpec, needed: Collection[str], evidence: Evidence) -> Grid:
    """Return a file's rows under their header, which is the first row that has the `needed` columns."""
    grid = whole_grid(root, name, spec, evidence)
    if grid.header is not None or not len(grid):
        return grid
    if not spec.columns:
        return body.under_names(grid.take(slice(spec.skip, None)), needed)
    if grid.take(slice(spec.skip, None)).width != len(spec.columns):
        grid = whole_grid(root, name, spec, evidence, len(spec.columns))
    return body.with_names(grid.take(slice(spec.skip, None)), spec.columns)


def join_tables(
    rows: Rows, specs: Mapping[str, TableSpec], used: Sequence[str], hints: Sequence[str], request: Request
) -> Rows:
    """Return `rows` with each table joined in turn.

    `used` are the names that templates have, and `hints` those that give the split.
    """
    matcher = matcher_for(rows, request.roots) if any(not spec.match for spec in specs.values()) else None
    outside = OutsideImages(rows, request.recipe.source.allow_outside)
    for name, spec in specs.items():
        needed, split = (
            [each.partition(".")[2] for each in own if each.startswith(f"{name}.")] for own in (used, hints)
        )
        keys = [*spec.match] or [spec.image or spec.folder]
        wanted = {column: rows.fill(value) for column, value in spec.match.items()}
        evidence = matcher.evidence if matcher and not spec.match else _among(wanted[keys[0]].texts)
        sheets = [*_sheets(rows, spec, [*keys, *needed], evidence, request)]
        if not any(len(sheet.grid) for sheet in sheets):
            raise SourceError(f"{sheets[0].grid.where}: has no rows; check that it is the right file")
        if matcher and spec.image:
            Table(name, spec.where, sheets).column(spec.image)
            sheets = [_without_remarks(sheet, spec.image, matcher) for sheet in sheets]
        table = Table(name, spec.where, sheets, key=keys[0], taken=frozenset([*keys, *needed]))
        if matcher and spec.image:
            by_sheet = [_name_images(sheet, spec.image, split, matcher, outside, request) for sheet in sheets]
            found = np.concatenate(by_sheet)
            table = replace(table, images=found[found >= 0], rows=np.flatnonzero(found >= 0))
            rows = outside.added_to(rows)
        elif spec.folder:
            table = _by_folder(table, spec.folder, rows)
        else:
            table = _by_values(table, wanted, rows, spec)
        if not len(table.rows):
            _refuse(table, wanted[keys[0]].column() if wanted else rows.listing.keys, spec)
        rows = replace(rows, tables={**rows.tables, name: table})
    return rows


def _among(texts: TextColumn) -> Evidence:
    known = _hashes(texts, tidy_path)
    return lambda cells: 5 * int(is_among(_hashes(TextColumn.of({*cells}), tidy_path), known).sum())


def _sheets(
    rows: Rows, spec: TableSpec, needed: Sequence[str], evidence: Evidence, request: Request
) -> Iterator[Sheet]:
    for split, pattern in spec.files:
        count = 0
        for source, root in rows.homes(spec.root, request.roots).items():
            if pattern.literal is not None:
                check_inside(pattern.literal, pattern.where, request)
                files: dict[str, dict[str, str]] = {pattern.literal: {}} if root.has_file(pattern.literal) else {}
            else:
                root.cover([pattern.start])
                names = root.tree.others.names
                matched = sorted(names[Paths.of(names).match([pattern])[0] >= 0], key=natural_key)
                root.load(files := {name: pattern.match(name) or {} for name in matched})
            for name, constants in files.items():
                constants = {**constants, "split": SPLITS[split]} if split >= 0 else constants
                grid = table_body(root, name, spec, [each for each in needed if each not in constants], evidence)
                body.check_widths(grid)
                count += 1
                yield Sheet(grid, constants, posixpath.dirname(f"{root.place}/{name}"), (root, name), source)
        if not count:
            raise no_match(pattern, "file", root.tree.others.names, root)


def _without_remarks(sheet: Sheet, column: str, matcher: Matcher) -> Sheet:
    if (number := sheet.grid.number(column)) is None or column in sheet.constants:
        return sheet
    return replace(sheet, grid=body.without_remarks(sheet.grid, number, matcher))


def _name_images(
    sheet: Sheet, column: str, hints: Sequence[str], matcher: Matcher, outside: OutsideImages, request: Request
) -> Ints:
    """Return each row's image, or -1. The row's split chooses among images of one name."""
    if not len(sheet.grid) or (cells := sheet.column(column)) is None:
        return np.full(len(sheet.grid), -1)
    words = next(filter(None, map(sheet.column, [*hints, *sheet.constants.keys() & {"split"}])), None)
    splits = Texts.of(words).numbers(lambda word: split_and_rest(word)[0], -1) if words else np.full(len(cells), -1)
    key = sheet.folder, xxh3_64_intdigest(cells.blob.data), xxh3_64_intdigest(splits.astype(np.int8).data)
    place = sheet.grid.place
    if key not in matcher.known:
        paths = TextColumn.of(map(tidy_path, cells))
        matcher.known[key] = matcher.match(paths, sheet.folder, splits, place), paths
    found, paths = matcher.known[key]
    found = outside.find(found, paths, sheet.folder, place)
    # The table was written elsewhere, or the folder was renamed.
    for prefix in shared_prefixes(paths) if (found < 0).all() else ():
        found = matcher.match(TextColumn.of(path[len(prefix) :] for path in paths), sheet.folder, splits, place)
        if (found >= 0).any():
            request.report.notes.append(f"{sheet.grid.where}: read its paths without {quoted(prefix)}")
            break
    return found


def folder_name(cell: str) -> str:
    """Return the folder that a cell names. A video's name stands for the folder of its frames."""
    return _VIDEO.sub("", tidy_path(cell))


def _by_folder(table: Table, column: str, rows: Rows) -> Table:
    """Join each row to all images below the folder whose path ends in its cell."""
    lines, paths = defaultdict[str, list[int]](list), Paths.of(rows.listing.keys)
    for row, cell in enumerate(table.column(column)):
        lines[folder_name(cell)].append(row)
    pairs = []
    for number, folder in enumerate(paths.folders):
        steps = tidy_path(folder).split("/")
        runs = {"/".join(steps[start:stop]) for stop in range(1, len(steps) + 1) for start in range(stop)}
        pairs += [(number, row) for run in runs & lines.keys() for row in lines[run]]
    folders, numbers = np.array(sorted(pairs, key=lambda pair: pair[1]), np.int64).reshape(-1, 2).T
    images, places = _pairs(paths.folder_of, folders)
    return replace(table, images=images, rows=numbers[places])


def _by_values(table: Table, wanted: Mapping[str, Texts], rows: Rows, spec: TableSpec) -> Table:
    """Join rows to images by equal texts.

    Texts without a partner are tried again as a spreadsheet may have changed them.
    """
    if any("number" in value.names() for value in spec.match.values()) and ROW_NUMBER in spec.match:
        table = replace(table, key="")
    sources = np.repeat([sheet.source for sheet in table.sheets], np.diff(table.starts))
    are_apart = len(sorted_distinct(sources)) > 1  # Each root has a file of its own.
    is_free = np.all([texts.codes >= 0 for texts in wanted.values()], axis=0)
    is_row_free, found = np.ones(len(sources), bool), []
    for form in (tidy_path, lambda text: fold(tidy_path(text))):
        ours, theirs = ((each * are_apart).astype(np.uint64) for each in (rows.listing.source_ids, sources))
        for column, texts in wanted.items():
            ours = mix(ours) ^ np.append(_hashes(texts.texts, form), np.uint64(0))[texts.codes]
            theirs = mix(theirs) ^ _hashes(table.column(column), form)
        free, free_rows = np.flatnonzero(is_free), np.flatnonzero(is_row_free)
        images, numbers = _pairs(ours[free], theirs[free_rows])
        found.append(np.stack([free[images], free_rows[numbers]]))
        is_free[found[-1][0]] = is_row_free[found[-1][1]] = False
        if not (is_free.any() and is_row_free.any()):
            break
    pairs = np.concatenate(found, axis=1)
    images, numbers = pairs[:, np.argsort(pairs[1], kind="stable")]
    is_about_paths = not any("." in name for value in spec.match.values() for name in value.names())
    is_own = is_about_paths and len(sorted_distinct(numbers)) == len(numbers)
    return replace(table, images=images, rows=numbers, key=table.key if is_own else "")


def _hashes(texts: TextColumn, form: Callable[[str], str]) -> Hashes:
    return TextColumn.of(map(form, texts)).hashes()


def _pairs(ours: Ints, theirs: Ints) -> tuple[Ints, Ints]:
    """Return the indexes of all pairs of equal items, in the order of `theirs`."""
    order = np.argsort(ours, kind="stable")
    firsts, stops = (np.searchsorted(ours[order], theirs, side=side) for side in ("left", "right"))
    counts = stops - firsts
    if counts.sum() > 64 * (len(ours) + len(theirs)) + (1 << 22):
        raise SourceError("a table pairs many rows with many images; match on a column that tells its rows apart")
    places = np.repeat(np.arange(len(theirs)), counts)
    return order[np.arange(len(places)) - np.repeat(np.cumsum(counts) - stops, counts)], places


def _refuse(table: Table, ours: TextColumn, spec: TableSpec) -> None:
    column = next(iter(spec.match), spec.image or spec.folder)
    cells = table.column(column)
    if spec.match:
        raise SourceError(
            f"{spec.match[column].where}: no row of {table.sheets[0].grid.where} matches an image; "
            f"{quoted(spec.match[column].text)} gives {examples(filter(None, ours[:3]), 0)}, and its column "
            f"{quoted(column)} differs{beside(next(filter(None, ours), ''), cells)}"
        )
    raise body.UnmatchedError(
        f"{table.place(0)}: no file for {examples((cell[:120] for cell in cells[:1]), 0)}, nor for any other row; the "
        f"source has {examples(ours[:3], len(ours)) or 'no images'}. Pass the images' folder or archive as SRC, or "
        "check --image-column"
    )
