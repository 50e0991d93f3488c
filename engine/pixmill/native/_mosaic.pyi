from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def tile(
    source: NDArray[Any], rect: Sequence[int], axes: Sequence[float], out: NDArray[Any], portable: bool = False, /
) -> None:
    """Scale the left, top, right and bottom `rect` of one uint8 (C, H, W) image into another, bilinearly.

    `axes` is the step and origin of x, then of y: the point p of `out` lies at origin + step * p in `source`.
    """

def hsv(image: NDArray[Any], hue: float, saturation: float, value: float, portable: bool = False, /) -> None:
    """In place on uint8 (3, H, W): turn the hue by a share of the circle, and multiply saturation and value."""
