from collections.abc import Iterable
from typing import Literal, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = bytes | bytearray | memoryview
_Target: TypeAlias = tuple[NDArray[np.uint8], tuple[float, float, float, float], tuple[int, int, int, int]]
_Views: TypeAlias = tuple[tuple[NDArray[np.float32], NDArray[np.uint8]], ...]
_Lines: TypeAlias = tuple[_Data, tuple[int, int], str, int, int, int, int, int, bytes]
_Levels: TypeAlias = tuple[float, float, float, float]

def probe(data: _Data, /) -> tuple[int, int, int] | None:
    """Return the stored width, height and orientation (1 to 8), or None for a file that the kernel does not take."""

def expand_lzw(data: _Data, out: memoryview, /) -> bool:
    """Decompress one LZW strip of a TIFF, without the GIL. False unless it is sound and fills `out`."""

@final
class Decoder:
    """Tables and scratch memory for one thread at a time. `portable` forgoes AVX2 and NEON."""

    def __new__(cls, *, portable: bool = False) -> Decoder: ...
    @property
    def instructions(self) -> Literal["avx2", "neon", "portable"]:
        """Which code runs. The two can differ by one level in a few pixels."""

    def decode(self, data: _Data, orientation: int, filter: str, targets: Iterable[_Target], /) -> bool:
        """Turn a JPEG upright and resize it into each `(out, box, rect)`, without the GIL.

        `out` is C-contiguous and (1, H, W) or (3, H, W). `box` is (left, top, right, bottom) in the upright image.
        `rect` is the (x, y, width, height) of `out` to fill. False leaves every `out` untouched: Pillow must decide.
        A wrong `out`, `rect` or `orientation` raises ValueError.
        """

    def resize(
        self, lines: _Lines, background: tuple[int, int, int], filter: str, targets: Iterable[_Target], isolate: bool, /
    ) -> tuple[int, int] | None:
        """Resize decompressed lines into each target, without the GIL. `imaging/codecs/lines.py` describes `lines`.

        With `isolate`, each box is cut out before it is resized. A box that has its target's size is copied exactly.
        Returns the least and the greatest alpha that was read. None leaves the targets in any state: Pillow must
        decide. Lines that do not fit their data raise ValueError.
        """

    def survey(
        self, data: _Data, max_pixels: int, /
    ) -> tuple[tuple[int, int], int, bytes, _Levels, _Levels, int] | None:
        """Check every symbol, without the GIL. None for a file that the kernel does not take.

        Returns the stored size, the orientation, the index, the means and mean squares of R, G, B and grey, and a
        hash of all blocks' means, which does not depend on metadata or on entropy coding.
        """

    def crop_encoded(
        self,
        files: NDArray[np.uint8],
        indexes: NDArray[np.uint8],
        bounds: NDArray[np.int64],
        views: _Views,
        isolate: bool,
        upright: bool,
        max_pixels: int,
        filter: str,
        /,
    ) -> bytes:
        """Fill sample `i` of 1 to 16 `(boxes, out)`, which are (n, 4) and (n, C, H, W), without the GIL.

        `bounds[i]` is the start and end of the sample's file, then those of its index. Byte `i` of the result is zero
        where Pillow must decide. Arrays are C-contiguous; a wrong one raises ValueError.
        """

    def crop_pixels(
        self, images: NDArray[np.uint8], chosen: NDArray[np.int64], views: _Views, isolate: bool, filter: str, /
    ) -> bytes:
        """As `crop_encoded`, from the (C, H, W) pixels `images[chosen[i]]`."""
