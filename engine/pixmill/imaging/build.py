"""Finds the installed decoders and their versions. Pixels are only reproducible with the same versions."""

from PIL import __version__ as pillow_version
from PIL import features

from pixmill import native
from pixmill.base.errors import RunError
from pixmill.imaging import simd
from pixmill.settings.recipe import Recipe

Build = dict[str, str]
"""The version of each decoder in use, in order of choice."""


def available() -> Build:
    build = {}
    if kernels := native.load():
        build["native"] = f"pixmill kernel {native.REVISION} ({kernels.Decoder().instructions})"
    if version := simd.version():
        build["simd"] = f"Pillow-SIMD {version} (AVX2)"
    turbo = features.version("libjpeg_turbo")
    jpeg = f"libjpeg-turbo {turbo}" if turbo else f"libjpeg {features.version('jpg')}"
    return {**build, "pillow": f"Pillow {pillow_version}, {jpeg}"}


def choose(recipe: Recipe) -> Build:
    """Return the recipe's decoder, followed by the fallbacks for images that it declines."""
    present = available()
    first = "pillow" if recipe.exact else recipe.decoder
    if first == "auto":
        return present
    if first not in present:
        raise RunError(f"--decoder {first} is not installed; see `pixmill doctor`, or leave out --decoder")
    names = list(present)
    return {name: present[name] for name in names[names.index(first) :]}
