from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def tile(
    source: NDArray[Any], rect: Sequence[int], matrix: Sequence[float], out: NDArray[Any], portable: bool = False, /
) -> None:
    """Warp the left, top, right and bottom `rect` of one uint8 (C, H, W) image into another, bilinearly.

    `matrix` is the six numbers, row by row, of the affine map from a point of `out` to its place in `source`.
    """

def hsv(image: NDArray[Any], hue: float, saturation: float, value: float, portable: bool = False, /) -> None:
    """In place on uint8 (3, H, W): turn the hue by a share of the circle, and multiply saturation and value."""

def is_fast() -> bool:
    """Whether this CPU has the instructions that the kernel is written for."""
