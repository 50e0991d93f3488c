"""The `pixmill convert` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from pixmill.cli.conversion_report import run_and_report
from pixmill.cli.flags import HelpAll, JsonFlag, Quiet, Sources, with_flags
from pixmill.settings.keywords import CONVERT


@with_flags(CONVERT)
def convert(
    sources: Sources,
    out: Annotated[Path, Argument(metavar="OUT", help="A new or empty folder.")],
    as_json: JsonFlag = False,
    quiet: Quiet = False,
    help_all: HelpAll = False,
    **keywords: Any,
) -> None:
    """Convert images into a dataset. After any interruption, run the same command again.

    \b
      pixmill convert photos out --size 32            # class folders, to small images
      pixmill convert photos out --pack               # whole photos, for random crops
      pixmill convert train out --labels labels.csv   # labels from a table
      pixmill convert data.yaml out                   # boxes from YOLO, COCO or VOC
      pixmill convert streets out --task masks        # images/ beside masks/
    """
    run_and_report("convert", sources, out, as_json, quiet, **keywords)
