from typing import Any

from numpy.typing import NDArray

def resize(image: NDArray[Any], box: tuple[float, float, float, float], filter: str, out: NDArray[Any], /) -> bool:
    """Resize `box` of a (C, H, W) image into the (C, h, w) `out` with one of Pillow's filters, without the GIL.

    Both are uint8, uint16 or float32, in the machine's byte order. Integers are rounded and kept within their type.
    The image's lines are contiguous, with their channels apart or interleaved; those of `out` are contiguous.
    Returns False for a filter or a box that the kernel does not take. Arrays that do not fit raise ValueError.
    """

def plane_sums(planes: NDArray[Any], nodata: float, out: NDArray[Any], /) -> None:
    """Fill the float64 (N, 3) `out` from C-contiguous (N, samples) planes of uint8, uint16 or float32.

    Each plane gets the sum of its values, the sum of their squares, and the number of missing values, which count in
    neither sum. `base/deep.py` says which are missing. `nodata` is NaN where there is none. The GIL is released.
    """
