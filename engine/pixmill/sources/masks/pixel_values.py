"""Decides which class each value in the mask files stands for. If that is ambiguous, it stops or reports its choice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, quoted
from pixmill.base.errors import SourceError
from pixmill.imaging.masks.legend import COLOUR, TRANSPARENT, WHITE, channels_of, colour_values
from pixmill.settings.recipe import Recipe
from pixmill.sources.masks.class_lists import ClassList
from pixmill.sources.masks.survey import Survey
from pixmill.sources.report import ScanReport

TWO_CLASSES = ("background", "foreground")

_WIDE_WHITE = 0xFFFF
_MOST_UNLISTED = 200
"""More colours or grey levels than this are not taken for classes, unless the user says so."""
_LEAST_BLENDS = 8
_DENSE_IDS = 36
"""Up to here, any numbers are ids. Higher ones are if they leave few gaps."""
_LEAST_STEP = 16
"""The smallest gap between grey levels that were chosen to be visible."""
_JPEG_TOLERANCE = 40
_VOC_CLASSES = 21
_SPECK = 4
"""A value with at most this many pixels in each mask counts as a slip of the brush."""


@dataclass(frozen=True)
class Meaning:
    form: str
    """One of `--mask-values`."""
    names: dict[int, str | None]
    """Each value's class, in the order of the ids. None is ignored, as is any other value."""
    tolerance: int = 0


class Values:
    """The values of all files, once it is decided how palettes and single bits count."""

    def __init__(self, survey: Survey, files: TextColumn, wants_colours: bool) -> None:
        self.survey, self._files, found = survey, files, survey.found.values
        is_palette, is_bit = survey.are("P"), survey.are("1")
        pairs = np.unique(np.column_stack([found["index"], found["colour"]])[is_palette], axis=0)
        self.do_palettes_differ = len(np.unique(pairs[:, 0])) < len(pairs)
        # A grey palette beside grey files is only another way to store their levels.
        is_grey = (pairs[:, 1] < COLOUR).all() and (survey.are("L").any() or (pairs[:, 0] == pairs[:, 1]).all())
        is_grey |= pairs[:, 1].tolist() == [0, WHITE] and not _are_dense(pairs[:, 0])
        is_coloured = wants_colours or self.do_palettes_differ or survey.are("RGB").any()
        self.by_index = bool(len(pairs)) and not is_grey and not is_coloured
        self.each: Ints = found["index" if self.by_index else "colour"].astype(np.int64)
        others = self.each[~is_bit]
        self.bit = WHITE if others.max(initial=0) == WHITE and 1 not in others[~self._is_lossy[~is_bit]] else 1
        self.each[is_bit] *= self.bit
        self.distinct, inverse = np.unique(self.each, return_inverse=True)
        self.pixels, self.solid = (np.bincount(inverse, found[name]) for name in ("pixels", "solid"))

    @property
    def _is_lossy(self) -> Mask:
        return np.repeat(self.survey.is_lossy, self.survey.found.counts)

    @cached_property
    def is_blend(self) -> Mask:
        """A mask of the distinct values that occur only on anti-aliased edges."""
        is_faint = 20 * self.solid < self.pixels
        faint, firm = self.distinct[is_faint], self.distinct[~is_faint]
        is_many = len(faint) >= max(_LEAST_BLENDS, len(firm) + 1) and not _are_dense(self.distinct[:-1], _DENSE_IDS)
        between = np.count_nonzero((faint > _DENSE_IDS) & (faint < min(WHITE, firm.max(initial=0))))
        is_between = between >= (1 if firm.tolist() == [0, WHITE] else max(3, len(firm) - 1)) and len(firm) > 1
        may_blend = not self.by_index and not self.survey.are("I").any() and self.pixels @ (0.5 - is_faint) > 0
        return np.asarray(is_faint & bool(may_blend and (is_many or is_between)))

    @cached_property
    def is_stray(self) -> Mask:
        """A mask of the distinct values that are only specks among visible levels such as 0 and 255."""
        most = np.zeros(len(self.distinct), np.int64)
        np.maximum.at(most, np.searchsorted(self.distinct, self.each), self.survey.found.values["pixels"])
        is_speck = (most <= _SPECK) & (self.distinct != 0)
        is_level = ~is_speck & (self.distinct != 0)
        levels = self.distinct[is_level]
        are_levels = len(levels) and levels[0] >= _DENSE_IDS and levels[-1] < COLOUR and _are_spread(levels)
        are_few = 20 * self.pixels[is_speck].sum() < self.pixels[is_level].sum()
        is_plain = not self.by_index and (not self.survey.are("I").any() or levels.tolist() == [_WIDE_WHITE])
        return np.asarray(is_speck & bool(are_levels and are_few and is_plain))

    @property
    def are_black_and_white(self) -> bool:
        """Whether the masks are black and white, apart from noise and edges."""
        channels = channels_of(self.distinct)
        is_black, is_white = channels.max(axis=1) < 8, channels.min(axis=1) > WHITE - 8
        others = self.solid[~is_black & ~is_white].sum()
        low_ids = self.solid[is_black].sum() - self.solid[is_black].max(initial=0)
        return bool(max(100 * others, 20 * low_ids) < self.pixels[is_white].sum())

    def example(self, value: int | None = None) -> str:
        """Return the quoted name of a file with this value, or else of a lossy one."""
        owners = self.survey.found.owners[self._is_lossy if value is None else self.each == value]
        return quoted(min(self._files[owners[:1000]]))

    def share(self, chosen: Mask) -> str:
        return f"{self.pixels[chosen].sum() / self.pixels.sum():.2%} of the pixels"


def spelt(value: int) -> str:
    return "transparent" if value == TRANSPARENT else f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def decide(values: Values, listed: ClassList | None, recipe: Recipe, report: ScanReport) -> Meaning:
    """Return the class of each pixel value. `recipe.mask_legend` is that of the dataset that is appended to."""
    asked, is_lossy = recipe.mask_values, bool(values.survey.is_lossy.any())
    if values.do_palettes_differ:
        report.warnings.append("the masks' palettes give one index several colours, so the colours are the classes")
    if asked == "binary" or (asked == "auto" and _is_binary(values, listed, recipe)):
        return _binary(values, listed, recipe, report)
    if is_lossy and not (listed and listed.values and (listed.are_colours or not _are_dense(np.array(listed.values)))):
        raise SourceError(
            f"{values.example()}: is a mask in a lossy format, which has changed its values, and the masks are not "
            "plainly black and white; export them as PNG, list their colours in a class_dict.csv, or pass "
            "--mask-values binary"
        )
    is_blend = values.is_blend & (asked in ("auto", "colours") and not is_lossy)
    if is_blend.any():
        report.warnings.append(
            f"the masks have smoothed edges, as in {values.example(values.distinct[is_blend][0])}; the "
            f"{counted(int(is_blend.sum()), 'value')} found only there ({values.share(is_blend)}) are ignored"
        )
    is_stray = values.is_stray & ~is_blend & (asked == "auto" and not listed and _earlier(recipe)[0] != "ids")
    is_stray &= ~np.isin(values.distinct, [*_earlier(recipe)[1]])
    if is_stray.any():
        report.warnings.append(
            f"the masks have stray pixels of {counted(int(is_stray.sum()), 'value')}, as in "
            f"{values.example(values.distinct[is_stray][0])}; those pixels are ignored"
        )
    firm = values.distinct[~is_blend & ~is_stray]
    if is_blend.any() and not (listed and listed.values) and _has_noise(firm):
        raise SourceError(
            f"{values.example(values.distinct[is_blend][0])}: has the noise of a lossy format, so the masks' classes "
            "cannot be told; export them anew, list their colours in a class_dict.csv, or pass --mask-values binary"
        )
    if listed and listed.values and (listed.are_colours == _has_colours(firm) or listed.are_colours):
        return _by_list(values, firm, listed, is_lossy, recipe, report)
    if _has_colours(firm) and asked in ("ids", "levels"):
        raise SourceError(f"{values.example(firm[-1])}: has colours, and no {asked}; leave out --mask-values")
    if _has_colours(firm) or asked == "colours":
        is_known = not listed and _earlier(recipe)[0] == "colours"
        return (not is_known and _voc_colours(firm, listed)) or _in_turn("colours", firm, listed, recipe, report)
    if asked == "ids" or (asked == "auto" and _are_ids(values, firm, listed, recipe)):
        return _ids(values, firm, listed, recipe, report)
    return _in_turn("levels", firm, listed, recipe, report)


def _has_noise(values: Ints) -> bool:
    """Return whether some values that are too high for ids are nearly equal, as JPEG noise is."""
    channels = channels_of(values[(values == 0) | (values >= _DENSE_IDS)][:1000])
    return bool((abs(channels[:, None] - channels).max(axis=2) <= 2).sum() > len(channels))


def _has_colours(values: Ints) -> bool:
    return bool(values[-1] >= COLOUR or values[0] == TRANSPARENT)


def _are_dense(numbers: Ints, most: int | None = None) -> bool:
    return bool(numbers.max(initial=0) < (most or max(_DENSE_IDS, 3 * len(numbers))))


def _are_spread(levels: Ints) -> bool:
    return bool(np.diff(levels).min(initial=_LEAST_STEP) >= _LEAST_STEP)


def _earlier(recipe: Recipe) -> tuple[str, dict[int, str | None]]:
    form, pairs = recipe.mask_legend or ("", ())
    return form, dict(pairs)


def _is_binary(values: Values, listed: ClassList | None, recipe: Recipe) -> bool:
    form, earlier = _earlier(recipe)
    if values.by_index or (listed and (len(listed.names) > 2 or (listed.values and not _are_bits(listed)))):
        return False
    if form not in ("", "binary") and set(earlier) != {0, 1}:
        return False
    if values.survey.is_lossy.any() or values.is_blend.any():
        return values.are_black_and_white
    is_stray = values.is_stray & (form != "ids" and recipe.ignore_id is None)
    return values.distinct[(values.distinct != 0) & ~is_stray].tolist() in ([WHITE], [_WIDE_WHITE])


def _are_bits(listed: ClassList) -> bool:
    return not listed.are_colours and listed.values in ((0, 1), (1,))


def _binary(values: Values, listed: ClassList | None, recipe: Recipe, report: ScanReport) -> Meaning:
    if listed and len(listed.names) > 2:
        raise SourceError(f"{listed.shown}: names {len(listed.names):,} classes, and binary masks have two")
    earlier = tuple(name for name in _earlier(recipe)[1].values() if name)
    names = (TWO_CLASSES[0], *listed.names)[-2:] if listed else earlier[:2] or TWO_CLASSES
    white = max(1, int(channels_of(values.distinct).max()))
    white = WHITE if 1 < white < WHITE and values.survey.is_lossy.any() else white
    if _are_dense(values.distinct) and white < WHITE and max(_earlier(recipe)[1], default=1) == 1:
        white = 1  # The values number objects or classes, so all but 0 are foreground.
    is_exact = np.isin(values.distinct, (0, white)).all()
    how = "" if is_exact else ", and other values go to the nearer"
    report.notes.append(f"the masks are black and white: 0 is class 0 and {white} is class 1{how}")
    return Meaning("binary", {0: names[0], white: names[1]}, 2 * _WIDE_WHITE)


def _by_list(
    values: Values, firm: Ints, listed: ClassList, is_lossy: bool, recipe: Recipe, report: ScanReport
) -> Meaning:
    names: dict[int, str | None] = dict(zip(listed.values or (), listed.names, strict=True))
    if listed.are_colours and not is_lossy and not set(firm.tolist()) & names.keys() - {0} and _are_dense(firm[:-1]):
        return _ids(values, firm, listed, recipe, report)  # The colours are only for showing the ids.
    if not listed.are_colours:
        names = {value: None if value == recipe.ignore_id else names[value] for value in sorted(names)}
        names = {0: TWO_CLASSES[0], **names} if 0 in firm and 0 not in names else names
    form = "colours" if listed.are_colours else "ids" if _are_dense(np.array([*names])) else "levels"
    if is_lossy:
        report.warnings.append(
            f"the masks are lossy, such as {values.example()}, so each pixel gets the nearest value in {listed.shown}, "
            "or is ignored if none is near; edges are unsure"
        )
        return Meaning(form, names, _JPEG_TOLERANCE)
    strays = firm[~np.isin(firm, [*names, WHITE if form == "ids" else TRANSPARENT])]
    if len(strays) == len(firm):
        raise SourceError(f"{listed.shown}: lists none of the masks' values, such as {spelt(firm[-1])}; fix it")
    if len(strays):
        report.warnings.append(
            f"{listed.shown} lacks {examples(map(spelt, strays.tolist()), len(strays))}, as in "
            f"{values.example(strays[0])}; those are ignored ({values.share(np.isin(values.distinct, strays))})"
        )
    return Meaning(form, names)


def _voc_colours(firm: Ints, listed: ClassList | None) -> Meaning | None:
    """Return the classes if all colours are from Pascal VOC's palette.

    That palette deals an id's bits to the channels in turn, from their highest bit down.
    """
    ids = np.append(np.arange(min(len(listed.names) if listed else _VOC_CLASSES, WHITE)), WHITE)
    channels = (sum((ids >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3))
    *colours, void = colour_values(*map(np.asarray, channels)).tolist()
    if not np.isin(firm, [*colours, void]).all():
        return None
    used = len(colours) if listed else max((colours.index(value) for value in firm if value != void), default=0) + 1
    names = listed.names if listed else tuple(map(str, range(used)))
    return Meaning("colours", {**dict(zip(colours, names, strict=False)), void: None})


def _voids(firm: Ints, listed: ClassList | None, recipe: Recipe) -> list[int]:
    """Return the values that mean "ignore": the highest that a file can hold, and the ignore id."""
    is_wide = firm[-1] > WHITE or _earlier(recipe)[1].get(WHITE) or (listed and len(listed.names) > WHITE)
    is_wide = is_wide and not (firm[-1] == _WIDE_WHITE and firm[:-1].max(initial=0) < WHITE)
    return [_WIDE_WHITE, *[WHITE] * (not is_wide), *filter(None, [recipe.ignore_id])]


def _are_ids(values: Values, firm: Ints, listed: ClassList | None, recipe: Recipe) -> bool:
    numbers, form = firm[~np.isin(firm, _voids(firm, listed, recipe))], _earlier(recipe)[0]
    if values.by_index or form in ("ids", "levels"):
        return form != "levels"
    if listed and numbers.max(initial=0) < len(listed.names):
        return True
    is_wide = values.survey.are("I").any() and not listed and firm[-1] < _WIDE_WHITE
    are_levels = _are_spread(firm) or (listed and len(listed.names) == len(firm))
    return bool(_are_dense(numbers) or is_wide or not are_levels)


def _ids(values: Values, firm: Ints, listed: ClassList | None, recipe: Recipe, report: ScanReport) -> Meaning:
    voids = firm[np.isin(firm, _voids(firm, listed, recipe))].tolist()
    highest, earlier = int(firm[~np.isin(firm, voids)].max(initial=0)), _earlier(recipe)[1]
    if listed and highest >= len(listed.names):
        raise SourceError(
            f"{values.example(highest)}: has the id {highest}, and {listed.shown} names {len(listed.names):,} classes, "
            f"which count from 0; add the background or what else it lacks, or pass --ignore-id {highest}"
        )
    plain = TWO_CLASSES if highest == 1 and not earlier else map(str, range(highest + 1))
    if _earlier(recipe)[0] == "binary":
        earlier = dict(enumerate(earlier.values()))
    names = dict(enumerate(listed.names)) if listed else {n: earlier.get(n) or name for n, name in enumerate(plain)}
    if firm.tolist() == [0, 1, WHITE] and not values.by_index and recipe.ignore_id is None:
        ones, whites = (values.survey.found.owners[values.each == value] for value in (1, WHITE))
        if not np.isin(ones, whites).any() and len(names) == 2 and WHITE not in earlier:
            raise SourceError(
                f"{values.example(1)} has 0 and 1, {values.example(WHITE)} has 0 and 255, and no mask has all three; "
                "pass --ignore-id 255 if 255 is to be ignored, or else save all masks alike"
            )
    if recipe.mask_values == "auto" and not earlier:
        _refuse_white_as_void(values, voids, listed, recipe)
        if not listed and not voids:
            _refuse_instances(values)
    report.notes += [f"{void} in the masks marks what to ignore" for void in voids]
    return Meaning("ids", {**names, **{void: None for void in voids if void not in names}})


def _refuse_white_as_void(values: Values, voids: list[int], listed: ClassList | None, recipe: Recipe) -> None:
    """Stop where the ids are so rare beside the ignored value that this may be the foreground of binary masks."""
    if not voids or recipe.ignore_id is not None or (listed and len(listed.names) > 2):
        return
    found, is_void = values.survey.found, np.isin(values.each, voids)
    is_id = ~is_void & (values.each != 0)
    pixels, void_pixels = (int(found.values["pixels"][chosen].sum()) for chosen in (is_id, is_void))
    masks, void_masks = (len(np.unique(found.owners[chosen])) for chosen in (is_id, is_void))
    is_two_tone = 10 * pixels < values.pixels[values.distinct == 0].sum()  # In scribbles, 0 is as rare as the others.
    if not is_two_tone or len(np.unique(values.each[is_id])) > 3:
        return
    if 20 * pixels < void_pixels or (2 * masks < void_masks and pixels < void_pixels):
        others = f", as in {values.example(values.each[is_id][0])}" if pixels else ""
        raise SourceError(
            f"the masks have {counted(void_pixels, 'pixel')} of {voids[0]}, which usually marks what to ignore, and "
            f"only {pixels:,} of any class but 0{others}; pass --ignore-id {voids[0]} if it does, or else "
            "--mask-values binary to make it the foreground"
        )


def _refuse_instances(values: Values) -> None:
    """Stop where each mask counts from 1 without a gap, and the counts differ, as when objects are numbered."""
    owners, is_set = values.survey.found.owners, values.each > 0
    counts, highest = np.bincount(owners[is_set], minlength=1), np.zeros(owners.max() + 1, np.int64)
    np.maximum.at(highest, owners, values.each)
    counts, highest = counts[counts > 0], highest[highest > 0]
    if len(counts) >= 5 and len(np.unique(counts)) >= 3 and (counts == highest).all():
        raise SourceError(
            f"every mask counts from 1 without a gap, up to {highest.max()} in {values.example(highest.max())}, so the "
            "values may number objects and not classes; pass --mask-values binary to make all objects one class, or "
            "--mask-values ids if they are classes"
        )


def _in_turn(form: str, firm: Ints, listed: ClassList | None, recipe: Recipe, report: ScanReport) -> Meaning:
    """Make each value a class, from the darkest up."""
    earlier, told = _earlier(recipe)[1], examples(map(spelt, firm.tolist()), len(firm), 8)
    kept = [value for value in firm.tolist() if not value or value != recipe.ignore_id]
    if len(kept) > _MOST_UNLISTED and recipe.mask_values == "auto":
        raise SourceError(
            f"the masks have {len(kept):,} {form}, too many to be classes; check that they are no photos or maps of "
            f"instances, or pass --mask-values {form}"
        )
    if listed and (len(listed.names) != len(kept) or (form == "colours" and len(kept) > 2)):
        raise SourceError(
            f"{listed.shown}: does not say which of its {len(listed.names):,} classes each of the masks' {len(kept):,} "
            f"{form} is ({told}); "
            + ("give each a line `name,r,g,b` in a class_dict.csv" if form == "colours" else "pass --label-map")
        )
    names = listed.names if listed else [earlier.get(value, spelt(value)) for value in kept]
    fix = "; for values that are class ids, pass --mask-values ids" if form == "levels" else ""
    report.notes.append(f"each of the masks' {form} is a class, in this order: {told}{fix}")
    return Meaning(form, dict(zip(kept, names, strict=True)))
