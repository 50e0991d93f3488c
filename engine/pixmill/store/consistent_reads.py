"""Reading a consistent version of a dataset while writers may be committing."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pixmill.base.addresses import Address, is_remote
from pixmill.base.errors import DatasetError, RunError
from pixmill.store.manifest import NAME, WORK_FOLDER, Manifest, datasets_in
from pixmill.store.transaction import SIZE_FOLDER, BusyError, Transaction, is_committing

Result = TypeVar("Result")

_PAUSE, _USUAL_COMMIT, _PATIENCE = 0.002, 0.1, 120.0
"""In seconds."""


def read_consistently(folder: Path, read: Callable[[], Result]) -> Result:
    """Return the result of `read`, retrying until it runs with no commit in between.

    A writer that changes rows removes the manifest first, and moves the new one in last. So the files belong together
    if the manifest is the same one after they were opened as before. Only an error that comes twice is believed.
    """
    failed: list[object] = []
    while True:
        _await_commit(folder)
        before = _version(folder)
        try:
            result = read()
        except DatasetError:
            if failed == [before] == [_version(folder)]:
                raise
            failed = [before]
        else:
            if _version(folder) == before:
                return result


def read_manifests(folder: Path) -> dict[Path, Manifest]:
    """Return the manifest of a dataset, or of each size in a folder of several, by folder."""
    if is_remote(folder):
        from pixmill.store.remote.layout import require_datasets

        return {folder / name: each.manifest for name, each in require_datasets(Address.of(folder)).items()}
    return read_consistently(folder, lambda: {path: Manifest.read(path) for path in datasets_in(folder) or [folder]})


def work_folder(folder: Path) -> Path:
    """Return the work folder of the runs that write this dataset. The sizes of one conversion share one."""
    own, shared = folder / WORK_FOLDER, folder.absolute().parent / WORK_FOLDER
    return shared if re.fullmatch(SIZE_FOLDER, folder.absolute().name) and shared.exists() else own


def _await_commit(folder: Path) -> None:
    """Wait for a commit in progress. If its writer has died, finish the commit, where permissions allow."""
    began = time.monotonic()
    while is_committing(work := work_folder(folder)) and (waited := time.monotonic() - began) < _PATIENCE:
        if waited > _USUAL_COMMIT:
            try:
                with suppress(BusyError), Transaction(work.parent, None):
                    return
            except (OSError, RunError):
                return
        time.sleep(_PAUSE + waited / 20)


def _version(folder: Path) -> tuple[int, int, int] | None:
    try:
        status = (folder / NAME).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
