"""Lists an archive as the same tree that unpacking it and scanning the folder would give."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from pixmill.base import formats
from pixmill.base.columns import TextColumn, decode
from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import SourceError
from pixmill.base.faults import Fault
from pixmill.base.lookup import find_last
from pixmill.sources.fs import access
from pixmill.sources.fs.archives import tar
from pixmill.sources.fs.archives import zip as zips
from pixmill.sources.fs.archives.files import ArchiveFiles, zip_head, zip_stamp
from pixmill.sources.fs.archives.links import Links, Member
from pixmill.sources.fs.archives.streams import ArchiveDamage, FileBytes, Opener, Place, Ranges, Step, codec_of
from pixmill.sources.fs.protocol import FileChanged
from pixmill.sources.fs.tree import MAX_DEPTH, Tree, TreeBuilder, ignored_kind, is_hidden
from pixmill.sources.locations import Unreadable
from pixmill.sources.report import ScanReport

ENDLESS = 1 << 62
MAX_NAME_BYTES = 4096

_UNTIDY = re.compile(rb"^\.{0,2}/|//|/\./")


@dataclass(frozen=True)
class Archive:
    place: Place
    start: int
    stop: int
    stamp: int
    """The outermost file's modification time. Those of a tar's members are often all the same."""
    shown: str

    def head(self, opener: Opener) -> bytes:
        return opener.open(self.place).read_at(self.start, min(tar.BLOCK, self.stop - self.start))


@contextmanager
def naming_errors(shown: str) -> Iterator[None]:
    try:
        yield
    except ArchiveDamage as error:
        raise SourceError(f"{printable(shown)}: {error}; download or copy it again") from None
    except FileChanged:
        raise
    except SourceError as error:
        raise SourceError(f"{printable(shown)}: {error}") from None
    except OSError as error:
        raise SourceError(f"{printable(shown)}: cannot be read ({error.strerror}); make it readable") from None


def is_archive(head: bytes) -> bool:
    return tar.is_tar(head) or zips.is_zip(head) or codec_of(head) is not None


def archive_at(path: bytes, shown: str) -> Archive:
    """Return the archive that is the whole file at an absolute path, in its present version."""
    with naming_errors(shown):
        status = access.stat(path)
    return Archive(Place(path, version=status.version), 0, status.size, status.stamp, shown)


def open_tar(archive: Archive, opener: Opener) -> tuple[Ranges, int, int]:
    """Return a tar's bytes, decompressed if need be, and where it starts and stops in them."""
    if tar.is_tar(head := archive.head(opener)):
        return opener.open(archive.place), archive.start, archive.stop
    if (codec := codec_of(head)) is None:
        raise ArchiveDamage("is no zip or tar file, or has lost its beginning")
    data = opener.open(archive.place.inside(Step(archive.start, archive.stop, codec)))
    if not tar.is_tar(data.read_at(0, tar.BLOCK)):
        raise SourceError(f"is compressed with {codec}, but holds no tar file; unpack it")
    return data, 0, ENDLESS


def index_archive(archive: Archive, opener: Opener, report: ScanReport, encoding: str | None = None) -> Tree:
    with naming_errors(archive.shown):
        if zips.is_zip(head := archive.head(opener)) and not tar.is_tar(head):
            return _Index(archive, report).of_zip(opener.open(archive.place), encoding)
        return _Index(archive, report).of_tar(*open_tar(archive, opener))


class _Index:
    def __init__(self, archive: Archive, report: ScanReport) -> None:
        self._archive, self._report = archive, report
        self._builder = TreeBuilder()
        self._folders = {b"": self._builder.folder(b"")}
        self._is_image, self._offsets = bytearray(), array("q")
        self._links = Links()

    def of_tar(self, data: Ranges, start: int, stop: int) -> Tree:
        if isinstance(data, FileBytes):
            data.file.will_read(start, stop)
        for name, kind, offset, size, target in tar.tar_members(data, start, stop):
            name = _tidy(name)
            if kind == tar.FOLDER:
                self._folder(name.rstrip(b"/"))
            elif kind == tar.SPECIAL:
                self._report.ignored["special file"] += 1
            elif kind != tar.FILE:
                self._links.add(name, _tidy(target) if kind == tar.HARD_LINK else target, kind == tar.HARD_LINK)
            elif self._add(name, offset, size, self._archive.stamp) and not self._is_image[-1] and _may_be_image(name):
                if isinstance(data, FileBytes):
                    data.file.keep(offset, size)  # It may hold a label.
                self._is_image[-1] = bool(formats.sniff(data.read_at(offset, min(size, formats.HEAD_BYTES))))
        return self._finish(self._with_links(ArchiveFiles(data.place)))

    def of_zip(self, data: Ranges, encoding: str | None) -> Tree:
        links = []
        for member in zips.ZipDirectory(data, self._archive.start, self._archive.stop).members(encoding):
            name = _tidy(member.name.replace(b"\\", b"/"))
            if name.endswith(b"/"):
                self._folder(name.rstrip(b"/"))
            elif member.is_link and member.size <= MAX_NAME_BYTES:
                links.append((member.offset, member.packed, member.size, member.crc, name))
            else:
                self._add(name, member.offset, member.size, zip_stamp(member.packed, member.crc))
        for offset, packed, size, crc, name in sorted(links):
            self._links.add(name, zips.read_member(data, offset, packed, size, crc), is_hard=False)
        tree = self._with_links(ArchiveFiles(data.place, is_zip=True))
        unknown = np.flatnonzero(~np.frombuffer(self._is_image, bool))
        for row in unknown[np.argsort(tree.images.locations.offsets[unknown])]:
            if _may_be_image(tree.paths.raw(row)) and tree.images.sizes[row]:
                head = zip_head(data, self._offsets[row], int(tree.images.stamps[row]))
                self._is_image[row] = bool(formats.sniff(head))
        return self._finish(tree)

    def _folder(self, path: bytes) -> int:
        """Return the folder's number, or -1 if it is hidden. Parents are added, since archives often omit them."""
        number = self._folders.get(path)
        if number is None:
            if path.count(b"/") >= MAX_DEPTH:
                raise SourceError(f"folders nest deeper than {MAX_DEPTH} levels; flatten them")
            above, _, name = path.rpartition(b"/")
            is_shown = self._folder(above) >= 0
            if is_shown and is_hidden(name):
                self._report.ignored["hidden"] += 1
            number = self._folders[path] = self._builder.folder(path) if is_shown and not is_hidden(name) else -1
        return number

    def _add(self, path: bytes, offset: int, size: int, stamp: int) -> bool:
        above, _, name = path.rpartition(b"/")
        folder = self._folder(above)
        if folder < 0 or is_hidden(name):
            self._report.ignored.update(["hidden"] * (folder >= 0))
            self._links.add_hidden(path, Member(offset, size, stamp))
            return False
        self._builder.add(path, folder, size, stamp)
        self._links.targets.pop(path, None)
        self._offsets.append(offset)
        self._is_image.append(formats.extension(name) in formats.EXTENSIONS)
        return True

    def _with_links(self, container: ArchiveFiles) -> Tree:
        """Return the tree with its links resolved. A link to a folder is followed once, as on a disk."""
        if not self._links.targets:
            return self._tree(container)
        ends = dict(self._link_ends())
        wanted, files = TextColumn.of_bytes(end or b"/" for end in ends.values()), self._tree(container)
        members = list(self._links.members(wanted, files.images))
        leads_to_image = np.isin(wanted.hashes(), files.paths.hashes()[np.array(self._is_image, bool)])
        del files  # It views the builder's memory, which cannot grow meanwhile.
        lost, rows = [], []
        for path, member, is_image in zip(ends, members, leads_to_image.tolist(), strict=True):
            if member is None:
                lost.append(path)
            if member is None and formats.extension(path) not in formats.EXTENSIONS:
                self._report.ignored["dangling link"] += 1
            elif self._add(path, *(member or Member(0, 0, 0))):
                self._is_image[-1] |= is_image
                rows += [len(self._is_image) - 1] * (member is None)
        self._warn(TextColumn.of_bytes(lost), "link", "leading to no file inside it")
        tree, ids = self._tree(container), np.zeros(len(self._is_image), np.int32)
        ids[rows] = 1
        images = tree.images.located(containers=(container, Unreadable(Fault.DANGLING)), container_ids=ids)
        return replace(tree, images=images)

    def _link_ends(self) -> Iterator[tuple[bytes, bytes | None]]:
        """Yield each path that a link adds to the tree, and the member that it stands for."""
        links, repeats, followed = self._links, [], set[bytes]()
        paths = sorted({*links.hidden().iter_raw(), *links.targets})
        waiting = [(path, path) for path in sorted(links.targets, reverse=True)]
        folders = {path.rpartition(b"/")[0] for path in paths}
        for folder in folders:
            self._folder(folder)
        while waiting:
            path, real = waiting.pop()
            above, _, name = path.rpartition(b"/")
            if self._folder(above) < 0 or is_hidden(name):
                continue
            if (end := links.resolve(real)) is None or end not in self._folders:
                yield path, end
            elif self._folders[end] >= 0 or end in followed or followed.intersection(_folders_above(end)):
                repeats.append(path)
            else:
                followed.add(end)
                self._folder(path)
                inside = paths[bisect_left(paths, end + b"/") : bisect_left(paths, end + b"0")]
                waiting += [(path + member[len(end) :], member) for member in inside]
        self._report.ignored.update(["repeated link"] * len(repeats))
        self._warn(TextColumn.of_bytes(repeats), "link", "to a folder that is read already")

    def _tree(self, container: ArchiveFiles) -> Tree:
        return self._builder.finish(container, np.frombuffer(self._offsets, np.int64))

    def _finish(self, tree: Tree) -> Tree:
        hashes, is_image = tree.paths.hashes(), np.frombuffer(self._is_image, bool)
        is_last = find_last(hashes, hashes) == np.arange(len(hashes))
        offsets = tree.images.locations.offsets
        if not is_last.all() or (offsets[1:] < offsets[:-1]).any():
            self._warn(tree.paths[~is_last], "member", "replaced by a later one of the same name")
            self._report.ignored.update({"replaced member": int((~is_last).sum())} if not is_last.all() else {})
            order = np.flatnonzero(is_last)[np.argsort(offsets[is_last], kind="stable")]
            tree, is_image = tree.take(order), is_image[order]
        tree = tree.part(is_image)
        self._report.ignored.update(ignored_kind(formats.extension(name)) for name in tree.others.names.iter_raw())
        return tree

    def _warn(self, names: TextColumn, noun: str, rest: str) -> None:
        if len(names):
            told = f"{counted(len(names), noun)} {rest}: {examples(names[:3], len(names))}"
            self._report.warnings.append(f"{printable(self._archive.shown)} has {told}")


def _tidy(name: bytes) -> bytes:
    """Return a name as unpacking would read it, without a leading `/`, `./` or `../`."""
    if len(name) > MAX_NAME_BYTES:
        raise SourceError(
            f"has a name over {MAX_NAME_BYTES:,} bytes long, {printable(decode(name[:40]))}...; shorten it"
        )
    if name == b"." or _UNTIDY.search(name):
        parts = [part for part in name.split(b"/") if part not in (b"", b".", b"..")]
        return b"/".join(parts) + b"/" * name.endswith(b"/")
    return name


def _folders_above(path: bytes) -> Iterator[bytes]:
    return (path[: slash.start()] for slash in re.finditer(b"/", path))


def _may_be_image(name: bytes) -> bool:
    return formats.extension(name) not in formats.RAW_EXTENSIONS
