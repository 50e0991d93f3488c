"""Changing a dataset atomically: the lock, the work folder, and the rename that commits.

OUT/.pixmill/lock       held by the one writer
             scratch    names the scratch folder, where --scratch put it elsewhere
             shards/    the scratch folder otherwise
             staged/    the dataset as it is written
             ready/     the same once it is whole; the files that `old` lists are removed
             moving/    the same while it moves into OUT
             growing    says that files of rows may be longer than the manifest counts
             lent       says that staged/ holds rows which are nowhere else
"""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from pixmill.base.addresses import is_remote
from pixmill.base.display import byte_size, examples, printable
from pixmill.base.errors import RunError, UsageError
from pixmill.store.files import replace_file
from pixmill.store.history import HISTORY, stage_history
from pixmill.store.manifest import NAME, STAMPS, WORK_FOLDER, Manifest, datasets_in
from pixmill.store.publishing import is_pixmill_dataset, match_rows_to_manifest, move_in, own_files, remove_files
from pixmill.store.split import DETAIL
from pixmill.system.files import held_files, retry_while_held, sync_folder
from pixmill.system.locks import Busy, try_lock
from pixmill.system.paths import holds, with_room

SIZE_FOLDER = r"\d+(x\d+)?"

PARTIAL = ".partial"
"""The suffix of a file in the scratch folder that a later run can resume."""
_HARMLESS = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", WORK_FOLDER, STAMPS, HISTORY)
FETCHED = ".chunk"
"""The suffix of a file that records some fetched items of a Python dataset."""
_LONGEST_WORK_PATH = 120
_SCRATCH_NAME = re.compile("pixmill-[0-9a-f]{32}")


class BusyError(RunError):
    """Another run holds the lock."""


def is_committing(work: Path) -> bool:
    return os.path.exists(work / "ready") or os.path.exists(work / "moving")


def is_growing(work: Path) -> bool:
    return os.path.exists(work / "growing")


def check_local(out: Path) -> None:
    if is_remote(out):
        raise UsageError(
            f"{printable(out)}: this writes only to a folder; use `pixmill pull` and `pixmill push` around it"
        )
    if re.fullmatch(r"\w\w+:", out.parts[0] if out.parts else "") and not Path(out.parts[0]).exists():
        raise UsageError(f"{out.parts[0]}// is no kind of address that pixmill knows; use s3://, gs:// or az://")


def check_output(out: Path, sources: list[Path]) -> None:
    check_local(out)
    for source in sources:
        if holds(out, source):
            raise UsageError(f"{printable(out)}: the output must not be or hold a source; choose a new folder")
    if out.exists() and not out.is_dir():
        raise RunError(f"{printable(out)}: is a file; choose a new or empty folder for the output")


def output_bytes(row_bytes: Sequence[int], cifar: Sequence[bool], rows: int, key_bytes: int) -> int:
    """Estimate the size of a dataset, given the bytes of all rows at each size."""
    return (1 << 20) + sum(
        (1 + has_batches) * (length + 8 * rows + key_bytes) + rows * (DETAIL.itemsize + 32)
        for length, has_batches in zip(row_bytes, cifar, strict=True)
    )


def _fetched_beside(scratch: Path) -> Path:
    return scratch.with_name(f"{scratch.name}-items")


class Transaction:
    """A context that locks an output folder, finishes any interrupted commit, and stages the next version."""

    def __init__(self, out: Path, scratch_parent: Path | None) -> None:
        check_local(out)
        self.out = out
        self.folder = with_room(out.absolute(), _LONGEST_WORK_PATH) / WORK_FOLDER
        self.staged = self.folder / "staged"
        self._scratch_parent = scratch_parent

    def __enter__(self) -> Transaction:
        self._made_out = not self.out.exists()
        if not self._made_out and not self.folder.exists() and not self.datasets():
            self.refuse_unrelated_files()
        with ExitStack() as stack:
            try:
                stack.enter_context(try_lock(self.folder / "lock"))
            except Busy:
                raise BusyError(f"{printable(self.out)}: another run is writing to it; wait for that one") from None
            except OSError as error:
                raise RunError(f"{printable(self.out)}: cannot be written ({error.strerror}); choose another") from None
            self._swap()
            self.scratch = self._find_scratch()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """Release the lock, keeping any work that is worth resuming. A run that got nowhere leaves nothing behind."""
        with self._lock:
            if not self.holds_rows:
                self.unstage()
            if is_committing(self.folder):
                return
            if is_growing(self.folder) and self._held(self._old_files()):
                return  # A reader has come meanwhile, so the next writer settles the rows.
            self._settle()
            if self.is_unfinished:
                return
            self.clear()
            shutil.rmtree(self.fetched, ignore_errors=True)
            shutil.rmtree(self.folder, ignore_errors=True)
        if self._made_out:
            with suppress(OSError):
                self.out.rmdir()

    def datasets(self) -> list[Path]:
        """Return the published datasets: OUT itself, or a folder for each size."""
        return [self.out] if is_pixmill_dataset(self.out) else [*filter(is_pixmill_dataset, self._size_folders())]

    def clear(self) -> None:
        """Delete the work of earlier runs."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.unstage()

    def unstage(self) -> None:
        shutil.rmtree(self.staged, ignore_errors=True)
        (self.folder / "lent").unlink(missing_ok=True)

    def keep_staged(self) -> None:
        """Make staged rows survive a failure or a power cut from now on, once their own files are synced."""
        for folder in (self.staged, *filter(Path.is_dir, self.staged.rglob("*"))):
            sync_folder(folder)
        replace_file(self.folder / "lent", b"")

    @property
    def holds_rows(self) -> bool:
        """Whether some decoded rows may be staged and nowhere else."""
        return (self.folder / "lent").exists()

    @property
    def is_unfinished(self) -> bool:
        """Whether a run has left work that is worth resuming."""
        has_files = any(self.scratch.glob(f"*{PARTIAL}")) or any(self.fetched.rglob(f"*{FETCHED}"))
        return self.has_decoded_rows or has_files

    @property
    def fetched(self) -> Path:
        """The folder in which the images of a Python dataset wait to be decoded."""
        return _fetched_beside(self.scratch)

    @property
    def has_decoded_rows(self) -> bool:
        """Whether an interrupted conversion or append has left rows that it decoded."""
        return self.holds_rows or any(self.scratch.glob("*.outcomes.npy"))

    def check_room(self, output_bytes: int, scratch_bytes: int = 0, given_back: int = 0) -> None:
        """Raise unless the disks have enough space.

        `given_back` is the scratch that is freed as the output is written.
        """
        needs = [(self.out, output_bytes), (self.scratch, scratch_bytes)]
        if not scratch_bytes or self.folder.stat().st_dev == self.scratch.stat().st_dev:
            needs = [(self.out, scratch_bytes + max(0, output_bytes - given_back))]
        for folder, needed in needs:
            free = shutil.disk_usage(folder).free
            if needed > free:
                raise RunError(
                    f"{printable(folder)}: the disk has {byte_size(free)} free, and the run needs {byte_size(needed)} "
                    "there; make room, put --scratch on another disk, or pass --format npy"
                )

    def _held(self, names: list[str]) -> list[Path]:
        return held_files(self.out / name for name in names)

    def _refuse_held(self, names: list[str]) -> None:
        if held := self._held(names):
            raise RunError(
                f"{printable(held[0])}: is open in a program, and this system cannot replace an open file; close that "
                "program, or delete its datasets and loaders, and run again. Nothing was changed, and no work is lost"
            )

    def begin_growing(self) -> None:
        self._refuse_held(self._old_files())
        replace_file(self.folder / "growing", b"")

    def commit(self, in_place: bool = False, afresh: bool = False) -> None:
        """Publish the staged dataset by renaming its folder.

        `in_place` lays it over the old dataset, which can be opened throughout.

        A file that a staged manifest lists, and that is not staged, stays as it is. The staged dataset is recorded as
        the next version of the old one, unless `afresh` says that it was not made from it.
        """
        for staged in () if afresh else datasets_in(self.staged):
            if ((published := self.out / staged.relative_to(self.staged)) / NAME).exists():
                stage_history(published, staged)
        sync_folder(self.staged)
        listed = (folder / name for folder in datasets_in(self.staged) for name in Manifest.read(folder).files)
        kept = {path.relative_to(self.staged).as_posix() for path in listed if not path.exists()}
        old = [name for name in self._old_files() if name not in kept]
        self._refuse_held(old)
        replace_file(self.folder / "old", "\n".join(old).encode(errors="replace"))
        retry_while_held(self.staged.rename, self.folder / ("moving" if in_place else "ready"))
        sync_folder(self.folder)
        self._swap()

    def _swap(self) -> None:
        """Finish publishing, from wherever it was interrupted."""
        ready, moving = self.folder / "ready", self.folder / "moving"
        if ready.exists():
            remove_files(self.out, (self.folder / "old").read_text("utf-8").splitlines())
            retry_while_held(ready.rename, moving)
        if moving.exists():
            move_in(moving, self.out)
            shutil.rmtree(self._recorded_scratch(), ignore_errors=True)
            (self.folder / "lent").unlink(missing_ok=True)
            moving.rmdir()
        self._settle()

    def _old_files(self) -> list[str]:
        folders = self.datasets()
        return [(folder.relative_to(self.out) / name).as_posix() for folder in folders for name in own_files(folder)]

    def _settle(self) -> None:
        if is_growing(self.folder):
            for folder in self.datasets():
                match_rows_to_manifest(folder)
            (self.folder / "growing").unlink()

    def _size_folders(self) -> list[Path]:
        return [path for path in self.out.iterdir() if re.fullmatch(SIZE_FOLDER, path.name) and path.is_dir()]

    def refuse_unrelated_files(self) -> None:
        """Raise if the output folder holds files that do not belong to a dataset."""
        if strangers := self._unrelated_files():
            raise RunError(
                f"{printable(self.out)}: holds other things ({strangers}); choose a new or empty folder for the output"
            )

    def restart_advice(self) -> str:
        """Return how to start afresh. `--restart` alone is refused if the folder holds the user's own files."""
        strangers = self._unrelated_files()
        return f"move {strangers} out of it and " * bool(strangers) + "pass --restart to replace it"

    def _unrelated_files(self) -> str:
        datasets, own = self.datasets(), self._old_files()
        known = {*own, *(folder.as_posix() for name in own for folder in Path(name).parents)}
        paths = (path for folder in {self.out, *datasets} for path in folder.iterdir() if path.name not in _HARMLESS)
        strangers = {path.relative_to(self.out).as_posix() for path in paths} - known
        return examples(sorted(strangers), len(strangers))

    def _recorded_scratch(self) -> Path:
        with suppress(FileNotFoundError):
            path = Path(os.fsdecode((self.folder / "scratch").read_bytes()))
            if _SCRATCH_NAME.fullmatch(path.name):  # It gets removed, so it must be one that a run made.
                return path
        return self.folder / "shards"

    def _find_scratch(self) -> Path:
        """Return the scratch folder, which is that of an interrupted run if there is one."""
        scratch = self._recorded_scratch()
        if not (scratch.exists() or _fetched_beside(scratch).exists()):
            (self.folder / "scratch").unlink(missing_ok=True)
            scratch = self.folder / "shards"
            if self._scratch_parent is not None:
                scratch = with_room(self._scratch_parent.absolute(), _LONGEST_WORK_PATH) / f"pixmill-{uuid.uuid4().hex}"
                replace_file(self.folder / "scratch", os.fsencode(scratch))
        return scratch
