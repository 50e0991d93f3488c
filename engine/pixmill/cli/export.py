"""The `pixmill export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pixmill.base.display import counted, printable
from pixmill.cli.describe import breakdown
from pixmill.cli.flags import JsonFlag, Quiet
from pixmill.cli.output import show, show_json


def _formats() -> list[str]:
    from pixmill.exporting.api import FORMATS

    return list(FORMATS)


def export(
    out: Annotated[Path, Argument(metavar="OUT", help="A dataset, or CIFAR files.")],
    dest: Annotated[Path, Argument(metavar="DEST", help="A new or empty folder.")],
    format: Annotated[
        str,
        Option(
            "--format",
            metavar="F",
            help="cifar10, cifar100, cifar-bin, imagenet32, folder, normalized, yolo or webdataset.",
            autocompletion=_formats,
        ),
    ],
    batch_rows: Annotated[int | None, Option(metavar="N", help="The most images in one batch or shard.")] = None,
    coarse_map: Annotated[
        Path | None, Option(metavar="FILE", help="Each class's coarse class, as CSV or JSON.")
    ] = None,
    as_json: JsonFlag = False,
    quiet: Quiet = False,
) -> None:
    """Write a dataset in a format that other programs read.

    \b
      pixmill export out pngs --format folder
      pixmill export out c100 --format cifar100 --coarse-map coarse.csv
    """
    from pixmill.cli.progress import ProgressDisplay
    from pixmill.exporting.api import export as write

    with ProgressDisplay(quiet) as progress:
        done = write(out, dest, format, batch_rows=batch_rows, coarse_map=coarse_map, observer=progress)
    if as_json:
        show_json({"path": str(done.path), "format": format, "splits": done.splits, "placeholders": done.placeholders})
    elif not quiet:
        left = f"; left out {counted(done.placeholders, 'placeholder')}" if done.placeholders else ""
        show(f"{printable(dest)}: {format}, images: {breakdown(done.splits)}{left}")
