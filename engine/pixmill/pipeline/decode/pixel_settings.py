"""Decides the pixel settings that no single file can reveal, such as the scale of 16-bit samples.

Workers decode each image by its own best guess and record the evidence. `settle` then gives the recipe that holds for
the whole dataset, or stops and names the choice. Only shards in which a guess differs from that recipe are decoded
again, so ordinary photos are read once.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Mask, Records
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples
from pixmill.base.errors import RunError
from pixmill.base.faults import MISFITS, Fault
from pixmill.imaging.alpha import is_ignored
from pixmill.imaging.evidence import SAMPLE_KINDS, Alpha, Evidence, Extremes
from pixmill.imaging.masks.alignment import MaskAlignment
from pixmill.imaging.scales import fixed_scale, natural_scale
from pixmill.pipeline.decode.finished import drop_shards
from pixmill.pipeline.decode.shards import LEDGER
from pixmill.settings.recipe import Recipe, Scale
from pixmill.store.files import replace_file
from pixmill.targets.kinds import kinds_of

REVISABLE = ("value_range", "bit_depth", "alpha", "background", "upright_masks")
"""The settings that an error may ask for. They may change when a run continues, since they affect no ordinary image."""

_SETTLED = ("scales", "tiff_alpha", "masks_lie")
_MASK_FAULTS = (Fault.BAD_MASK, Fault.MASK_SHAPE, Fault.BAD_PAIR, Fault.PAIR_SHAPE, Fault.PAIR_FORM)
"""An image with such a mask is decoded before it is rejected, so it must fit the scale."""
_FEWEST_LEVELS = 16
"""An image that uses fewer of the 256 levels is nearly black."""


def store_evidence(outcomes: Records, index: int, reports: Iterable[Evidence]) -> None:
    """Write one image's reports into its outcome."""
    for each in reports:
        if isinstance(each, Extremes):
            outcomes["samples"][index], outcomes["extremes"][index] = SAMPLE_KINDS.index(each.kind) + 1, each[1:]
        else:
            outcomes["alpha"][index] = each


@dataclass(frozen=True)
class Batch:
    """The outcomes of one run's images, and the number of rows that the dataset already has."""

    keys: TextColumn
    outcomes: Records
    old_rows: int

    def having(self, field: str, *values: int) -> Mask:
        """Return which of the kept images have one of these values."""
        return np.asarray(np.isin(self.outcomes[field], values) & (self.outcomes["fault"] == 0))

    def named(self, chosen: Mask) -> str:
        rows = np.flatnonzero(chosen)
        return f"{counted(len(rows), 'image')} ({examples(self.keys[rows[:3]], len(rows))})"

    def stop(self, cause: str, choice: str, suits_append: bool = False) -> RunError:
        """Return the error that names `choice`. Most flags would change old rows too, so `append` lacks them."""
        if self.old_rows and not suits_append:
            return RunError(
                f"{cause}. The dataset is unchanged. Leave those images out with --exclude and --restart, or convert "
                f"all sources again with {choice}"
            )
        return RunError(f"{cause}. Run the command again with {choice}. Only the affected shards are decoded again")


def stop_for_faults(batch: Batch, recipe: Recipe) -> None:
    """Raise `RunError` if sound images could not be stored with these settings."""
    faults = batch.outcomes["fault"]
    if (chosen := faults == Fault.CHANGED_MASK).any():
        raise RunError(
            f"the {' or '.join(dict.fromkeys(kind.plural for kind in kinds_of(recipe) if kind.raster))} of "
            f"{batch.named(chosen)} changed after they were scanned. Finished shards are kept: run the same command "
            "again when nothing writes to them"
        )
    if len(misfits := faults[np.isin(faults, MISFITS)]):
        raise _misfit_error(batch, Fault(int(misfits.max())), recipe)
    if (chosen := faults == Fault.INVISIBLE).any():
        other = "black" if all(96 < level < 160 for level in recipe.background) else "gray"
        padding = f" --padding {','.join(map(str, recipe.padding))}" * (recipe.fit == "letterbox")
        raise batch.stop(
            f"the shapes in {batch.named(chosen)} have the colour of the background that is laid under transparency, "
            "so their rows would be blank",
            f"--background {other}{padding}, or with --alpha blend to keep blank rows",
        )
    if (chosen := faults == Fault.OFF_SCALE).any():
        number = batch.outcomes["samples"][chosen][0]
        found = _extremes(batch, chosen := chosen & (batch.outcomes["samples"] == number), SAMPLE_KINDS[number - 1])
        black, white = fixed_scale(found.kind, recipe) or natural_scale(found)
        raise batch.stop(
            f"the samples of {batch.named(chosen)} lie between {found.low:g} and {found.high:g}, and the dataset's "
            f"scale runs from {black:g} to {white:g}",
            f"{_flag((min(black, found.low), max(white, found.high)))}, or with {_flag((black, white))} to clip them"
            + " (in place of --bit-depth)" * bool(recipe.bit_depth)
            + ". With --like, it is that dataset that needs the flag" * (not recipe.bit_depth and not batch.old_rows),
        )


def _misfit_error(batch: Batch, fault: Fault, recipe: Recipe) -> RunError:
    """Return the error for sound images that deep rows cannot hold as they are."""
    chosen = batch.outcomes["fault"] == fault
    named, counts = batch.named(chosen), " or ".join(map(str, np.unique(batch.outcomes["note"][chosen])[:5]))
    unheld = f"{recipe.dtype} cannot hold the values of {named}"
    cause, choice = {
        Fault.NEEDS_UINT16: (unheld, "--dtype uint16"),
        Fault.NEEDS_FLOAT32: (unheld, "--dtype float32"),
        Fault.NO_DTYPE: (f"not even float32 can hold the values of {named}", ""),
        Fault.BAND_COUNT: (f"the number of bands is {counts} in {named}, and {recipe.channels} in the dataset", ""),
        Fault.TRANSPARENT: (
            f"there is transparency in {named}, and --dtype {recipe.dtype} blends nothing",
            "--channels all to keep the alpha band, or with --alpha ignore to drop it",
        ),
        Fault.OTHER_NODATA: (
            f"the no-data value of {named} is not that of the other files",
            "--nodata VALUE to say which value is missing in all of them",
        ),
    }[fault]
    if not choice:
        return RunError(f"{cause}. Leave those images out with --exclude and --restart, or convert them apart")
    if batch.old_rows:
        return batch.stop(cause, choice)
    return RunError(f"{cause}. Run the command again with --restart and {choice}")


def settle(batch: Batch, recipe: Recipe) -> tuple[Recipe, Mask]:
    """Return the recipe that suits all images, and which images must be decoded again for it.

    Raises `RunError` if the user must choose.
    """
    stale = np.zeros(len(batch.keys), bool)
    for decide in (_settle_scales, _settle_alpha, _settle_masks):
        recipe = decide(batch, recipe, stale)
    return recipe, stale


def describe(asked: Recipe, settled: Recipe) -> list[str]:
    """Return a note for each decision that was taken."""
    notes = [
        f"{kind} samples are scaled so that {black:g} is black and {white:g} is white; --value-range sets another scale"
        for kind, (black, white) in settled.scales or ()
        if not fixed_scale(kind, asked)
    ]
    if settled.tiff_alpha == "ignore" != asked.tiff_alpha:
        notes.append(
            "the TIFFs' alpha band is nowhere opaque or clear, so it is taken for data, such as near infrared, and "
            "left out; --alpha blend reads it as transparency"
        )
    return notes


def _flag(scale: Scale) -> str:
    return f"--value-range={scale[0]:g},{scale[1]:g}"


def _extremes(batch: Batch, chosen: Mask, kind: str) -> Extremes:
    extremes = batch.outcomes["extremes"][chosen]
    return Extremes(kind, float(extremes.min()), float(extremes.max()))


def _settle_scales(batch: Batch, recipe: Recipe, stale: Mask) -> Recipe:
    if recipe.scales is None:  # The old rows follow no common scale, and new rows must match them.
        return recipe
    for number, kind in enumerate(SAMPLE_KINDS, 1):
        chosen = batch.having("samples", number)
        chosen |= (batch.outcomes["samples"] == number) & np.isin(batch.outcomes["fault"], _MASK_FAULTS)
        if fixed_scale(kind, recipe) or not (extremes := batch.outcomes["extremes"][chosen]).any():
            continue
        is_alone = not batch.old_rows and not batch.having("samples", 0).any()
        scale = natural_scale(_extremes(batch, chosen, kind), may_be_14_bits=is_alone)
        _refuse_dark_rows(batch, chosen, kind, scale)
        distinct, inverse = np.unique(extremes, axis=0, return_inverse=True)
        differs = np.array([natural_scale(Extremes(kind, low, high)) != scale for low, high in distinct.tolist()])
        stale[chosen] |= differs[inverse.reshape(-1)]
        recipe = replace(recipe, scales=(*(recipe.scales or ()), (kind, scale)))
    return recipe


def _refuse_dark_rows(batch: Batch, chosen: Mask, kind: str, scale: Scale) -> None:
    """Stop if a few outliers, or a second unit of measure, would leave many images nearly black."""
    spans = np.ptp(batch.outcomes["extremes"], axis=1) * chosen
    is_dark = (spans > 0) & (spans * 256 < _FEWEST_LEVELS * (scale[1] - scale[0]))
    widest = spans == spans.max()
    if 10 * is_dark.sum() > chosen.sum() and not is_dark[widest].any():
        dark = _extremes(batch, is_dark, kind)
        raise batch.stop(
            f"the samples of {batch.named(is_dark)} lie between {dark.low:g} and {dark.high:g}, and would be nearly "
            f"flat on the scale from {scale[0]:g} to {scale[1]:g} that {batch.named(widest)} would need",
            f"{_flag(natural_scale(dark))} to clip what lies outside, or with {_flag(scale)} to keep every value"
            + " (--bit-depth N stands for 0 to 2^N - 1)" * (kind == "integer"),
        )


def _settle_alpha(batch: Batch, recipe: Recipe, stale: Mask) -> Recipe:
    if not recipe.judges_alpha:
        return recipe
    kinds = Alpha.TIFF_ORDINARY, Alpha.TIFF_SOFT, Alpha.TIFF_VEILED
    ordinary, soft, veiled = (batch.having("alpha", kind) for kind in kinds)
    tiffs, others = int((ordinary | soft | veiled).sum()), batch.having("alpha", Alpha.VEILED)
    verdict = recipe.tiff_alpha or (("ignore" if 2 * veiled.sum() >= tiffs else "blend") if tiffs else None)
    doubtful = veiled & (verdict == "blend")
    if not recipe.tiff_alpha and verdict == "blend" and 2 * soft.sum() > tiffs:
        doubtful |= soft
    if 10 * others.sum() >= 9 * (batch.old_rows + (batch.outcomes["fault"] == 0).sum()):
        doubtful |= others
    if doubtful.any():
        raise batch.stop(
            f"the alpha band of {batch.named(doubtful)} is rarely or never opaque or clear, so it may hold data, such "
            "as near infrared",
            "--alpha ignore to keep the colour bands as stored, or with --alpha blend if it is transparency",
        )
    settled = replace(recipe, tiff_alpha=verdict)
    stale |= batch.having("alpha", *(kind for kind in kinds if is_ignored(kind, recipe) != is_ignored(kind, settled)))
    return settled


def _settle_masks(batch: Batch, recipe: Recipe, stale: Mask) -> Recipe:
    """Decide whether masks follow their photo's EXIF orientation.

    Masks that fit either way follow those whose shape shows how they were painted.
    """
    if not batch.outcomes["remark"].any() or recipe.upright_masks is not None or recipe.scales is None:
        return recipe
    shown = {"upright": MaskAlignment.LIES_UPRIGHT, "stored": MaskAlignment.LIES_AS_STORED}
    ways = {way for way, remark in shown.items() if batch.having("remark", remark).any() or way == recipe.masks_lie}
    unsure = batch.having("remark", MaskAlignment.FITS_EITHER_WAY)
    if len(ways) != 1 and unsure.any():
        raise batch.stop(
            f"the masks of {batch.named(unsure)} fit both with and without the image's EXIF orientation",
            "--upright-masks if they were painted on the images as viewers show them, or with --no-upright-masks if "
            "they match the stored pixels",
            suits_append=True,
        )
    way = ways.pop() if len(ways) == 1 else None
    stale |= unsure & ((way == "upright") != recipe.has_upright_masks)
    return replace(recipe, masks_lie=way)


class Ledger:
    """Records the recipe that the shards on disk follow, so that a run can continue with other pixel settings."""

    def __init__(self, scratch: Path, asked: Recipe) -> None:
        self._path, self._scratch, self._asked = scratch / LEDGER, scratch, asked
        self._key = json.dumps([getattr(asked, name) for name in (*REVISABLE, *_SETTLED)])

    def recall(self) -> Recipe | None:
        """Return the recipe that an interrupted run had reached, or None if it had other settings."""
        record = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        if record.get("asked") != self._key:
            return None
        settled = Recipe.from_json(record["settled"])
        return replace(self._asked, **{name: getattr(settled, name) for name in _SETTLED})

    def advance(self, recipe: Recipe, stale: Mask) -> None:
        """Drop the shards that hold a `stale` image, and then record that all others follow `recipe`."""
        self._path.unlink(missing_ok=True)
        drop_shards(self._scratch, stale)
        settled = {name: getattr(recipe, name) for name in _SETTLED}
        replace_file(self._path, json.dumps({"asked": self._key, "settled": settled}).encode())


def depends_on_settings(outcomes: Records) -> Mask:
    """Return which images could come out otherwise under other `REVISABLE` settings."""
    return np.asarray((outcomes["samples"] | outcomes["alpha"] | outcomes["remark"]) != 0)
