"""The `pixmill append` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from pixmill.cli.conversion_report import run_and_report
from pixmill.cli.flags import JsonFlag, Quiet, Sources, with_flags
from pixmill.settings.keywords import APPEND


@with_flags(APPEND)
def append(
    sources: Sources,
    out: Annotated[Path, Argument(metavar="OUT", help="A dataset that `convert` made.")],
    as_json: JsonFlag = False,
    quiet: Quiet = False,
    **keywords: Any,
) -> None:
    """Add new images to a dataset, with its stored recipe.

    \b
      pixmill append week2 out
      pixmill append photos out --sync --prune
      pixmill append photos out --prune --exclude out-audit.csv
    """
    run_and_report("append", sources, out, as_json, quiet, **keywords)
