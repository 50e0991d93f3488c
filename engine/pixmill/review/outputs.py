"""Chooses the paths of an audit's HTML page and CSV, and writes each atomically."""

import filecmp
import os
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from pixmill.base.display import printable
from pixmill.base.errors import RunError, UsageError
from pixmill.settings.recipe import size_name
from pixmill.store.manifest import Manifest

OutputChoice = str | os.PathLike[str] | bool
"""A path, True for the default one, or False for no file."""


@dataclass(frozen=True)
class Output:
    path: Path
    keeps_old: bool
    """Whether a file with other content stays, and the new one gets a number."""

    def write(self, blocks: Iterable[bytes]) -> Path:
        draft = self.path.with_name(f".audit-{uuid.uuid4().hex}.draft")
        try:
            with draft.open("xb") as file:
                file.writelines(blocks)
            path, numbers = self.path, count(2)
            while self.keeps_old and path.exists() and not filecmp.cmp(path, draft, shallow=False):
                path = self.path.with_stem(f"{self.path.stem}-{next(numbers)}")
            return draft.replace(path)
        except OSError as error:
            raise RunError(
                f"{printable(self.path)}: cannot be written ({error.strerror}); choose another place"
            ) from None
        finally:
            draft.unlink(missing_ok=True)


def plan_outputs(
    dataset: Path, manifest: Manifest, html: OutputChoice, csv: OutputChoice
) -> tuple[Output | None, Output | None]:
    """Return where the page and the CSV go.

    By default that is beside the dataset, or the current folder if that is read-only.
    """
    real = dataset.resolve()
    is_one_size = len(manifest.recipe.sizes) > 1 and real.name == size_name(manifest.size)
    home = real.parent if is_one_size else real
    folder = home.parent if os.access(home.parent, os.W_OK) else Path.cwd()
    if folder.is_relative_to(Path.cwd()):
        folder = folder.relative_to(Path.cwd())

    def plan(kind: str, choice: OutputChoice) -> Output | None:
        if choice is False:
            return None
        path = folder / f"{home.name}-audit.{kind}" if choice is True else Path(choice).expanduser()
        if path.resolve().is_relative_to(home):
            raise UsageError(
                f"{printable(path)}: lies in the dataset, which an audit never changes; give --{kind} another"
            )
        if path.exists() and not path.is_file():
            raise UsageError(f"{printable(path)}: is not a plain file; give --{kind} the path of one")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise RunError(f"{printable(path)}: its folder is missing or read-only; give --{kind} another")
        # People edit the CSV, and convert with it again and again, so a later audit must not replace it unasked.
        return Output(path.resolve() if path.is_symlink() else path, choice is True and kind == "csv")

    page, table = plan("html", html), plan("csv", csv)
    if page and table and page.path.resolve() == table.path.resolve():
        raise UsageError(f"{printable(page.path)}: is given as both --html and --csv; give each its own file")
    return page, table
