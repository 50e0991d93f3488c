"""The format of deep pixels, which keep their files' values and bands instead of becoming 8-bit grey or RGB."""

from dataclasses import dataclass

DTYPES = {"uint8": 1, "uint16": 2, "float32": 4}
"""The size in bytes of each supported dtype."""
NODATA_MARKS = (-9999, -32768)
LARGEST = 1e30
"""Rasters mark missing data with one of the values above, or with the extreme values of float32."""


@dataclass(frozen=True)
class Deep:
    """The dtype and channel count of deep pixels, and which values count as missing.

    A value is missing if it equals `nodata`. For floats, NaN, `NODATA_MARKS` and any value with a magnitude of
    `LARGEST` or more are missing too.
    """

    dtype: str
    channels: int
    nodata: float | None = None

    def __str__(self) -> str:
        return f"{self.dtype} pixels in {self.channels} channel{'s' * (self.channels != 1)}"

    @property
    def is_picture(self) -> bool:
        """Whether the rows are plain 8-bit grey or RGB after all."""
        return self.dtype == "uint8" and self.channels in (1, 3) and self.nodata is None

    @property
    def blank(self) -> float:
        """The value of padding."""
        return self.nodata or 0


def can_hold(dtype: str, value: float) -> bool:
    """Return whether `value` can be a dataset's `nodata`."""
    if dtype == "float32":
        return abs(value) < LARGEST
    return float(value).is_integer() and 0 <= value < 256 ** DTYPES[dtype]
