"""Finds the files in and beside the sources that may be tables of labels or splits, by their names and first bytes."""

import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Hashes, Mask
from pixmill.base.columns import TextColumn, chunks, decode
from pixmill.base.display import counted, examples, natural_key
from pixmill.base.errors import SourceError
from pixmill.base.text import guess_encoding
from pixmill.settings.command import Flags
from pixmill.settings.values import parse_paths
from pixmill.sources.fs import access
from pixmill.sources.fs.folder import FolderFiles
from pixmill.sources.fs.protocol import FileKind
from pixmill.sources.fs.tree import Tree, is_hidden, with_suffix
from pixmill.sources.listing import Listing
from pixmill.sources.naming import TABLE_SUFFIXES
from pixmill.sources.paths import has_extension, stem
from pixmill.sources.proposers.draft import Draft
from pixmill.sources.proposers.folder_names import holds_annotations
from pixmill.sources.report import Ambiguity, Risk
from pixmill.sources.request import Request
from pixmill.sources.roots import Root, sample_texts
from pixmill.sources.split_words import split_and_rest
from pixmill.system.paths import absolute

_SUFFIXES = (*TABLE_SUFFIXES, b".xml")
_MOST_OPENED, _MOST_PLACES, _MOST_BYTES, _SAMPLE_BYTES = 2000, 8, 1 << 30, 1 << 16
_PROSE = re.compile(
    r"(?i)readme|licen[sc]e|copying|changelog|citation|attribution|requirements|(?:sha|md|check)[0-9]*sum"
)
_AUDIT = re.compile(rb"(?:\xef\xbb\xbf)?key[,;]finding[,;]split[,;]label[,;]")
"""An audit's CSV names a few images with the labels that they have, and is no source of labels."""
_VOC_LIST = re.compile("ImageSets/(?:Main|Segmentation|Layout|Action)/")
_TELLING = re.compile("(?i)train|val|test|split|label|class|anno|meta|images|list|setid")
_OF_LABELS = re.compile(r"(?i)label|annot|truth|(?<![a-z])gt(?![a-z])|(?:train|class).*\.(?:csv|tsv|jsonl?|xlsx|mat)$")
_NUMBERS = re.compile(rb"[0-9\s]+")
_LABEL_ROW = re.compile(rb'(?i)[^\n{]{1,200}(?:[,;\t]"?(?:label|class)"?[,;\t\r\n]|\.(?:jpe?g|png)"?[,;\t])')
"""The first line of a table of labels."""
_LABEL_KEY = re.compile(r'(?i)["<]\w*(?:label|class|categor|object|annot|shape|box|region|point|tag|caption|text)')
"""A camera's or a photo library's file for each image has no such key."""

NamedTables = Sequence[tuple[Root, str, int]]
"""The user's tables, each with the split that it was given, or -1."""


@dataclass(eq=False)
class RootFile:
    """A file, given by its root and its path there."""

    root: Root
    name: str

    @property
    def path(self) -> Path:
        return self.root.path / self.name

    @property
    def shown(self) -> str:
        return self.root.shown(self.name)


@dataclass(eq=False)
class TableFile(RootFile):
    """A file that may be a table."""

    is_inside: bool
    """Whether it lies in a source."""
    head: bytes = field(repr=False)
    is_likely: bool = False
    """Whether it may name the images or their folders, and is worth parsing."""
    names_images: bool = False
    """Whether its first bytes leave no doubt of that, so that a fault in it matters."""

    @property
    def split(self) -> int:
        return split_and_rest(stem(posixpath.basename(self.name)))[0]

    @cached_property
    def text(self) -> str:
        """The start of the file, or of a workbook's texts and first sheet."""
        raw = self.head[:_SAMPLE_BYTES]
        if self.head.startswith(b"PK\x03\x04"):
            with suppress(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
                book = zipfile.ZipFile(BytesIO(self.head))
                names = sorted({"xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"} & {*book.namelist()})
                raw = b" ".join(re.sub(b"<[^<>]*>", b" ", book.open(name).read(4 * _SAMPLE_BYTES)) for name in names)
        return raw.decode(guess_encoding(raw[:4096]) if b"\0" in raw[:4096] else "utf-8", "replace")


def find_tables(
    drafts: Sequence[Draft], named: Collection[Path], needs_labels: bool, request: Request
) -> list[TableFile]:
    """Return the unused files that may be tables. If labels are needed, look beside the sources too."""
    if not drafts:
        return []
    roots, keywords = [*dict.fromkeys(draft.root for draft in drafts)], request.command.keywords
    stems, used, files = _Stems([root.tree for root in roots]), set[str]().union(*(each.used for each in drafts)), []
    flagged = (path for flag in ("exclude", "label_map", "classes") for path in parse_paths(keywords.get(flag) or ()))
    skipped, are_plain = {*map(absolute, (*named, *flagged))}, all(draft.is_plain for draft in drafts)
    places = [(root, root.tree.others) for root in roots]
    places += [(request.roots.open(path), others) for path, others in _beside(roots)] if needs_labels else []
    for root, others in places:
        others = with_suffix(others, _SUFFIXES)
        if not are_plain:
            is_free = [name not in used and not _VOC_LIST.search(name) for name in others.names]
            others = others.take(np.array(is_free, bool))
        others, sidecars = _without_sidecars(others, stems)
        for own in sidecars if keywords.get("boxes", True) else ():
            if are_plain or not own.names[0].lower().endswith(".txt"):  # Beside boxes, those are calibrations or such.
                request.report.ambiguities.append(_sidecar_ambiguity(root, own, root in roots, request))
        for file in _opened(root, dict(zip(others.names, others.sizes.tolist(), strict=True)), root in roots):
            if absolute(file.path) not in skipped and not _AUDIT.match(file.head):
                _examine(file, stems, needs_labels)
                files.append(file)
    return sorted(files, key=lambda file: natural_key(file.shown))


def _without_sidecars(files: Listing, stems: "_Stems") -> tuple[Listing, list[Listing]]:
    """Return the files that may be tables, and for each extension those that are named after the images."""
    if not len(files):
        return files, []
    sidecars = []
    is_sidecar, endings = stems.has(files.names), files.names.blob[files.names.offsets[1:] - 1] | 0x20
    rest = np.flatnonzero(~is_sidecar)  # Some tools add their ending to the image's: `1.jpg.json`.
    if inner := {
        row: name for row, name in zip(rest, map(stem, files.names[rest]), strict=True) if has_extension(name)
    }:
        is_sidecar[[*inner]] = stems.has(TextColumn.of(inner.values()))
    for ending in np.unique(endings[is_sidecar]):
        if (own := is_sidecar & (endings == ending)).sum() <= min(64, max(1, stems.count // 10)):
            is_sidecar &= ~own
        else:
            sidecars.append(files.take(own))
    return files.take(~is_sidecar), sidecars


def _sidecar_ambiguity(root: Root, sidecars: Listing, is_inside: bool, request: Request) -> Ambiguity:
    name, texts = min(sidecars.names[:1000]), [*sample_texts(sidecars, 1 << 20, 16)]
    is_prose = 2 * sum(bool(re.search(r"[^\W\d_]{2},? [^\W\d_]", text)) for text in texts) > len(texts)
    is_offered = is_prose and name.lower().endswith(".txt") and request.is_open and is_inside
    are_records = name.lower().endswith((".json", ".xml")) and not any(map(_LABEL_KEY.search, texts))
    reason = f"is one of {counted(len(sidecars), 'file')} that are named after the images, and are not used"
    reason += "" if is_inside else "; for their labels, pass the folder that holds them and the images"
    choices: dict[str, Flags] = {"for captions": {"task": "captions"}} if is_offered else {}
    return Ambiguity(Risk.NOTHING if are_records else Risk.LABELS, reason, choices, [root.shown(name)])


def _beside(roots: Sequence[Root]) -> Iterator[tuple[Path, Listing]]:
    """Yield the folders that hold the roots, and their subfolders such as `meta`, with their files."""
    above = {Path(os.path.normpath(root.path / "..")) for root in roots}
    for folder in sorted(above) if len(above) <= _MOST_PLACES else ():
        files, inner = _first_page(folder)
        yield folder, files
        for path in [folder / name for name in sorted(filter(holds_annotations, inner))][:_MOST_PLACES]:
            if all(absolute(path) != root.place for root in roots):
                yield path, _first_page(path)[0]


def _first_page(folder: Path) -> tuple[Listing, list[str]]:
    """Return the files and subfolders on a folder's first page. A folder that holds more is not a dataset's top."""
    place, sizes, inner = access.absolute(folder), dict[bytes, int](), []
    with suppress(OSError, StopIteration):
        page = next(iter(access.file_system(folder).list(place)))
        sizes = {name: size for name, size in zip(page.names, page.sizes.tolist(), strict=True) if not is_hidden(name)}
        inner = [decode(name) for name, kind in page.others if kind in (FileKind.FOLDER, FileKind.FOLDER_LINK)]
    return Listing.of(
        FolderFiles(place), TextColumn.of_bytes(sizes), sizes=np.array([*sizes.values()], np.int64)
    ), inner


def _opened(root: Root, sizes: dict[str, int], is_inside: bool) -> Iterator[TableFile]:
    """Open the files nearest to the top. Of a large file on a disk, only the start is read."""

    def is_worth(path: str) -> bool:
        if (name := posixpath.basename(path)).lower().endswith(".mat"):
            return sizes[path] <= 64 << 20 and bool(_TELLING.search(name)) and not re.search("[0-9]{4}", name)
        return sizes[path] <= _MOST_BYTES and not _PROSE.match(name)

    names = sorted(filter(is_worth, sizes), key=lambda name: (name.count("/"), name))[:_MOST_OPENED]
    totals = np.cumsum([sizes[name] for name in names])
    names = [name for name, total in zip(names, totals, strict=True) if root.is_folder or total <= 2 * _MOST_BYTES]
    large = {name for name in names if sizes[name] > _SAMPLE_BYTES and not name.lower().endswith((".xlsx", ".xlsm"))}
    large = {name for name in large if root.is_folder and access.is_file(root.path / name)}
    root.load({*names} - large if is_inside else ())
    for name in names:
        with suppress(OSError, SourceError):
            head = access.read_head(root.path / name, _SAMPLE_BYTES) if name in large else root.read(name)
            yield TableFile(root, name, is_inside, head)


def _examine(file: TableFile, stems: "_Stems", needs_labels: bool) -> None:
    """Find out whether the start of a file names the images. Small numbers occur anywhere, so they count for less."""
    is_matlab, is_cut = file.head.startswith(b"MATLAB "), len(file.head) >= _SAMPLE_BYTES
    text, is_telling = "" if is_matlab else re.sub("#[0-9]+\t", " ", file.text), bool(_TELLING.search(file.name))
    tokens = [*{*re.findall(r"""[^\s,;|"'/\\\[\]{}<>=:]+""", text)}]
    names = TextColumn.of(token if has_extension(token) else f"{token.removesuffix('.0')}.jpg" for token in tokens)
    hits = [token for token, is_known in zip(tokens, stems.has(names), strict=True) if is_known]
    long = sum(not (hit.isdigit() and len(hit) < 5) for hit in hits)
    rows = max(sum(1 for line in text.splitlines() if line.strip()), len(tokens) // 16, 1)
    are_most = 2 * len(hits) >= min(stems.count, rows) and (long > 0 or not is_cut or is_telling)
    file.names_images = long >= 20 or (are_most and (long > 0 or 3 * len(hits) >= max(stems.count, 30)))
    # Only a split's table is taken to name folders, since a list of classes names them too.
    folders = len(stems.folders & {*tokens, *map(stem, tokens)}) if file.split >= 0 else 0
    names_folders = folders >= 20 or 2 * folders >= min(len(stems.folders), rows) > 0
    names_others = (needs_labels or not is_cut) and 2 * sum(map(has_extension, tokens)) >= rows
    may_come_later = file.is_inside and (names_others or (is_cut and is_telling and needs_labels))
    file.is_likely = file.names_images or are_most or names_folders or may_come_later or (is_matlab and file.is_inside)
    if not file.is_likely:
        file.root.forget(file.name)


def check_unmatched(files: Sequence[TableFile], unlabelled: int, request: Request) -> None:
    """Record ambiguities about files that look like labels or splits and name no image. Some are still `unlabelled`."""
    numbers = (each for each in files if unlabelled and _OF_LABELS.search(each.name) and _NUMBERS.fullmatch(each.head))
    in_order = [file for file in numbers if file.is_inside or len(file.root.read(file.name).split()) == unlabelled]
    files, ambiguities = [file for file in files if file.is_inside or file in in_order], request.report.ambiguities
    if empty := [file.shown for file in files if not file.head and _TELLING.search(posixpath.basename(file.name))]:
        request.report.warnings.append(f"{examples(empty, len(empty))}: empty, so it gives no labels or splits")
    files = [file for file in files if file.head]
    for file in files:
        if _OF_LABELS.search(posixpath.basename(file.name)) or (unlabelled and _LABEL_ROW.match(file.head)):
            reason = "may hold labels, and names no image that is there; pass it as --labels to see why"
            choices = {f"for the labels in {file.shown}, in the order of the images' names": {"labels": [file.path]}}
            choices = choices if file in in_order else {}
            ambiguities.append(Ambiguity(Risk.LABELS, reason, choices, [file.shown], is_quiet=not unlabelled))
    lists = [file for file in files if file.split >= 0 and not file.name.endswith((".json", ".xml"))]
    if len({file.split for file in lists}) < 2:
        lists = [file for file in files if re.search("(?i)split|partition|setid", posixpath.basename(file.name))]
    if lists:
        names = examples((file.shown for file in lists), len(lists))
        ambiguities.append(
            Ambiguity(Risk.SPLITS, f"{names} may state splits, and name no image that is there", is_quiet=True)
        )


class _Stems:
    """A quick test of which names may be those of images: by the last eight bytes before the extension."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees, self.count = trees, sum(len(tree.paths) for tree in trees)

    @cached_property
    def _known(self) -> Hashes:
        columns = (tree.paths[part] for tree in self._trees for part in chunks(len(tree.paths)))
        return np.sort(np.concatenate([*map(_stem_ends, columns)]))

    @cached_property
    def folders(self) -> set[str]:
        return {folder[-1] for tree in self._trees for folder in tree.folders if folder}

    def has(self, names: TextColumn) -> Mask:
        """Return a mask of the `names` that may be those of images. Each must end in an extension."""
        ends = _stem_ends(names)
        found: Mask = self._known[np.searchsorted(self._known, ends) % len(self._known)] == ends
        return found


def _stem_ends(names: TextColumn) -> Hashes:
    blob, starts, stops = names.blob, names.offsets[:-1], names.offsets[1:]
    dots = stops.copy()
    for length in (6, 5, 4):
        dots = np.where(blob.take(stops - length, mode="clip") == ord("."), stops - length, dots)
    ends, is_inside = np.zeros(len(names), np.uint64), np.ones(len(names), bool)
    for step in range(8):
        dots -= 1
        letters = blob.take(dots, mode="clip")
        is_inside &= (dots >= starts) & (letters != ord("/")) & (letters != ord(" "))
        ends.view(np.uint8)[step::8] = (letters | 0x20) * is_inside
    return ends
