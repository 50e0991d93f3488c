from pixmill.base.arrays import Bytes, Ints

def gather(
    data: Bytes, item: int, bounds: Ints, columns: Ints, lines: Ints, warps: Ints, ignore_id: int, out: Ints, /
) -> int:
    """Fill the int64 (n, H, W) `out` from stored masks. Returns the first sample whose mask is damaged, or -1.

    `item` is the bytes of an id, or 0 for masks as `base/runs.py` packs them. `bounds` is int64 (n, 4): where each mask
    starts and stops in `data`, and its width and height. `columns` and `lines` are int32 (n, W) and (n, H): what each
    pixel copies, or -1 for `ignore_id`. `warps` is int64 (n, k, 6): 2x3 matrices in 65536ths, which then act in turn.
    Any values are safe. The GIL is released.
    """

def find_runs(samples: Ints, with_tallies: bool, /) -> tuple[bytearray, bytearray]:
    """Return the runs of contiguous (H, W) samples of 1, 2 or 4 bytes, which are read as unsigned, and their tallies.

    The runs are int64: the width, the height, each run's sample, and each run's length. The tallies are four uint32 for
    each distinct sample, in rising order: the sample twice, its pixels, and those of them that are solid.
    """

def pick(samples: Ints, columns: Ints, lines: Ints, table: Ints | None, out: Ints, /) -> None:
    """Set `out` to `samples[lines][:, columns]`, or to those items of a `table` of 256, if the samples are uint8.

    `columns` and `lines` are int32. `samples` may have any strides, and each line of `out` is contiguous.
    """
