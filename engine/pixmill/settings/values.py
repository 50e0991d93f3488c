"""Parses and validates the values of settings, such as sizes, colours and splits."""

import math
import os
import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from pixmill.base.errors import UsageError

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
FORMATS = ("npy", "cifar")
MAX_SIDE = 8192
MAX_SIZES = 16

Size = tuple[int, int]
"""Width and height."""
Colour = tuple[int, int, int]
Ratios = tuple[float, float, float]
"""The shares of train, val and test."""

Scale = tuple[float, float]
"""The sample values that become black and white."""

SizeLike = int | str | Size | Sequence[int | str | Size]
ColourLike = str | int | Sequence[int]
PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class RejectLimit:
    """How many images may be rejected. A run fails when its rejects exceed both the count and the share."""

    count: int = 100
    share: float = 0.1

    def allowed(self, images: int) -> int:
        return max(self.count, int(self.share * images + 1e-9))


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{name} takes one of {', '.join(choices)}; got {value!r}")


def check_whole(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= (most or math.inf):
        return int(value)
    bounds = f"from {least:,} to {most:,}" if most else f"of {least:,} or more"
    raise UsageError(f"{name} takes a whole number {bounds}; got {value!r}")


def check_number(name: str, value: object, least: float, most: float) -> float:
    if isinstance(value, Real) and least <= float(value) <= most:
        return float(value)
    raise UsageError(f"{name} takes a number from {least:g} to {most:g}; got {value!r}")


def check_switch(name: str, value: object) -> bool:
    """Validate a boolean argument. Text and lists are refused, since "False" and [0] would count as True."""
    if value is None or (not isinstance(value, Sized) and value in (False, True)):
        return bool(value)
    raise UsageError(f"{name} takes True or False; got {value!r}")


def parse_path(value: PathLike) -> Path:
    return Path(value).expanduser()


def parse_paths(value: Paths) -> tuple[Path, ...]:
    return tuple(map(parse_path, [value] if isinstance(value, str | os.PathLike) else value))


def parse_sizes(value: SizeLike) -> tuple[Size, ...]:
    """Parse sizes. `32`, `"64x48"` or the tuple `(64, 48)` is one size, and a list is several."""
    is_pair = isinstance(value, tuple) and len(value) == 2 and all(isinstance(side, Integral) for side in value)
    several = value if isinstance(value, Sequence) and not isinstance(value, str) and not is_pair else [value]
    sizes = tuple(sorted({_parse_size(item) for item in several}))
    if not 1 <= len(sizes) <= MAX_SIZES:
        raise UsageError(f"--size takes 1 to {MAX_SIZES} sizes; got {len(sizes)}")
    return sizes


def check_size(size: int | str | Size) -> Size:
    try:
        if isinstance(size, list):  # A list is ambiguous: several sizes in `convert`, but [H, W] in torchvision.
            raise ValueError
        (sides,) = parse_sizes(size)
    except (UsageError, ValueError):
        raise UsageError(f'size takes N, "WxH" or a (W, H) tuple, from 1 to {MAX_SIDE:,}; got {size!r}') from None
    return sides


def _parse_size(value: object) -> Size:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", value)):
        value = int(match[1]), int(match[2] or match[1])
    elif isinstance(value, Integral):
        value = value, value
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise UsageError(f"--size takes N or WIDTHxHEIGHT, such as 32 or 64x48; got {value!r}")
    return check_whole("--size", value[0], 1, MAX_SIDE), check_whole("--size", value[1], 1, MAX_SIDE)


def parse_colour(name: str, value: ColourLike) -> Colour:
    """Parse a CSS name, `#rrggbb`, one grey level, or three levels."""
    levels: Sequence[object]
    if not isinstance(value, str):
        levels = [*value] if isinstance(value, tuple | list) else [value]
    elif re.fullmatch(r"\s*\d{1,3}\s*(,\s*\d{1,3}\s*)*", value):
        levels = [int(level) for level in value.split(",")]
    else:
        from PIL import ImageColor

        try:
            levels = ImageColor.getrgb(value)
        except ValueError:
            levels = []
    if len(levels) not in (1, 3):
        raise UsageError(f"{name} takes a colour such as black, '#336699', 114 or 0,128,255; got {value!r}")
    red, green, blue = (check_whole(name, level, 0, 255) for level in [*levels] * (3 // len(levels)))
    return red, green, blue


def parse_scale(value: str | Sequence[float]) -> Scale:
    """Parse `LOW,HIGH` or a pair of numbers."""
    try:
        low, high = map(float, value.split(",") if isinstance(value, str) else value)
    except ValueError:
        low = high = 0
    if not 0 < high - low < math.inf:
        raise UsageError(f"--value-range takes the values of black and of white, as in 0,4095; got {value!r}")
    return low, high


def parse_split(value: str | Mapping[str, float]) -> Ratios:
    """Parse `train=0.8,test=0.2`, the same in percent, or the name of one split that takes all images."""
    pairs: list[tuple[str, str | float]]
    if isinstance(value, str):
        pairs = [(name, share or 1) for name, _, share in (part.partition("=") for part in value.split(","))]
    else:
        pairs = list(value.items()) if hasattr(value, "items") else []
    try:
        shares = {SPLIT_NAMES[name.strip().lower()]: float(str(share).strip(" %")) for name, share in pairs}
    except (KeyError, ValueError):
        shares = {}
    if not shares or len(shares) != len(pairs) or not all(share >= 0 for share in shares.values()):
        raise UsageError(f"--split takes train, val and test once each, as in train=0.8,test=0.2; got {value!r}")
    total = sum(shares.values())
    if not any(math.isclose(total, whole, rel_tol=0.011) for whole in (1, 100)):
        raise UsageError(f"the shares of --split must add up to 1; those of {value!r} add up to {total:g}")
    train, val, test = (round(shares.get(index, 0) / total, 12) for index in range(len(SPLITS)))
    return train, val, test


def parse_source_splits(value: str | Sequence[str]) -> tuple[str, ...]:
    names = [name.strip().lower() for name in (value.split(",") if isinstance(value, str) else value)]
    names = [SPLITS[SPLIT_NAMES[name]] if name in SPLIT_NAMES else name for name in names]
    for name in names:
        check_choice("--source-splits", name, (*SPLITS, "auto"))
    return tuple(names)


def parse_formats(value: str | Sequence[str]) -> tuple[str, ...]:
    names = [name.strip().lower() for name in (value.split(",") if isinstance(value, str) else value)]
    for name in names:
        check_choice("--format", name, FORMATS)
    return FORMATS if "cifar" in names else ("npy",)


def parse_bytes(name: str, value: int | str) -> int:
    """Parse a number of bytes, or text such as `512M` and `1.5GiB`. Units are powers of 1024."""
    match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([KMGT])i?)?B?\s*", str(value), re.IGNORECASE)
    count = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper())) if match else 0
    if count < 1 << 20:
        raise UsageError(f"{name} takes a size of 1M or more, such as 512M or 2G; got {value!r}")
    return count


def parse_reject_limit(value: int | float | str) -> RejectLimit:
    """Parse a count, or a share written as `5%` or `0.05`."""
    text = str(value).strip()
    if re.fullmatch(r"[0-9]{1,18}", text):
        return RejectLimit(int(text), 0)
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise UsageError(f"--max-rejects takes a count or a share, such as 500 or 5%; got {value!r}")
    return RejectLimit(0, share)


def parse_columns(flag: str, value: object) -> tuple[str, ...]:
    """Parse one column name, or a list of them without repeats."""
    names = [] if value is None else value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"{flag} takes the name of a column, or a list of names; got {value!r}")
    return tuple(dict.fromkeys(map(str, names)))
