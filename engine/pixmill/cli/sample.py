"""The `pixmill sample` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pixmill.base.display import counted, printable
from pixmill.cli.output import show
from pixmill.settings.recipe import parse_sizes


def sample(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    count: Annotated[int, Option(metavar="N", help="Images in all.")] = 1000,
    classes: Annotated[int, Option(metavar="N", help="Up to 10.")] = 5,
    size: Annotated[str, Option(metavar="N|WxH", help="The size of each picture.")] = "160x120",
    file_type: Annotated[str, Option("--type", metavar="jpg|png", help="The file type.")] = "jpg",
    seed: Annotated[int, Option(metavar="N", help="Another seed draws other pictures.")] = 0,
) -> None:
    """Draw a small, learnable dump of shapes in class folders.

    \b
      pixmill sample photos --count 10000 --size 500x375
    """
    from pixmill.imaging.sample import draw_sample

    draw_sample(folder, count, classes, parse_sizes(size)[0], file_type, seed)
    show(f"drew {counted(count, 'image')} in {printable(folder)}")
