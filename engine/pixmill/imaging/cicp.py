"""ICC profiles for the colour spaces that a PNG's `cICP` chunk names by their numbers in ITU-T H.273."""

import struct
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Levels = NDArray[np.float64]

_D65, _ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_SMPTE = ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070), _D65)
_PRIMARIES = {
    1: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060), _D65),  # sRGB and BT.709
    4: ((0.670, 0.330), (0.210, 0.710), (0.140, 0.080), _ILLUMINANT_C),
    5: ((0.640, 0.330), (0.290, 0.600), (0.150, 0.060), _D65),
    6: _SMPTE,
    7: _SMPTE,
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046), _D65),  # BT.2020
    11: (*_P3, (0.314, 0.351)),
    12: (*_P3, _D65),  # Display P3
}
"""The chromaticities of red, green, blue and white."""
_D50 = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_HDR_WHITE = 203
"""The luminance of paper white in cd/m², by ITU-R BT.2408. Brighter highlights are clipped."""


def _srgb(signal: Levels) -> Levels:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _video(signal: Levels) -> Levels:
    return np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))


def _pq(signal: Levels) -> Levels:
    root = signal ** (32 / 2523)
    light: Levels = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return light * 10_000 / _HDR_WHITE


def _hlg(signal: Levels) -> Levels:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return scene**1.2 * 1000 / _HDR_WHITE


_TRANSFERS: dict[int, Callable[[Levels], Levels]] = {
    **dict.fromkeys((1, 6, 14, 15), _video),
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    13: _srgb,
    16: _pq,
    17: lambda signal: signal**2.6 * 52.37 / 48,
    18: _hlg,
}
"""From a stored value to linear light, where 1 is white."""


@lru_cache(maxsize=32)
def profile_for(chunk: bytes) -> bytes:
    """Return an RGB profile for the four bytes of a `cICP` chunk, or no bytes if it names an unknown space."""
    if len(chunk) != 4 or chunk[0] not in _PRIMARIES or chunk[1] not in _TRANSFERS or chunk[2]:
        return b""
    signal = np.linspace(0, 1, 1021)
    if not chunk[3]:  # Video's narrow range, from 16 to 235.
        signal = ((signal * 255 - 16) / 219).clip(0, 1)
    light = np.rint(_TRANSFERS[chunk[1]](signal).clip(0, 1) * 65535).astype(">u2")
    curve = b"curv" + struct.pack(">II", 0, len(light)) + light.tobytes() + bytes(2)
    tags = {b"wtpt": _xyz(_D50), b"rTRC": curve, b"gTRC": curve, b"bTRC": curve}
    tags |= zip((b"rXYZ", b"gXYZ", b"bXYZ"), map(_xyz, _colorants(chunk[0]).T), strict=True)
    table, offset = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for name, body in tags.items():
        table += struct.pack(">4sII", name, offset, len(body))
        offset += len(body)
    header = struct.pack(">I4xI12s12x4s28x12s48x", offset, 0x02100000, b"mntrRGB XYZ ", b"acsp", _xyz(_D50)[8:])
    return header + table + b"".join(tags.values())


def _colorants(number: int) -> Levels:
    """Return the matrix from linear RGB to XYZ, adapted to the D50 white of ICC profiles."""
    x, y = np.array(_PRIMARIES[number]).T
    points = np.array([x / y, np.ones(4), (1 - x - y) / y])
    primaries, white = points[:, :3], points[:, 3]
    adaptation = np.linalg.inv(_BRADFORD) @ np.diag((_BRADFORD @ _D50) / (_BRADFORD @ white)) @ _BRADFORD
    return np.asarray(adaptation @ (primaries * np.linalg.solve(primaries, white)))


def _xyz(values: Levels) -> bytes:
    return b"XYZ " + bytes(4) + np.rint(values * 65536).astype(">i4").tobytes()
