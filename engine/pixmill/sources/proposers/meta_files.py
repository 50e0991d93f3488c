"""Finds the files in and beside the sources that may be tables, lists or annotations, by their first bytes."""

import io
import posixpath
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pixmill.base.columns import TextColumn, decode
from pixmill.base.display import counted, examples, natural_key
from pixmill.base.errors import SourceError
from pixmill.base.text import guess_encoding
from pixmill.settings.command import Flags
from pixmill.settings.values import parse_paths
from pixmill.sources.fs import access
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.paths import has_extension, stem
from pixmill.sources.proposers.nearby import SUFFIXES, Stems, folders_beside
from pixmill.sources.report import Ambiguity, Risk
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, sample_texts
from pixmill.sources.split_words import split_and_rest
from pixmill.sources.tables.vocabulary import BLOCKS
from pixmill.system.paths import absolute

if TYPE_CHECKING:
    from pixmill.sources.tables.matching import Matcher

_MOST_OPENED = 2000
_MOST_BYTES = 1 << 30
_SAMPLE_BYTES = 1 << 16
_PROSE = re.compile(r"readme|licen[sc]e|copying|changelog|citation|attribution|requirements")
_AUDIT = re.compile(rb"(?:\xef\xbb\xbf)?key[,;]finding[,;]split[,;]label[,;]")
"""An audit's CSV names a few images with the labels that they have, and is no source of labels."""
_VOC_LIST = re.compile("ImageSets/(?:Main|Segmentation|Layout|Action)/")
_TELLING_MAT = re.compile(r"anno|label|list|setid|split|meta")
_TELLING = re.compile("(?i)train|val|test|split|label|class|annot|metadata|images")
_OF_LABELS = re.compile(
    r"(?i)(?:label|annot|truth|(?<![a-z])gt(?![a-z]))[^/]*$|(?:train|class)[^/]*\.(?:csv|tsv|jsonl?|xlsx|mat)$"
)
_LABEL_ROW = re.compile(rb'(?i)[^\n{]{1,200}(?:[,;\t]"?(?:label|class)"?[,;\t\r\n]|\.(?:jpe?g|png)"?[,;\t])')
"""The first line of a table of labels."""
_LABEL_KEY = re.compile(r'(?i)["<]\w*(?:label|class|categor|object|annot|shape|box|region|point|tag|caption|text)')
"""A camera's or a photo library's file for each image has no such key."""
_TOKEN = re.compile(r"""[^\s,;|"'/\\\[\]{}<>=:]+""")


@dataclass(eq=False)
class MetaFile:
    """A file that may be a table, a list or annotations, with its first bytes."""

    root: Root
    name: str
    is_inside: bool
    """Whether it lies in a source."""
    head: bytes = field(repr=False)

    @property
    def path(self) -> Path:
        return self.root.path / self.name

    @property
    def shown(self) -> str:
        return self.root.shown(self.name)

    @property
    def place(self) -> str:
        return f"{self.root.place}/{self.name}"

    @property
    def split(self) -> int:
        return split_and_rest(stem(posixpath.basename(self.name)))[0]

    def has(self, *words: bytes) -> bool:
        return all(word in self.root.read(self.name) for word in words)

    @cached_property
    def sample(self) -> str:
        raw = _sheet_text(self.head) if self.head.startswith(b"PK\x03\x04") else self.head[:_SAMPLE_BYTES]
        return raw.decode(guess_encoding(raw[:4096]) if b"\0" in raw[:4096] else "utf-8", "replace")

    @cached_property
    def tokens(self) -> Counter[str]:
        return Counter(_TOKEN.findall(re.sub("#[0-9]+\t", " ", self.sample)))

    def is_about(self, hits: Collection[str], images: int) -> bool:
        """Return whether `hits` are enough tokens to say that the file names the images.

        Small numbers occur anywhere.
        """
        lines = sum(1 for line in self.sample.splitlines() if line.strip())
        count = sum(self.tokens[hit] if has_extension(hit) else 1 for hit in hits)
        is_most = 2 * count >= min(images, max(lines, len(self.tokens) // 16))
        return bool(hits) and (sum(not _is_small(hit) for hit in hits) >= 20 or is_most)

    def names_images(self, matcher: "Matcher") -> bool:
        images = len(matcher.listing)
        hits = [token for token, is_hit in zip(self.tokens, matcher.resembles(self.tokens), strict=True) if is_hit]
        return self.is_about(hits, images) and (3 * len(hits) >= max(images, 30) or not all(map(_is_small, hits)))


def _is_small(token: str) -> bool:
    return token.isdigit() and len(token) < 5


@dataclass
class MetaFiles:
    """The files in and beside the sources that may be tables."""

    all: list[MetaFile] = field(default_factory=list)
    naming: list[MetaFile] = field(default_factory=list)
    """The files that may name the images."""
    settled: set[str] = field(default_factory=set)
    """The paths of the files that are used or were reported."""
    ambiguities: list[Ambiguity] = field(default_factory=list)


def gather(roots: Sequence[Root], used: Collection[str], looks_beside: bool, request: Request) -> MetaFiles:
    """Collect the files that may be tables, except those `used` already.

    `looks_beside` adds the neighbouring folders.
    """
    meta_files, stems, keywords = MetaFiles(), Stems([root.tree for root in roots]), request.command.keywords
    images = sum(len(root.tree.paths) for root in roots)
    given = [keywords.get(name) for name in ("exclude", "label_map", "classes")]
    meta_files.settled = {absolute(path) for each in given if each for path in parse_paths(each)}
    places = [(root, with_suffix(root.tree.others, SUFFIXES), True) for root in roots]
    if looks_beside:
        places += [
            (request.roots.open(path), with_suffix(files, SUFFIXES), False)
            for path, files in folders_beside([root.path for root in roots])
        ]
    for root, files, is_inside in places if images else ():
        if is_inside and (used or request.recipe.task == "masks"):
            files = files.take(
                np.array([name not in used and not _VOC_LIST.search(name) for name in files.names], bool)
            )
        files = _without_sidecars(root, files, is_inside, stems, images, meta_files, request)
        if empty := [
            root.shown(name)
            for name in files.names[files.sizes == 0][:100]
            if is_inside and _TELLING.search(stem(posixpath.basename(name)))
        ]:
            request.report.warnings.append(f"{examples(empty, len(empty))}: empty, so it gives no labels or splits")
        for meta_file in _opened(root, files, is_inside):
            if meta_file.place in meta_files.settled or _AUDIT.match(meta_file.head):
                continue
            meta_files.all.append(meta_file)
            if not _may_name_images(meta_file, stems, images, is_inside and looks_beside):
                root.forget(meta_file.name)
            elif not BLOCKS.match(meta_file.sample[:4096]):
                meta_files.naming.append(meta_file)
            elif keywords.get("boxes", True):
                meta_files.settled.add(meta_file.place)
                reason = (
                    "has lines of numbers, such as boxes, below each image's name; for boxes, write a description "
                    "that reads it as a table and names its `columns`"
                )
                risk = Risk.ROWS if is_inside and request.kind is None and not request.labels else Risk.LABELS
                meta_files.ambiguities.append(
                    Ambiguity(risk, reason, {"for no boxes": {"boxes": False}}, [meta_file.shown])
                )
    meta_files.naming.sort(key=lambda meta_file: natural_key(meta_file.place))
    return meta_files


def _without_sidecars(
    root: Root, files: Listing, is_inside: bool, stems: Stems, images: int, meta_files: MetaFiles, request: Request
) -> Listing:
    """Leave out the files that are named after the images. They are not tables, but may be unread labels."""
    if not len(files):
        return files
    is_sidecar = stems.has(files.names)
    rest = np.flatnonzero(~is_sidecar)  # Some tools add their ending to the image's: `1.jpg.json`.
    if inner := {
        row: name for row, name in zip(rest, map(stem, files.names[rest]), strict=True) if has_extension(name)
    }:
        is_sidecar[[*inner]] = stems.has(TextColumn.of(inner.values()))
    endings = files.names.blob[files.names.offsets[1:] - 1] | 0x20
    for ending in np.unique(endings[is_sidecar]):
        alike = files.take(own := is_sidecar & (endings == ending))
        if len(alike) <= min(64, max(1, images // 10)):
            is_sidecar &= ~own
        elif request.command.keywords.get("boxes", True):
            reason = f"is one of {counted(len(alike), 'file')} that are named after the images, and are not used"
            reason += "; for their labels, pass the folder that holds them and the images" * (not is_inside)
            texts = (
                [*sample_texts(alike, 1 << 16)] if alike.names[0].lower().endswith(".txt") and request.is_open else []
            )
            are_captions = 2 * sum(bool(re.search(r"[^\W\d_]{2},? [^\W\d_]", text)) for text in texts) > len(texts)
            choices: dict[str, Flags] = {"for captions": {"task": "captions"}} if are_captions and is_inside else {}
            are_records = alike.names[0].lower().endswith((".json", ".xml")) and not any(
                map(_LABEL_KEY.search, sample_texts(alike, 1 << 20, 8))
            )
            risk = Risk.NOTHING if are_records else Risk.LABELS
            meta_files.ambiguities.append(Ambiguity(risk, reason, choices, [root.shown(min(alike.names[:1000]))]))
    return files.take(~is_sidecar)


def _opened(root: Root, files: Listing, is_inside: bool) -> Iterator[MetaFile]:
    """Open the files nearest to the top. Of a large file on a disk, only the start is read."""

    def is_worth(path: bytes, size: int) -> bool:
        name = decode(path.rpartition(b"/")[2]).lower()
        if name.endswith(".mat"):
            return size <= 64 << 20 and bool(_TELLING_MAT.search(name)) and not re.search("[0-9]{4}", name)
        return 0 < size <= _MOST_BYTES and not _PROSE.match(name)

    paths = zip(files.names.iter_raw(), files.sizes.tolist(), strict=True)
    ranked = sorted((path.count(b"/"), path, size) for path, size in paths if is_worth(path, size))[:_MOST_OPENED]
    sizes = {
        decode(path): size
        for (_, path, size), total in zip(ranked, np.cumsum([size for *_, size in ranked]), strict=True)
        if root.is_folder or total <= 2 * _MOST_BYTES
    }
    large = {
        name
        for name, size in sizes.items()
        if size > _SAMPLE_BYTES
        and not name.lower().endswith(".xlsx")
        and root.is_folder
        and access.is_file(root.path / name)
    }
    if is_inside:
        root.load(sizes.keys() - large)
    for name in sizes:
        with suppress(OSError, SourceError):
            yield MetaFile(
                root,
                name,
                is_inside,
                access.read_head(root.path / name, _SAMPLE_BYTES) if name in large else root.read(name),
            )


def _sheet_text(raw: bytes) -> bytes:
    """Return the start of a workbook's texts and of its first sheet."""
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError), zipfile.ZipFile(io.BytesIO(raw)) as book:
        names = {"xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"} & {*book.namelist()}
        return b" ".join(re.sub(b"<[^<>]*>", b" ", book.open(name).read(4 * _SAMPLE_BYTES)) for name in sorted(names))
    return b""


def _may_name_images(meta_file: MetaFile, stems: Stems, images: int, is_needed: bool) -> bool:
    """Return whether a file's start names the images.

    If a table `is_needed`, any image names do, as ours may come later.
    """
    is_cut = len(meta_file.head) >= _SAMPLE_BYTES
    if meta_file.head.startswith(b"MATLAB ") or (is_needed and is_cut and _TELLING.search(meta_file.name)):
        return meta_file.is_inside
    is_known = stems.has(TextColumn.of(f"{token.removesuffix('.0')}.jpg" for token in meta_file.tokens)).tolist()
    is_lenient = meta_file.is_inside and (is_needed or not is_cut)
    hits = [
        token
        for token, known in zip(meta_file.tokens, is_known, strict=True)
        if known or (has_extension(token) and (is_lenient or stems.has(TextColumn.of([token]))[0]))
    ]
    if not meta_file.is_inside and is_cut:
        hits = [hit for hit in hits if not _is_small(hit)] or hits * bool(_TELLING.search(meta_file.name))
    # Only a split's table is taken to name folders, since a list of classes names them too.
    folders = (
        [token for token in meta_file.tokens if token in stems.folders or stem(token) in stems.folders]
        if meta_file.split >= 0
        else []
    )
    return meta_file.is_about(hits, images) or meta_file.is_about(folders, len(stems.folders))


def check_unused_files(meta_files: MetaFiles, unlabelled: Collection[int], request: Request) -> None:
    """Record ambiguities about the files that look like labels or splits and name no image that was found.

    `unlabelled` has the number of images without a label in each source and split.
    """
    ambiguities, rest = (
        request.report.ambiguities,
        [meta_file for meta_file in meta_files.all if meta_file.place not in meta_files.settled],
    )
    ambiguities += meta_files.ambiguities
    for meta_file in rest:
        is_list = re.search("(?i)truth|labels", posixpath.basename(meta_file.name)) and re.fullmatch(
            rb"[0-9\s]+", meta_file.head
        )
        if is_list and unlabelled and len(meta_file.root.read(meta_file.name).split()) in unlabelled:
            reason = (
                "has a number for each unlabelled image, and is not used; --labels gives them out in the names' order"
            )
            ambiguities.append(
                Ambiguity(
                    Risk.LABELS,
                    f"{reason}, and --label-map names them",
                    {"for those labels": {"labels": [meta_file.path]}},
                    [meta_file.shown],
                )
            )
            meta_files.settled.add(meta_file.place)
        elif meta_file.place.endswith("/gt/gt.txt"):
            ambiguities.append(
                Ambiguity(
                    Risk.LABELS,
                    "has the boxes of a video's frames in MOT's format, which is not read",
                    {},
                    [meta_file.shown],
                )
            )
            meta_files.settled.add(meta_file.place)
    rest = [meta_file for meta_file in rest if meta_file.is_inside and meta_file.place not in meta_files.settled]
    if strange := [
        meta_file.shown
        for meta_file in rest
        if _OF_LABELS.search(meta_file.name) or (unlabelled and _LABEL_ROW.match(meta_file.head))
    ]:
        message = f"found no image's name in {examples(strange, len(strange))}; pass one as --labels to see why"
        ambiguities.append(Ambiguity(Risk.LABELS, message, is_quiet=not unlabelled))
    lists = [meta_file for meta_file in rest if meta_file.split >= 0 and not meta_file.name.endswith((".json", ".xml"))]
    if len({meta_file.split for meta_file in lists}) > 1 or (
        lists := [
            meta_file
            for meta_file in rest
            if re.search("(?i)split|partition|setid", posixpath.basename(meta_file.name))
        ]
    ):
        names = examples((meta_file.shown for meta_file in lists), len(lists))
        message = f"{names} may state splits, and name no image that is there"
        ambiguities.append(Ambiguity(Risk.SPLITS, message, is_quiet=True))
