"""The `pixmill verify` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from pixmill.base.display import byte_size, counted, printable
from pixmill.cli.flags import JsonFlag
from pixmill.cli.output import say, show, show_json


def verify(out: Annotated[Path, Argument(metavar="OUT", help="A dataset.")], as_json: JsonFlag = False) -> None:
    """Check a dataset's hashes, shapes and labels.

    \b
      pixmill verify out
    """
    from pixmill.store.verify import verify as check

    verdict = check(out)
    if as_json:
        show_json({"ok": verdict.ok, **asdict(verdict)})
    elif verdict.ok:
        show(f"{printable(out)} is sound: {counted(verdict.files, 'file')}, {byte_size(verdict.size)}")
    for problem in verdict.problems:
        say(f"error: {problem}")
    if not verdict.ok:
        raise SystemExit(1)
