"""The `pixmill augment` command."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pixmill.base.display import counted, printable
from pixmill.base.errors import UsageError
from pixmill.cli.describe import class_table, fact_lines
from pixmill.cli.flags import JsonFlag, Quiet
from pixmill.cli.output import show, show_json, table

_PAIRS = {
    "scale": (float, "the least and the greatest zoom, such as 0.8,1.25"),
    "rand_augment": (int, "a number of operations and a magnitude, such as 2,9"),
    "blur_sigma": (float, "the least and the greatest sigma, such as 0.1,2"),
    "erase_area": (float, "the least and the greatest share of the image, such as 0.02,0.33"),
    "erase_ratio": (float, "the least and the greatest ratio of height to width, such as 0.3,3.3"),
}


def augment(
    out: Annotated[Path, Argument(metavar="OUT", help="A dataset, or CIFAR files.")],
    dest: Annotated[Path, Argument(metavar="DEST", help="A new or empty folder.")],
    copies: Annotated[
        int | None, Option(metavar="N", help="Added for each train image.  [default: 1, or 0 with --balance]")
    ] = None,
    balance: Annotated[bool, Option("--balance", help="Top each class up to the size of the largest.")] = False,
    seed: Annotated[int, Option(metavar="N")] = 0,
    crop_padding: Annotated[int | None, Option(metavar="PIXELS", help="Pad, and crop at a random place.")] = None,
    flip: Annotated[float | None, Option(metavar="CHANCE", help="Mirror left and right.")] = None,
    vertical_flip: Annotated[float | None, Option(metavar="CHANCE", help="Mirror top and bottom.")] = None,
    rotate: Annotated[float | None, Option(metavar="DEGREES", help="Turn by up to this, either way.")] = None,
    scale: Annotated[str | None, Option(metavar="LEAST,MOST", help="Zoom, such as 0.8,1.25.")] = None,
    brightness: Annotated[float | None, Option(metavar="F", help="Multiply by 1-F to 1+F.")] = None,
    contrast: Annotated[float | None, Option(metavar="F", help="Likewise.")] = None,
    saturation: Annotated[float | None, Option(metavar="F", help="Likewise.")] = None,
    hue: Annotated[float | None, Option(metavar="F", help="Turn by up to this share of the circle.")] = None,
    jitter_chance: Annotated[float | None, Option(metavar="CHANCE", help="Of those four, as in ColorJitter.")] = None,
    rand_augment: Annotated[str | None, Option(metavar="N,MAGNITUDE", help="RandAugment, such as 2,9.")] = None,
    trivial_augment: Annotated[bool | None, Option("--trivial-augment", help="TrivialAugmentWide.")] = None,
    grayscale: Annotated[float | None, Option(metavar="CHANCE", help="Turn grey.")] = None,
    blur: Annotated[float | None, Option(metavar="CHANCE", help="Gaussian blur.")] = None,
    blur_sigma: Annotated[str | None, Option(metavar="LEAST,MOST", help="In pixels.  [default: 0.1,2]")] = None,
    solarize: Annotated[float | None, Option(metavar="CHANCE", help="Invert the levels from 128 up.")] = None,
    cutout: Annotated[int | None, Option(metavar="PIXELS", help="Blank a square with this side.")] = None,
    erase: Annotated[float | None, Option(metavar="CHANCE", help="Blacken a rectangle.")] = None,
    erase_area: Annotated[str | None, Option(metavar="LEAST,MOST", help="Its share.  [default: 0.02,0.33]")] = None,
    erase_ratio: Annotated[str | None, Option(metavar="LEAST,MOST", help="Its aspect.  [default: 0.3,3.3]")] = None,
    restart: Annotated[bool, Option("--restart", help="Replace a dataset in DEST.")] = False,
    as_json: JsonFlag = False,
    quiet: Quiet = False,
) -> None:
    """Enlarge train with augmented copies, as a new dataset.

    Unless effects are named, each copy is shifted by up to an eighth of its side, and half are mirrored.

    \b
      pixmill augment out big --copies 3
      pixmill augment out even --balance --flip 0.5 --rotate 15
    """
    flags = dict(locals())
    from dataclasses import fields

    from pixmill.augmenting.api import augment as enlarge
    from pixmill.cli.progress import ProgressDisplay
    from pixmill.pipeline.summary import describe_datasets
    from pixmill.train.augment import Augment

    flags |= {name: _pair(name, flags[name]) for name in _PAIRS if flags[name] is not None}
    named: dict[str, Any] = {
        field.name: flags[field.name] for field in fields(Augment) if flags.get(field.name) is not None
    }
    with warnings.catch_warnings(record=True) as doubts:
        effects = Augment(**named) if named else None
    with ProgressDisplay(quiet) as progress:
        for doubt in doubts:
            progress.warned(str(doubt.message))
        done = enlarge(
            out, dest, copies=copies, augment=effects, balance=balance, seed=seed, restart=restart, observer=progress
        )
    facts = describe_datasets({done.path: done.manifest})
    if as_json:
        show_json({"added": done.added, **facts})
    elif not quiet:
        lines = [
            ("added", counted(done.added, "row")),
            *fact_lines(facts),
            ("look at", printable(dest / "preview.png")),
        ]
        show(f"{class_table(facts)}\n\n{table(lines, '<<')}")


def _pair(name: str, text: str) -> tuple[float, float]:
    number, expected = _PAIRS[name]
    try:
        first, second = map(number, text.split(","))
    except ValueError:
        raise UsageError(f"--{name.replace('_', '-')} takes {expected}; got {text!r}") from None
    return first, second
