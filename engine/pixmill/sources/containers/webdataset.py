"""Reads WebDataset shards: tar files whose members form one sample if their names agree up to the first dot."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes
from pixmill.base.columns import TextColumn, decode, encode
from pixmill.base.display import examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import find_last
from pixmill.sources.containers.shard import Shard, Wanted
from pixmill.sources.fs.tree import Tree, with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.naming import archive_stem
from pixmill.sources.report import ScanReport
from pixmill.sources.request import Request
from pixmill.sources.roots import Root
from pixmill.sources.tables.grid import MAX_COLUMNS, Grid
from pixmill.sources.tables.records import flatten

MAX_SIDECAR_BYTES = 16 << 20

MEMBERS = ("cls", "class", "txt", "caption")
"""The columns that are a sample's member of that ending. Any other is a field of its `.json` member."""


def shards_in(root: Root) -> dict[str, Tree]:
    """Return the archives with images in a folder or archive, or else the root itself."""
    if root.outer and len(root.outer.paths) and not root.is_folder:
        return {root.path.name: root.outer}
    return {name: tree for name, tree in root.inner if len(tree.paths)}


def files_in(root: Root) -> list[str]:
    return [*shards_in(root)]


def _parts(name: bytes) -> tuple[bytes, bytes]:
    """Split a member's name into that of its sample and that of its field."""
    dot = name.find(b".", name.rfind(b"/") + 1)
    return (name, b"") if dot < 0 else (name[:dot], name[dot + 1 :].lower())


def samples_of(names: TextColumn, has_dots: bool = False) -> Hashes:
    keys = (name.rpartition(b".")[0] if has_dots else _parts(name)[0] for name in names.iter_raw())
    return np.fromiter(map(xxh3_64_intdigest, keys), np.uint64, len(names))


def _has_dots(tree: Tree) -> bool:
    """Return whether samples are named like `cat.7`, so that only the last dot ends the name."""
    if not any(b"." in _parts(name)[1] for name in tree.paths.iter_raw()):
        return False
    if not len(tree.others):
        return all(re.search(rb"[0-9].*\.", _parts(name)[1]) for name in tree.paths.iter_raw())
    return bool(np.isin(samples_of(tree.paths, True), samples_of(tree.others.names, True)).all())


def read(root: Root, name: str, wanted: Wanted, request: Request) -> Shard:
    if "shards" not in root.parsed:
        root.parsed["shards"] = shards_in(root)
    shown = root.shown(name) if root.inner else printable(root.path)
    return read_shard(root.parsed["shards"][name], name, shown, wanted, request.report)


def read_shard(tree: Tree, name: str, shown: str, wanted: Wanted, report: ScanReport, most: int | None = None) -> Shard:
    """List a shard's images and the wanted columns. With `most`, read only the first samples, but all fields."""
    has_dots = not wanted.image and _has_dots(tree)
    images = (tree if has_dots else _one_image_each(tree, shown, wanted.image, report)).take(slice(most))
    samples, columns, used = samples_of(images.paths, has_dots), dict[str, TextColumn](), [TextColumn.of(())]

    def members(ending: str) -> Iterator[tuple[int, str, str]]:
        files = with_suffix(tree.others, (f".{ending}".encode(),))
        owners = find_last(samples_of(files.names, has_dots), samples)
        files, owners = files.take(owners >= 0), owners[owners >= 0]
        if (twice := np.flatnonzero(find_last(owners, owners) != np.arange(len(owners)))).size:
            raise SourceError(f"{shown}: the sample of {quoted(files.names[int(twice[0])])} has two labels; keep one")
        used.append(files.names)
        return zip(owners.tolist(), files.names, _texts(files, shown), strict=True)

    def add(column: str, values: Mapping[int, object]) -> None:
        if values:
            columns[column] = wanted.cells(column, map(values.get, range(len(samples))))

    for column in (each for each in wanted.columns if each in MEMBERS):
        add(column, {sample: text.strip() for sample, _, text in members(column)})
    if (fields := [each for each in wanted.columns if each not in columns]) or most:
        records = {sample: _fields(text, f"{shown} member {quoted(own)}") for sample, own, text in members("json")}
        every = [*dict.fromkeys(field for record in records.values() for field in record)][:MAX_COLUMNS]
        for field in every if most else fields:
            add(field, {n: record[field] for n, record in records.items() if field in record})
    grid = Grid.of_columns(columns, len(samples), shown, images.paths)
    listing = replace(images.images, ranks=np.arange(len(samples)))
    return Shard(archive_stem(name), listing, grid, TextColumn.concatenate(used))


def _one_image_each(tree: Tree, shown: str, wanted: str | None, report: ScanReport) -> Tree:
    """Keep one image for each sample: beside `7.jpg`, `7.mask.png` is dropped."""
    samples = samples_of(tree.paths)
    fields = (_parts(name)[1] for name in tree.paths.iter_raw())
    if wanted:
        suffix = encode(wanted).lower().lstrip(b".")
        kept = np.fromiter((field == suffix for field in fields), bool, len(samples))
        if not kept.any():
            names = examples(tree.paths[:3], len(samples))
            raise SourceError(f"{shown}: no image ends in {quoted(wanted)}; it has {names}. Check --image-column")
    else:
        is_plain = np.fromiter((b"." not in field for field in fields), bool, len(samples))
        kept = is_plain | ~np.isin(samples, samples[is_plain])
    if not kept.all():
        report.ignored["other image of a sample"] += int((~kept).sum())
        tree, samples = tree.take(kept), samples[kept]
    last = find_last(samples, samples)
    if (twice := np.flatnonzero(last != np.arange(len(samples)))).size:
        first, second = tree.paths.raw(int(twice[0])), tree.paths.raw(int(last[twice[0]]))
        raise SourceError(
            f"{shown}: {quoted(decode(first))} and {quoted(decode(second))} are images of one sample; choose with "
            f"--image-column {printable(decode(_parts(first)[1]))}, or pass --layout classes if this is no WebDataset"
        )
    return tree


def _texts(sidecars: Listing, shown: str) -> Iterable[str]:
    if (large := np.flatnonzero(sidecars.sizes > MAX_SIDECAR_BYTES)).size:
        raise SourceError(f"{shown}: {quoted(sidecars.names[int(large[0])])} is over 16 MiB, too large for a label")
    for name, content in zip(sidecars.names, sidecars.read(), strict=True):
        try:
            if not isinstance(content, bytes):
                raise ValueError(content)
            yield content.decode("utf-8-sig")
        except ValueError:
            raise SourceError(f"{shown}: {quoted(name)} cannot be read as UTF-8 text; write the shard again") from None


def _fields(text: str, where: str) -> dict[str, object]:
    try:
        stored = json.loads(text)
        fields = flatten(stored) if isinstance(stored, dict) else {}
    except (ValueError, RecursionError):
        raise SourceError(f"{where}: is not valid JSON; write the shard again") from None
    if "source_key" in fields:  # `pixmill export` nests values and kept columns.
        return {re.sub(r"^(values|columns)\.", "", name): own for name, own in fields.items()}
    return fields
