from mmap import mmap

def watch(mapping: mmap, /) -> object:
    """Return a watch on a read-only map of a file. Make one for each map, and keep the map open while it is entered."""

def enter(watches: tuple[object, ...], /) -> int:
    """Make lost pages of these maps read as zeros, on any thread, until `leave`. Calls may nest and overlap.

    Returns -1. If a file is already cut short, it returns the position of its watch, and nothing is entered.
    """

def leave(watches: tuple[object, ...], /) -> int:
    """End one `enter`. Returns -1, or the position of a watch whose file was cut, so that what was read is wrong."""
