"""Finding the files of a CIFAR dataset in a folder, in a tar archive, or beside one batch."""

import gzip
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from pixmill.base.arrays import Bytes
from pixmill.base.display import byte_size, examples, natural_key
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.store.cifar.diagnosis import FETCH, HEAD_BYTES, CifarError, blaming, check_head

META_NAMES = (
    "batches.meta",
    "meta",
    "batches.meta.txt",
    "fine_label_names.txt",
    "coarse_label_names.txt",
    "label_map.json",
    "image_shape.txt",
)
MAX_MEMBERS = 100_000

_SPLIT = "|".join(SPLIT_NAMES)
_BATCH = re.compile(
    rf"((?:(?:data|{_SPLIT})_batch(?:[_-]\w+)?|(?:{_SPLIT})(?:_data)?(?:_batch)?)(?:[_-]?\d+)?)(?:\.(?:bin|p|pkl|pickle))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Member:
    """One file of a CIFAR dataset, on disk or inside an archive."""

    name: str
    path: Path
    """The file itself, or its archive."""
    content: Bytes
    """Its bytes, mapped."""
    stamp: int
    offset: int = 0
    """Where it begins in its archive, once that is decompressed."""
    archive: str = ""
    """`tar` or `gzip`, or nothing for a plain file."""

    @property
    def where(self) -> str:
        return f"{self.path}, member {self.name}" if self.archive else str(self.path)

    @property
    def head(self) -> bytes:
        return self.content[:HEAD_BYTES].tobytes()


@dataclass(frozen=True)
class Members:
    batches: list[Member]
    metas: dict[str, Member]
    others: list[str]


def is_batch_name(name: str) -> bool:
    return _BATCH.fullmatch(name) is not None


def is_archive_name(name: str) -> bool:
    return name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def split_of(name: str) -> int:
    """Return the index of the split that a batch is named after, or -1."""
    words = re.findall("[a-z]+", name.lower())
    named = [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]
    return named[-1] if named else 0 if words[:2] == ["data", "batch"] else -1


def cifar_folders(folder: Path) -> list[Path]:
    """Return the folder if it holds CIFAR files, or else its subfolders that the official archives unpack to."""
    for candidates in ([folder], sorted(path for path in folder.glob("cifar-*") if path.is_dir())):
        if found := [path for path in candidates if _holds_own_files(path)]:
            return found
    return []


def _holds_own_files(folder: Path) -> bool:
    names = (name for name in os.listdir(folder) if is_batch_name(name) or name in META_NAMES[:3])
    return any((folder / name).is_file() for name in names)


def find_members(path: Path) -> Members:
    with blaming(str(path)):
        if path.is_dir():
            folders = cifar_folders(path) or [path]
            if len(folders) > 1:
                raise CifarError(f"holds several sets: {examples((f.name for f in folders), len(folders))}; name one")
            # A link that dangles is kept, so that a batch never goes missing in silence.
            files = [file for file in folders[0].iterdir() if not file.is_dir()]
            others = [file.name for file in files if not _is_wanted(file.name)]
            return _sort([_map_file(file) for file in files if _is_wanted(file.name)], others)
        if is_archive_name(path.name):
            return _unpack(path)
        metas = {name: _map_file(path.parent / name) for name in META_NAMES if (path.parent / name).is_file()}
        return Members([_map_file(path)], metas, [])


def _is_wanted(name: str) -> bool:
    return is_batch_name(name) or name in META_NAMES


def _sort(members: list[Member], others: list[str]) -> Members:
    seen: dict[str, Member] = {}
    for member in sorted(members, key=lambda member: natural_key(member.name)):
        match = _BATCH.fullmatch(member.name)
        earlier = seen.setdefault(match[1] if match else member.name, member)
        if earlier is not member:
            raise CifarError(f"holds both {earlier.name} and {member.name}; put each set in a folder of its own")
    batches = [member for member in seen.values() if member.name not in META_NAMES]
    return Members(batches, {name: seen[name] for name in META_NAMES if name in seen}, others)


def _map_file(path: Path) -> Member:
    with blaming(str(path)):
        if path.exists() and not path.is_file():
            raise CifarError("is not a regular file; save it to one")
        with path.open("rb") as file:
            return Member(path.name, path, _map(file), os.fstat(file.fileno()).st_mtime_ns)


def _map(file: IO[bytes]) -> Bytes:
    return np.asarray(np.memmap(file, np.uint8, "r")) if os.fstat(file.fileno()).st_size else np.zeros(0, np.uint8)


def _unpack(path: Path) -> Members:
    """Map the members of a tar archive.

    Nothing is extracted by name: a gzip stream is decompressed into one anonymous temporary file.
    """
    whole, members, others = _map_file(path), [], []
    archive = "gzip" if whole.head.startswith(b"\x1f\x8b") else "tar"
    if archive == "tar":
        check_head(whole.head)
    try:
        with _decompressed(path) if archive == "gzip" else path.open("rb") as file:
            content = _map(file)
            file.seek(0)
            with tarfile.open(fileobj=file, mode="r:") as tar:
                for number, info in enumerate(tar):
                    name, start = PurePosixPath(info.name).name, info.offset_data
                    if number == MAX_MEMBERS:
                        raise CifarError(f"has over {MAX_MEMBERS:,} members, so it is no CIFAR archive; check the file")
                    if info.isfile() and not info.issparse() and _is_wanted(name):
                        members.append(
                            Member(name, path, content[start : start + info.size], whole.stamp, start, archive)
                        )
                    elif not info.isdir():
                        if is_batch_name(name):
                            raise CifarError(f"holds {name} as a link or a sparse file; unpack the archive")
                        others.append(name)
                if content[tar.offset : tar.offset + tarfile.BLOCKSIZE].tobytes() != bytes(tarfile.BLOCKSIZE):
                    raise tarfile.ReadError("it has no end mark")
    except EOFError:
        raise CifarError(f"is cut short; {FETCH}") from None
    except (gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
        raise CifarError(f"is a damaged or cut archive ({error}); {FETCH}") from None
    return _sort(members, others)


@contextmanager
def _decompressed(path: Path) -> Iterator[IO[bytes]]:
    with gzip.open(path) as source, tempfile.TemporaryFile() as file:
        while block := source.read(8 << 20):
            check_temporary_room(len(block))
            file.write(block)
        file.flush()
        yield file


def check_temporary_room(size: int) -> None:
    folder = tempfile.gettempdir()
    if (free := shutil.disk_usage(folder).free) < size + (64 << 20):
        raise CifarError(f"needs more room in {folder} than the {byte_size(free)} left; set TMPDIR to a larger disk")
