"""Chooses the sample values that become black and white, for images with more than eight bits a sample."""

from pixmill.base.faults import Fault, Rejected
from pixmill.imaging.evidence import Extremes
from pixmill.settings.recipe import Recipe, Scale

SIXTEEN_BITS = (0.0, 65535.0)

_DEPTHS = (8, 10, 12, 16, 24, 32, 64)


def scale_for(found: Extremes, recipe: Recipe) -> Scale | None:
    """Return the scale on which the recipe stores an image. None keeps the per-file rule of older datasets.

    Raises `Rejected` if the samples do not fit, unless `--value-range` asks for clipping.
    """
    if recipe.value_range:
        return recipe.value_range
    if recipe.bit_depth and found.high >= 1 << recipe.bit_depth:
        raise Rejected(Fault.TOO_DEEP, int(found.high).bit_length())
    if recipe.scales is None:
        return None
    black, white = scale = fixed_scale(found.kind, recipe) or natural_scale(found)
    half_level = (white - black) / 510
    if found.low < black - half_level or found.high > white + half_level:
        raise Rejected(Fault.OFF_SCALE)
    return scale


def fixed_scale(kind: str, recipe: Recipe) -> Scale | None:
    """Return the scale that a flag gives, or that the dataset has recorded for this kind of sample."""
    if recipe.bit_depth:
        return 0.0, float((1 << recipe.bit_depth) - 1)
    return recipe.value_range or dict(recipe.scales or ()).get(kind)


def natural_scale(found: Extremes, may_be_14_bits: bool = False) -> Scale:
    """Return the conventional scale that holds these samples, or else their own range.

    A dark 16-bit photo can stay within 14 bits, so that depth needs other evidence as well.
    """
    kind, low, high = found
    if kind == "float" and -1 <= low <= -0.5 and 0.5 <= high <= 1:
        return -1.0, 1.0
    if low < 0:
        return low, high
    if kind == "float":
        return 0.0, 1.0 if high == 0 or 1 / 16 <= high <= 1 else 255.0 if 64 <= high <= 255 else high
    if high > SIXTEEN_BITS[1]:
        # Few instruments fill 24 or 32 bits, and a scale that is far too wide would leave the images dark.
        return 0.0, next((float(1 << bits) - 1 for bits in _DEPTHS if 1 << bits - 1 <= high < 1 << bits), high)
    depths = sorted((*_DEPTHS, 14)) if may_be_14_bits else _DEPTHS
    return 0.0, next(float(1 << bits) - 1 for bits in depths if high < 1 << bits)
