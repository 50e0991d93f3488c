"""The `pixmill push` and `pixmill pull` commands."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pixmill.base.display import byte_size, printable
from pixmill.cli.flags import JsonFlag, Quiet
from pixmill.cli.output import show, show_json

Folder = Annotated[Path, Argument(metavar="OUT", help="The dataset's folder.")]
Bucket = Annotated[Path, Argument(metavar="ADDRESS", help="Such as s3://bucket/name, gs://... or az://...")]
Replace = Annotated[bool, Option("--replace", help="Overwrite another dataset, or changes that the copied one lacks.")]


def push(
    out: Folder, address: Bucket, replace: Replace = False, as_json: JsonFlag = False, quiet: Quiet = False
) -> None:
    """Copy a dataset to a bucket. Only what has changed is sent.

    \b
      pixmill push out s3://bucket/name
    """
    _transfer("push", out, address, replace, as_json, quiet)


def pull(
    address: Bucket, out: Folder, replace: Replace = False, as_json: JsonFlag = False, quiet: Quiet = False
) -> None:
    """Copy a dataset from a bucket. Only what has changed is fetched.

    \b
      pixmill pull s3://bucket/name out
    """
    _transfer("pull", address, out, replace, as_json, quiet)


def _transfer(command: str, source: Path, destination: Path, replace: bool, as_json: bool, quiet: bool) -> None:
    import pixmill
    from pixmill.cli.progress import ProgressDisplay

    with ProgressDisplay(quiet) as progress:
        done = getattr(pixmill, command)(source, destination, replace=replace, observer=progress)
    if as_json:
        show_json(asdict(done))
    elif not quiet:
        show(
            f"{printable(done.destination)}: {byte_size(done.size)}, of which {byte_size(done.moved)} had to be copied"
        )
