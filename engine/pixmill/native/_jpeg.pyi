from collections.abc import Iterable
from typing import Literal, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = bytes | bytearray | memoryview
_Target: TypeAlias = tuple[NDArray[np.uint8], tuple[float, float, float, float], tuple[int, int, int, int]]

def probe(data: _Data, /) -> tuple[int, int, int] | None:
    """Return the stored width, height and orientation (1 to 8), or None for a file that the kernel does not take."""

@final
class Decoder:
    """Tables and scratch memory for one thread at a time. `portable` forgoes AVX2."""

    def __new__(cls, *, portable: bool = False) -> Decoder: ...
    @property
    def instructions(self) -> Literal["avx2", "portable"]:
        """Which code runs. The two can differ by one level in a few pixels."""

    def decode(self, data: _Data, orientation: int, filter: str, targets: Iterable[_Target], /) -> bool:
        """Turn the image upright and resize it into each `(out, box, rect)`, without the GIL.

        `out` is C-contiguous and (1, H, W) or (3, H, W). `box` is (left, top, right, bottom) in the upright image.
        `rect` is the (x, y, width, height) of `out` to fill. False leaves every `out` untouched: Pillow must decide.
        A wrong `out`, `rect` or `orientation` raises ValueError.
        """
