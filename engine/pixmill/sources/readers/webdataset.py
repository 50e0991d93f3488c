"""WebDataset shards: tar files in which the members that share a name up to its first dot are one sample."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Ints
from pixmill.base.columns import TextColumn, decode, encode
from pixmill.base.display import counted, examples, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.base.lookup import find_last
from pixmill.settings.recipe import Recipe
from pixmill.sources.fs.archives.files import ArchiveFiles
from pixmill.sources.fs.tree import Tree, count_as_read, with_suffix
from pixmill.sources.join import join
from pixmill.sources.labels import LabelColumn
from pixmill.sources.listing import Listing
from pixmill.sources.naming import archive_stem, distinct_names
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Request, Source
from pixmill.sources.report import Confidence, Doubt, ScanReport, Stake
from pixmill.sources.split_words import split_of_file
from pixmill.sources.tables.records import cell_text, flatten
from pixmill.sources.targets.samples import with_fields
from pixmill.targets.captions import Captions

MAX_SIDECAR_BYTES = 16 << 20

_CLASS_SUFFIXES = (b".cls", b".class")
_NUMBERED = re.compile(r"(?:^|[-_.])([0-9]+)(?:-of-[0-9]+)?$")


def claim(source: Source) -> Claim | None:
    tree, path, request = source.outer, source.path, source.request
    if tree is None or request.has_tables:
        return None
    if reason := _evidence(tree, path.name, request.recipe):
        return Claim(Confidence.CERTAIN, (reason,), partial(_read_shard, tree, path, request))
    filled = [(name, part) for name, part in source.inner if len(part.paths)]

    def read() -> Listing:
        shards = [_read_shard(part, path / name, request) for name, part in filled]
        return join(shards, distinct_names(archive_stem(name) for name, _ in filled))

    for name, part in filled:
        if reason := _evidence(part, name.rpartition("/")[2], request.recipe):
            return Claim(Confidence.CERTAIN, (f"holds {quoted(name)}, which {reason}",), read)
    return None


def _evidence(tree: Tree, name: str, recipe: Recipe) -> str | None:
    """Why an archive is a shard: its samples have labels, or it is numbered and does not look like class folders."""
    box = tree.container
    if not isinstance(box, ArchiveFiles) or box.is_zip or recipe.layout != "auto" or not len(tree.paths):
        return None
    if recipe.source.label_field or recipe.source.image_column:
        return "is a tar, and a field of its samples was asked for"
    labels = with_suffix(tree.others, _CLASS_SUFFIXES)
    if len(labels) and np.isin(_samples(labels.names), _samples(tree.paths)).any():
        return "has .cls members"
    number = _NUMBERED.search(archive_stem(name))
    if not number:
        return None
    is_padded = len(number[1]) > 3 and number[1].startswith("0")
    if len(tree.folders) > 1 and not is_padded:
        return None
    has_sidecars = 2 * np.isin(_samples(tree.paths), _samples(tree.others.names)).sum() > len(tree.paths)
    return "is numbered like a shard" if has_sidecars or (is_padded and len(tree.folders) == 1) else None


def _parts(name: bytes) -> tuple[bytes, bytes]:
    """The sample's name and the field's."""
    dot = name.find(b".", name.rfind(b"/") + 1)
    return (name, b"") if dot < 0 else (name[:dot], name[dot + 1 :].lower())


def _samples(names: TextColumn, has_dots: bool = False) -> Hashes:
    keys = (name.rpartition(b".")[0] if has_dots else _parts(name)[0] for name in names.iter_raw())
    return np.fromiter(map(xxh3_64_intdigest, keys), np.uint64, len(names))


def _has_dots(tree: Tree) -> bool:
    """Whether samples are named like `cat.7`, so that only the last dot ends the name."""
    if not any(b"." in _parts(name)[1] for name in tree.paths.iter_raw()):
        return False
    if not len(tree.others):
        return all(re.search(rb"[0-9].*\.", _parts(name)[1]) for name in tree.paths.iter_raw())
    return bool(np.isin(_samples(tree.paths, True), _samples(tree.others.names, True)).all())


def _read_shard(tree: Tree, path: Path, request: Request) -> Listing:
    recipe, rules, report = request.recipe, request.rules, request.report
    shown, field = printable(path), recipe.source.label_field
    has_dots = not recipe.source.image_column and _has_dots(tree)
    images = tree if has_dots else _one_image_each(tree, shown, recipe.source.image_column, report)
    split, ids = split_of_file(path.absolute(), recipe.reading), np.full(len(images.paths), -1, np.int32)
    listing = replace(images.images, splits=np.array(split), ranks=np.arange(len(ids)))
    members = partial(_members, tree.others, _samples(images.paths, has_dots), has_dots, shown)
    if request.reads_cells or recipe.source.keep_columns:
        listing = _with_targets(listing, members, shown, request)
        if request.reads_cells:
            return listing
    is_read = bool(field and recipe.source.keep_columns)
    sidecars, owners = members((b".json",) if field else _CLASS_SUFFIXES, ScanReport() if is_read else report)
    labels = LabelColumn(lambda row: f"{shown} member {quoted(sidecars.names[row])}")
    fields: dict[str, object] = {}
    has_field = False
    for name, text in zip(sidecars.names, _texts(sidecars, shown), strict=True):
        if field:
            fields = _fields(text, f"{shown} member {quoted(name)}")
            has_field |= field in fields
        labels.add(cell_text(fields.get(field)) if field else text)
    labelling = labels.finish(rules, report.warnings)
    ids[owners] = labelling.ids

    if field and not has_field and split != 2:
        found = f"its fields are {examples(fields, len(fields), 12)}" if fields else "it has no .json members"
        raise SourceError(f"{shown}: no sample has the field {quoted(field)}; {found}. Check --label-field")
    bare = np.flatnonzero(ids < 0)
    if labelling.classes and len(bare):
        report.warnings.append(
            f"{shown} has {counted(len(bare), 'sample')} without a label, kept with label -1: "
            + examples(images.paths[bare[:3]], len(bare))
        )
    how = f"the JSON field {quoted(field)}" if field else ".cls members" if len(sidecars) else None
    hint = "; pass --label-field to take one from the .json members" * bool(len(with_suffix(tree.others, (b".json",))))
    report.notes.append(f"found WebDataset shards with {f'labels in {how}' if how else 'no labels' + hint}")
    if not how and request.is_open and len(with_suffix(tree.others, (b".txt",))):
        choices = {"for captions": {"task": "captions"}}
        report.doubts.append(Doubt(Stake.LABELS, "the shards' .txt members are not used", choices))
    return replace(listing, labels=ids, classes=labelling.classes, class_order=labelling.order)


def _members(
    files: Listing, samples: Hashes, has_dots: bool, shown: str, suffixes: tuple[bytes, ...], report: ScanReport
) -> tuple[Listing, Ints]:
    """The samples' members with one of these endings, and the sample of each. They count as read."""
    sidecars = with_suffix(files, suffixes)
    owners = find_last(_samples(sidecars.names, has_dots), samples)
    sidecars, owners = sidecars.take(owners >= 0), owners[owners >= 0]
    if (twice := np.flatnonzero(find_last(owners, owners) != np.arange(len(owners)))).size:
        raise SourceError(f"{shown}: the sample of {quoted(sidecars.names[int(twice[0])])} has two labels; keep one")
    count_as_read(sidecars, report)
    return sidecars, owners


def _with_targets(
    listing: Listing, members: Callable[..., tuple[Listing, Ints]], shown: str, request: Request
) -> Listing:
    """A caption is a sample's `.txt` member, unless a field is named or its `.json` lists them all."""
    options, (sidecars, owners) = request.recipe.source, members((b".json",), request.report)

    def records(files: Listing) -> Iterator[dict[str, object]]:
        pairs = zip(files.names, _texts(files, shown), strict=True)
        return (_fields(text, f"{shown} member {quoted(name)}") for name, text in pairs)

    is_named = options.target_columns or options.label_field
    if (
        request.recipe.task == "captions"
        and not is_named
        and "captions" not in next(records(sidecars.take(slice(1))), {})
    ):
        texts, samples = members((b".txt", b".caption"), request.report)
        if len(texts):
            captions = Captions.of_rows(samples, TextColumn.of(map(str.strip, _texts(texts, shown))), len(listing))
            request.report.notes.append("found WebDataset shards with captions in .txt members")
            listing = replace(listing, targets=captions)
            if not options.keep_columns:
                return listing
    return with_fields(listing, records(sidecars), sidecars.names, owners, shown, request)


def _one_image_each(tree: Tree, shown: str, wanted: str | None, report: ScanReport) -> Tree:
    """Beside `7.jpg`, `7.mask.png` is a sidecar."""
    samples = _samples(tree.paths)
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
        return flatten(stored) if isinstance(stored, dict) else {}
    except (ValueError, RecursionError):
        raise SourceError(f"{where}: is not valid JSON; write the shard again") from None
