"""Embedded colour profiles: finding those that are not sRGB, and converting from them."""

from __future__ import annotations

import itertools
import math
import struct
import zlib
from functools import lru_cache
from io import BytesIO
from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image

from pixmill.imaging import cicp

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_MOST_BYTES = 16 << 20
_SIGNATURE, _SIGNATURE_AT = b"acsp", 36
_TIFF_TAG = 34675
_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_TAGS_AT, _ONE = 132, 1 << 16
_PRIMARIES = {b"rXYZ": (28578, 14581, 912), b"gXYZ": (25241, 46981, 6362), b"bXYZ": (9376, 3972, 46799)}
"""The primaries of sRGB as ICC profiles store them: X, Y and Z in units of 1 / `_ONE`."""
_LEVELS = (0, 32, 128, 255)
_TOLERANCE = 3
"""The many profiles that mean sRGB differ from it by up to this many levels."""


def foreign_profile(data: bytes) -> bytes | None:
    """Return an encoded image's profile, if converting to sRGB would change its colours. It takes microseconds."""
    profile = _embedded(data)
    return profile if profile and _is_foreign(profile) else None


def to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert an image from `profile` to sRGB, keeping its transparency.

    A profile for another kind of image is ignored.
    """
    mode, transform = _MODES[profile[16:20]], _transform(profile)
    own = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if transform is None or own != mode:
        return image
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    converted = transform.apply(image.convert(mode))
    converted.info.clear()
    if alpha:
        converted.putalpha(alpha)
    return converted


def _embedded(data: bytes) -> bytes:
    if data.startswith(b"\xff\xd8"):
        return _in_jpeg(data)
    if data.startswith(b"\x89PNG"):
        end = data.find(b"IDAT")
        # PNG's specification ranks cICP above iCCP.
        if (at := data.find(b"\0\0\0\4cICP", 0, end)) >= 0 and (profile := cicp.profile_for(data[at + 8 : at + 12])):
            return profile
        if (at := data.find(b"iCCP", 0, end)) < 0:
            return b""
        return _inflated(data[at + 4 : at + 4 + int.from_bytes(data[at - 4 : at], "big")])
    if _rules_out_a_profile(data):
        return b""
    # The other formats hold a profile as it is, and it begins with its length.
    start = data.find(_SIGNATURE, _SIGNATURE_AT) - _SIGNATURE_AT
    return data[start : start + min(int.from_bytes(data[start : start + 4], "big"), _MOST_BYTES)] if start >= 0 else b""


def _rules_out_a_profile(data: bytes) -> bool:
    """Return whether the header proves that there is no profile, which saves a slow search of the whole file."""
    if data.startswith(b"BM"):
        return data[14:15] != b"\x7c"  # Only the header of version 5 can name one.
    if data.startswith(b"RIFF"):
        return data[12:16] != b"VP8X"
    if data.startswith((b"II*\0", b"MM\0*")):
        order: Literal["little", "big"] = "little" if data[2] else "big"
        start = int.from_bytes(data[4:8], order)
        directory = data[start : start + 2 + 12 * int.from_bytes(data[start : start + 2], order)]
        return _TIFF_TAG.to_bytes(2, order) not in directory
    return False


@lru_cache(maxsize=4)
def _inflated(chunk: bytes) -> bytes:
    """Return the profile in the body of a PNG's iCCP chunk. Most files of a dataset have the same one."""
    try:
        return zlib.decompressobj().decompress(chunk.partition(b"\0")[2][1:], _MOST_BYTES)
    except zlib.error:
        return b""


def _in_jpeg(data: bytes) -> bytes:
    """Return a JPEG's ICC profile. This runs for every image of a conversion, so it stops at the frame's header."""
    at, last, parts = 2, len(data) - 4, []
    while at <= last and data[at] == 0xFF and (marker := data[at + 1]) > 0xDA:
        end = at + 1 if marker == 0xFF else at + 2 + (data[at + 2] << 8 | data[at + 3])
        if marker == 0xE2 and data.startswith(b"ICC_PROFILE\0", at + 4) and end > at + 18:
            parts.append((data[at + 16], data[at + 18 : end]))
        at = end
    return b"".join([part for _, part in sorted(parts)]) if parts else b""


@lru_cache(maxsize=256)
def _is_foreign(profile: bytes) -> bool:
    if _has_other_primaries(profile):
        return True
    if (transform := _transform.__wrapped__(profile, is_trial=True)) is None:
        return False
    if (mode := _MODES[profile[16:20]]) == "CMYK":
        return True
    probe = Image.fromarray(np.array([[*itertools.product(_LEVELS, repeat=3)]], np.uint8)).convert(mode)
    return bool(abs(np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))).max() > _TOLERANCE)


def _has_other_primaries(profile: bytes) -> bool:
    """Return whether a profile's primaries differ from sRGB's.

    Photos carry the profiles of countless monitors, and this test is a hundred times faster than a trial conversion.
    """
    tags = profile[: _TAGS_AT + 12 * int.from_bytes(profile[_TAGS_AT - 4 : _TAGS_AT], "big")]
    for name, own in _PRIMARIES.items():
        if profile[16:20] == b"RGB " and (at := tags.find(name, _TAGS_AT)) >= 0:
            start = int.from_bytes(tags[at + 4 : at + 8], "big") + 8
            if (
                len(raw := profile[start : start + 12]) == 12
                and math.dist(struct.unpack(">3i", raw), own) > 0.02 * _ONE
            ):
                return True
    return False


@lru_cache(maxsize=16)
def _transform(profile: bytes, is_trial: bool = False) -> ImageCmsTransform | None:
    """Build the transform to sRGB, or return None for a broken profile, whose image is still usable.

    A trial transform is quick to build and slow to apply.
    """
    from PIL import ImageCms

    try:
        profiles = ImageCms.ImageCmsProfile(BytesIO(profile)), ImageCms.createProfile("sRGB")
        flags = ImageCms.Flags.NOOPTIMIZE if is_trial else ImageCms.Flags.NONE
        return ImageCms.buildTransform(*profiles, _MODES[profile[16:20]], "RGB", flags=flags)
    except (ImageCms.PyCMSError, OSError, KeyError):
        return None
