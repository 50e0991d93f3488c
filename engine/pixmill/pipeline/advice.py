"""Tips that a conversion prints when its settings cost more time or space than the user may expect."""

import math
from collections.abc import Collection, Sequence

from pixmill.base.display import byte_size
from pixmill.settings.recipe import Recipe
from pixmill.targets.kinds import first_kind

_LARGE_SIDE = 128


def decoder_advice(recipe: Recipe, decoders: Collection[str]) -> str | None:
    """Return a note if the C kernel is missing, or None. pip does not report that it could not build it."""
    if "native" in decoders or recipe.exact or recipe.decoder != "auto":
        return None
    return "the C kernel was not built, so images take several times as long; `pixmill doctor` says what to install"


def deep_advice(recipe: Recipe) -> str | None:
    """Return a note on what rows with a `--dtype` hold, and which outputs the dataset therefore lacks."""
    if not (deep := recipe.deep):
        return None
    facts = [f"the rows keep the files' values, as {deep}"]
    if deep.nodata is not None:
        facts.append(f"{deep.nodata:g} marks missing values, which the mean and std leave out")
    if not (recipe.pack or recipe.format) and first_kind(recipe).is_the_label and not recipe.fields:
        facts.append("CIFAR batches need 8-bit colour, and are left out")
    return "; ".join(facts)


def large_rows_advice(recipe: Recipe, rows: int, cifar: Sequence[bool]) -> str | None:
    """Return a tip to use `--pack` if the rows are large, or None. `cifar` says which sizes get CIFAR batches."""
    if (
        recipe.pack
        or recipe.cuts_out
        or not first_kind(recipe).is_the_label
        or max(map(min, recipe.sizes)) < _LARGE_SIDE
    ):
        return None
    copy = sum(rows * math.prod(shape) for shape, is_copied in zip(recipe.shapes, cifar, strict=True) if is_copied)
    advice = "tip: to train on random crops, --pack in place of --size keeps the whole photos"
    if copy and not recipe.format:
        advice += f"; the CIFAR copy takes {byte_size(copy)} more, and --format npy leaves it out"
    return advice
