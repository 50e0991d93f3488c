import numpy as np
from numpy.typing import NDArray

def unfilter(rows: bytes, channels: int, out: NDArray[np.uint8], /) -> bool:
    """Write inflated 8-bit rows of 1 or 3 channels to `out`, (1 or 3, H, W). False, writing nothing, if they misfit."""
