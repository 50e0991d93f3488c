"""The recipe: all settings that change a dataset's bytes, and are therefore stored in its manifest.

A new field needs a plain default that keeps what pixmill did without it: stored manifests lack the field.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pixmill.base.deep import DTYPES, LARGEST, NODATA_MARKS, Deep, can_hold
from pixmill.base.errors import UsageError
from pixmill.settings.declaration import SWITCH, Form, Group, check_fields, choice, setting, whole
from pixmill.settings.source_options import SourceOptions as SourceOptions
from pixmill.settings.source_options import check_pattern
from pixmill.settings.values import MAX_SIDE as MAX_SIDE
from pixmill.settings.values import SPLIT_NAMES as SPLIT_NAMES
from pixmill.settings.values import SPLITS as SPLITS
from pixmill.settings.values import Colour as Colour
from pixmill.settings.values import ColourLike as ColourLike
from pixmill.settings.values import PathLike, parse_formats, parse_scale, parse_split
from pixmill.settings.values import Ratios as Ratios
from pixmill.settings.values import Scale as Scale
from pixmill.settings.values import Size as Size
from pixmill.settings.values import SizeLike as SizeLike
from pixmill.settings.values import check_choice as check_choice
from pixmill.settings.values import check_whole as check_whole
from pixmill.settings.values import parse_colour as parse_colour
from pixmill.settings.values import parse_sizes as parse_sizes
from pixmill.settings.values import parse_source_splits as parse_source_splits

DEFAULT_RATIOS = (0.8, 0.0, 0.2)
FITS = ("stretch", "crop", "letterbox")
FILTERS = ("lanczos", "bicubic", "bilinear", "box", "nearest")
ALPHAS = ("auto", "blend", "ignore")
DECODERS = ("auto", "native", "simd", "pillow")
LAYOUTS = ("auto", "classes", "splits")
TASK_NAMES = {
    "class": "classify",
    "multilabel": "multilabel",
    "values": "values",
    "boxes": "detect",
    "masks": "masks",
    "captions": "captions",
    "image": "image",
    "instances": "instances",
    "keypoints": "keypoints",
}
"""The kinds of target: from the word in a description and in `--task` to the task that a recipe stores.

A new kind has the same word twice, which is also the name of its module in `targets/`.
"""
KIND_NAMES = {**{task: name for name, task in TASK_NAMES.items()}, "crops": "class"}
TASKS = tuple(KIND_NAMES)
FIELD_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
"""A further field's name is part of its files' names."""
MASK_VALUES = ("auto", "ids", "binary", "levels", "colours")
MAX_PIXELS = 256_000_000
DEFAULT_QUALITY = 90
NOMINAL_SIZE = (224, 224)
"""What packed images count as in the statistics, and are looked at in an audit."""

MaskLegend = tuple[str, tuple[tuple[int, str | None], ...]]
"""One of `MASK_VALUES`, and the class of each value in the source's files. None is ignored."""
Found = tuple[tuple[str, Any], ...]
"""Names with JSON values, in which each list is a tuple."""
FINDINGS = (
    "field_name",
    "found",
    "fields",
    "wide_masks",
    "mask_legend",
    "scales",
    "tiff_alpha",
    "masks_lie",
    "bands",
    "stated_nodata",
)
"""The fields of a recipe that no flag sets."""

_BACKGROUND = Form("COLOUR", partial(parse_colour, "--background"), accepts=ColourLike)
_PADDING = Form("COLOUR", partial(parse_colour, "--padding"), accepts=ColourLike)


def layout_setting(default: str | None) -> Any:
    return setting(default, choice(LAYOUTS), Group.READING, "What the top folders are.")


def upright_masks_setting() -> Any:
    return setting(None, SWITCH, Group.READING, "Mask files match the images as EXIF turns them.", unset="detected")


@dataclass(frozen=True)
class FieldRecipe:
    """The settings in which an additional target field differs from the first. They mean what they do in `Recipe`."""

    name: str
    task: str
    found: Found = ()
    wide_masks: bool = False
    mask_legend: MaskLegend | None = None

    def __post_init__(self) -> None:
        if not FIELD_NAME.fullmatch(self.name):
            raise UsageError(f"{self.name!r} cannot name a field")
        check_choice("the task", self.task, TASKS)


_OF_A_FIELD = [each.name for each in fields(FieldRecipe)][1:]


@dataclass(frozen=True)
class Recipe:
    """The settings that are stored in the manifest, in this order. None leaves the choice to pixmill."""

    sizes: tuple[Size, ...] = setting(
        ((32, 32),),
        Form("N|WxH", parse_sizes, list[str], accepts=SizeLike),
        Group.COMMON,
        f"Up to {MAX_SIDE} a side. Repeat it for a dataset at each size.",
        unset="32; with boxes, 640; with masks, 256",
        keyword="size",
    )
    fit: str = setting(
        "stretch",
        choice(FITS),
        Group.COMMON,
        "Crop takes the centre, and letterbox pads.",
        unset="stretch; with boxes or masks, letterbox",
    )
    filter: str = setting("lanczos", choice(FILTERS, "NAME"), Group.PIXELS, f"One of {', '.join(FILTERS)}.")
    gray: bool = setting(False, SWITCH, Group.COMMON, "Store one grey channel.", aliases=("--grey",))
    background: Colour = setting(
        (255, 255, 255),
        _BACKGROUND,
        Group.PIXELS,
        "Under transparency: a CSS name, #rrggbb, 114 or 0,128,255.",
        unset="white",
    )
    padding: Colour = setting(
        (114, 114, 114), _PADDING, Group.PIXELS, "Around a letterbox.", unset="--background if given, else 114"
    )
    exif: bool = setting(True, SWITCH, Group.PIXELS, "Turn images upright by their EXIF orientation.")
    bit_depth: int | None = setting(None, whole(8, 32), Group.PIXELS, "The true depth of data in 16-bit files.")
    value_range: Scale | None = setting(
        None,
        Form("LOW,HIGH", parse_scale, accepts=str | Sequence[float]),
        Group.PIXELS,
        "Black and white in 16-bit, signed or float files. Clips the rest.",
        unset="from all images",
    )
    alpha: str = setting("auto", choice(ALPHAS), Group.PIXELS, "Blend alpha with the background, or ignore it.")
    max_pixels: int = setting(MAX_PIXELS, whole(1, 1 << 32), Group.ROWS, "Reject larger images.")
    decoder: str = setting("auto", choice(DECODERS), Group.PIXELS, "The first decoder to try.")
    exact: bool = setting(False, SWITCH, Group.PIXELS, "Stock Pillow's full decode and resize, bit for bit.")
    layout: str = layout_setting("auto")
    classes: tuple[str, ...] | None = setting(
        None,
        Form("FILE", word=Path, accepts=PathLike | Sequence[str]),
        Group.READING,
        "The classes in id order, one a line.",
    )
    limit_per_class: int | None = setting(None, whole(1), Group.ROWS, "Take N of each class, for a trial.")
    split: Ratios | None = setting(
        None,
        Form("SHARES", parse_split, accepts=str | Mapping[str, float]),
        Group.COMMON,
        "Of train, val and test. 'train' alone takes all.",
        unset="train=0.8,test=0.2",
    )
    group_by: str | None = setting(None, Form("REGEX"), Group.ROWS, "Keys with the same match share a split.")
    dedupe: bool = setting(False, SWITCH, Group.ROWS, "Keep one of each set of identical images.")
    seed: int = setting(0, whole(0), Group.ROWS, "For the order and the split.")
    format: tuple[str, ...] | None = setting(
        None,
        Form("npy[,cifar]", parse_formats, accepts=str | Sequence[str]),
        Group.COMMON,
        "CIFAR batches are a second copy of the rows.",
        unset="both, up to 16 GiB of rows",
    )
    source: SourceOptions = SourceOptions()
    shuffle: bool = setting(True, SWITCH, Group.ROWS, "--no-shuffle keeps the table's order, or else the names'.")
    keep_rejects: bool = setting(False, SWITCH, Group.ROWS, "Leave a marked row for each reject.")
    min_size: int | None = setting(None, whole(1), Group.ROWS, "Leave out images with a shorter side.")
    max_aspect: float | None = setting(
        None, Form("R", float, float), Group.ROWS, "Leave out images more oblong than R to 1."
    )
    task: str = "classify"
    """With "detect" the rows have boxes, and with "crops" each row is one box of an image.

    A scan with "detect" takes whatever targets the source is sure to have.
    """
    srgb: bool = setting(False, SWITCH, Group.PIXELS, "Convert embedded colour profiles to sRGB.")
    pack: bool = setting(False, SWITCH, Group.COMMON, "Keep each image encoded at its own size, for random crops.")
    max_side: int | None = setting(None, whole(16, 65500), Group.PIXELS, "With --pack, shrink larger images to this.")
    quality: int | None = setting(
        None, whole(1, 100), Group.PIXELS, "The JPEG quality of what --max-side shrinks.", unset=str(DEFAULT_QUALITY)
    )
    ignore_id: int | None = setting(
        None, whole(0, 65535), Group.PIXELS, "Marks a mask's padding and void.", unset="255; past 255 classes, 65535"
    )
    mask_values: str = setting(
        "auto", choice(MASK_VALUES, "NAME"), Group.READING, f"What masks hold: {', '.join(MASK_VALUES[1:])}."
    )
    upright_masks: bool | None = upright_masks_setting()
    dtype: str = setting(
        "uint8", choice([*DTYPES], "TYPE"), Group.PIXELS, "uint16 or float32 keeps values as they are."
    )
    kept_channels: str = setting(
        "rgb", choice(("rgb", "all")), Group.PIXELS, "all keeps every band of the files.", keyword="channels"
    )
    nodata: float | None = setting(
        None, Form("VALUE", float, float), Group.PIXELS, "Marks missing values in deep pixels.", unset="the TIFFs' own"
    )
    bands: int | None = None
    """With `--channels all`, the number of bands that every file has."""
    stated_nodata: float | None = None
    """The no-data value that the first files state."""
    wide_masks: bool = False
    """Whether an id takes 16 bits."""
    mask_legend: MaskLegend | None = None
    scales: tuple[tuple[str, Scale], ...] | None = None
    """The scale of "integer" and of "float" samples wider than 8 bits, once the dataset has any and no flag gives one.

    None, as in the datasets of release 0.2 and before, scales each file by itself and blends every alpha band.
    """
    tiff_alpha: str | None = None
    """Whether to "blend" or "ignore" the alpha band of TIFFs, once the dataset has any and `alpha` is "auto"."""
    masks_lie: str | None = None
    """Whether masks lie "upright" or as their images are "stored", where the shapes of some have shown it."""
    field_name: str | None = None
    """What a description calls the first field, unless it is named after its kind."""
    found: Found = ()
    """What the first field's kind has learnt from the source, such as the scale of paired pictures."""
    fields: tuple[FieldRecipe, ...] = ()
    """Those after the first."""

    def __post_init__(self) -> None:
        check_fields(self)
        check_choice("the task", self.task, TASKS)
        if self.max_aspect is not None and not 1 <= self.max_aspect < math.inf:
            raise UsageError(f"--max-aspect takes the longer side over the shorter, 1 or more; got {self.max_aspect}")
        if self.dedupe and self.keep_rejects:
            raise UsageError("--dedupe drops rows and --keep-rejects keeps one for every input; choose one")
        if self.exact and self.decoder not in ("auto", "pillow"):
            raise UsageError(f"--exact always uses stock Pillow; leave out --decoder {self.decoder}")
        if self.bit_depth and self.value_range:
            raise UsageError("--bit-depth and --value-range both say which value is white; choose one")
        self._check_packing()
        self._check_depth()
        check_pattern("--group-by", self.group_by)

    def _check_packing(self) -> None:
        if self.max_side and not self.pack:
            raise UsageError("--max-side shrinks the images that --pack keeps; add --pack, or choose one --size")
        if self.quality and not self.max_side:
            raise UsageError("--quality is for the images that --pack --max-side N shrinks; add those, or leave it out")
        if self.pack:
            if "cifar" in (self.format or ()):
                raise UsageError("CIFAR batches need rows of one size, which --pack does not make; choose one")
            object.__setattr__(self, "sizes", (NOMINAL_SIZE,))
            object.__setattr__(self, "fit", "stretch")

    def _check_depth(self) -> None:
        if not self.deep:
            if self.nodata is not None:
                raise UsageError("--nodata is for rows that keep their values; add --dtype or --channels all")
            return
        asked = "--channels all" if self.dtype == "uint8" else f"--dtype {self.dtype}"
        eight_bit = {
            "--bit-depth": self.bit_depth,
            "--value-range": self.value_range,
            "--srgb": self.srgb,
            "--quality": self.quality,
            "--alpha blend": self.alpha == "blend",
            "--background": self.background != Recipe.background,
            "--padding": self.padding not in (Recipe.padding, (0, 0, 0)),
            "--format cifar": "cifar" in (self.format or ()),
        }
        for name in filter(eight_bit.get, eight_bit):
            raise UsageError(f"{asked} keeps values as they are, and {name} is for 8-bit colour; choose one")
        if self.kept_channels == "all" and (self.gray or self.alpha == "ignore"):
            other = "--gray" if self.gray else "--alpha ignore"
            raise UsageError(f"--channels all keeps every band, and {other} does not; choose one")
        if self.nodata is not None and self.dtype == "float32" and not abs(self.nodata) < LARGEST:
            object.__setattr__(self, "nodata", NODATA_MARKS[0])  # Both are always missing, and JSON has no NaN.
        elif self.nodata is not None and not can_hold(self.dtype, self.nodata):
            raise UsageError(f"--nodata {self.nodata:g} is no value of {self.dtype}; pass --dtype float32")

    @property
    def deep(self) -> Deep | None:
        """The format of rows that keep their original values, or None for 8-bit grey or RGB."""
        if self.dtype == "uint8" and self.kept_channels != "all":
            return None
        return Deep(self.dtype, self.channels, self.stated_nodata if self.nodata is None else self.nodata)

    @property
    def reads_shapes(self) -> bool:
        """Whether the task's targets may come from annotation files with boxes or polygons."""
        return self.task not in ("classify", "values", "captions", "image")

    @property
    def cuts_out(self) -> bool:
        """Whether each row is a part that is cut out of an image."""
        return self.task == "crops"

    @cached_property
    def by_field(self) -> dict[str, Recipe]:
        """The recipe of each target field, as if the dataset had no other. That of the first field is this one."""
        further = {each.name: self._of_field(each) for each in self.fields}
        return {self.field_name or KIND_NAMES[self.task]: self, **further}

    def _of_field(self, own: FieldRecipe) -> Recipe:
        settings = {name: getattr(own, name) for name in _OF_A_FIELD}
        return replace(self, field_name=own.name, fields=(), classes=None, **settings)

    def for_field(self, name: str, task: str) -> Recipe:
        """Return the recipe of a further field, with no findings if it is new."""
        known = (each for each in self.fields if (each.name, each.task) == (name, task))
        return self._of_field(next(known, None) or FieldRecipe(name, task))

    def with_fields(self, further: Iterable[Recipe]) -> Recipe:
        """Return this recipe with further fields that have these recipes."""
        own = (FieldRecipe(each.field_name or "", *(getattr(each, name) for name in _OF_A_FIELD)) for each in further)
        return replace(self, fields=tuple(own))

    @property
    def has_upright_masks(self) -> bool:
        """Whether a mask that fits its image either way matches the image as EXIF turns it."""
        return self.masks_lie == "upright" if self.upright_masks is None else self.upright_masks

    @property
    def judges_alpha(self) -> bool:
        """Whether to check that alpha bands really are transparency, and that blending erases no shape."""
        return self.alpha == "auto" and self.scales is not None

    @property
    def ignored_id(self) -> int:
        return self.ignore_id if self.ignore_id is not None else 65535 if self.wide_masks else 255

    def with_findings_of(self, other: Recipe) -> Recipe:
        return replace(self, **{name: getattr(other, name) for name in FINDINGS})

    @property
    def channels(self) -> int:
        return self.bands or (1 if self.gray else 3)

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """The (C, H, W) of a row at each size."""
        return [(self.channels, height, width) for width, height in self.sizes]

    @property
    def row_bytes(self) -> int:
        """The bytes that one image takes at all sizes together."""
        return sum(map(math.prod, self.shapes)) * DTYPES[self.dtype]

    def to_json(self) -> dict[str, Any]:
        optional = ("field_name", "found", "fields")
        return {name: value for name, value in asdict(self).items() if value or name not in optional}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Recipe:
        source = SourceOptions(**_known(SourceOptions, stored.get("source", {})))
        further = tuple(FieldRecipe(**_known(FieldRecipe, each)) for each in stored.get("fields", ()))
        return Recipe(**{**_known(Recipe, stored), "source": source, "fields": further})


def _known(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    names = {each.name for each in fields(kind)}
    return {name: _tuples(value) for name, value in stored.items() if name in names}


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def flag(name: str) -> str:
    """Return the command-line flag of a recipe's field."""
    others = {"sizes": "--size", "keep_columns": "--keep-column", "label_columns": "the repeated --label-column"}
    others["kept_channels"] = "--channels"
    return others.get(name, "--" + name.replace("_", "-"))


def size_name(size: Size) -> str:
    return str(size[0]) if size[0] == size[1] else f"{size[0]}x{size[1]}"
