"""Checks an export's destination folder, and fills it completely or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pixmill.base.display import examples, printable
from pixmill.base.errors import RunError, UsageError
from pixmill.store.files import FileSet
from pixmill.store.transaction import check_local
from pixmill.system.files import retry_while_held, sync_folder
from pixmill.system.paths import holds, with_room

_LONGEST_PATH = 500


def check_destination(dest: Path, source: Path) -> None:
    check_local(dest)
    if holds(source, dest):
        raise UsageError(f"{printable(dest)}: lies in the dataset that is exported; choose a folder outside it")
    if not dest.is_dir():
        if dest.exists() or dest.is_symlink():
            raise RunError(f"{printable(dest)}: is a file; choose a new or empty folder")
    elif names := sorted(path.name for path in dest.iterdir()):
        raise RunError(f"{printable(dest)}: holds {examples(names, len(names))}; choose a new or empty folder")


@contextmanager
def staged(dest: Path) -> Iterator[FileSet]:
    """Yield a `FileSet` in a temporary folder, which is moved to `dest` on success and removed on failure.

    That folder lies beside a new `dest`, and becomes it. An existing one may be a mount point, so it lies inside.
    """
    is_new, mark = not dest.exists(), f"unfinished-{uuid.uuid4().hex[:8]}"
    draft = with_room(dest.with_name(f"{dest.name[:40]}.{mark}") if is_new else dest / mark, _LONGEST_PATH)
    draft.mkdir(parents=True)
    moved: list[Path] = []
    try:
        with FileSet(draft) as files:
            yield files
        for folder in {(draft / name).parent for name in files.checksums}:
            sync_folder(folder)
        if is_new:
            retry_while_held(draft.rename, dest)
        else:
            if any(path.name != mark for path in dest.iterdir()):
                raise RunError(f"{printable(dest)}: something else has written to it meanwhile; choose a new folder")
            for path in list(draft.iterdir()):
                moved.append(dest / path.name)
                retry_while_held(path.rename, moved[-1])
    except BaseException:
        for path in moved:
            if path.exists():
                path.rename(draft / path.name)
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync_folder(draft.parent)
