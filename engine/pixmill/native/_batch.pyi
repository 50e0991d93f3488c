from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

def assemble(
    images: NDArray[np.uint8],
    rows: NDArray[np.int64],
    out: NDArray[Any],
    *,
    steps: NDArray[np.int64] | None = None,
    mixes: NDArray[np.int64] | None = None,
    scale: NDArray[np.float32] | None = None,
    bias: NDArray[np.float32] | None = None,
    channels_last: bool = False,
    portable: bool = False,
) -> None:
    """Run each sample's program on `images[rows]`, mix the results, and write them to `out`.

    `images` is (N, 1 or 3, H, W); each image is contiguous, at any distance from the next. `steps` is (rows, k, 12),
    as `pixmill.train.steps` describes it, and `out` has the shape that they leave. `mixes` is as in `Plan`. With
    `scale`, `out` is float32 and gets `level * scale + bias` for each channel; without, it is uint8. `portable` avoids
    AVX2 and NEON. Releases the GIL. Any values are safe. An array that does not fit raises ValueError.
    """

def advise(mapping: mmap, advice: int, spans: NDArray[np.int64], /) -> None:
    """`mapping.madvise` for each (start, stop) of `spans`, without the GIL. A hint that the system refuses is lost."""
