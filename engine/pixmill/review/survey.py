"""The audit's one pass over the pixels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from pixmill.base.arrays import Floats, Hashes, Ints, Records
from pixmill.base.prefetch import prefetched
from pixmill.review import likeness
from pixmill.review.rows import AllRows
from pixmill.settings.recipe import SPLITS
from pixmill.system.machine import usable_cores

Advance = Callable[[str, int, int], None]
"""A progress callback, which takes a stage, the amount done and the total."""

TRAITS = np.dtype(
    [
        ("brightness", "f4"),  # The mean grey level.
        ("contrast", "f4"),  # The standard deviation of the channel that varies most.
        ("darkest", "f4"),  # Grey levels.
        ("brightest", "f4"),
        ("smoothness", "f4"),  # The correlation of neighbouring pixels, in the direction where it is higher.
        ("warmth", "f4"),  # Mean red less mean blue.
    ]
)
_MOST_THREADS = 8


@dataclass(frozen=True)
class Survey:
    """The measurements of every image, from which the checks and searches work."""

    traits: Records
    signatures: Ints
    digests: Hashes
    """(N, 2), of the pixels as they are now."""
    histograms: Ints
    """(split, channel, level), padding included."""


def survey(rows: AllRows, advance: Advance) -> Survey:
    """Read every image once, on several threads, and measure it."""
    found = Survey(
        np.zeros(len(rows), TRAITS),
        np.zeros((len(rows), likeness.SIGNATURE), np.int8),
        np.zeros((len(rows), 2), np.uint64),
        np.zeros((len(SPLITS), rows.channels, 256), np.int64),
    )

    def look(piece: slice) -> tuple[int, Ints]:
        chosen = np.arange(piece.start, piece.stop)
        images = rows.images(chosen)
        found.digests[piece] = rows.digests(chosen, images)
        for where, content in rows.contents(chosen, images):
            pixels = content.astype(np.float32)
            greys = likeness.grey(pixels)
            found.signatures[piece][where] = likeness.signatures(greys)
            found.traits[piece][where] = _traits(pixels, greys)
        counts, splits = np.zeros_like(found.histograms), np.where(rows.counted[piece], rows.splits[piece], -1)
        for split in np.unique(splits[splits >= 0]):
            for channel in range(images.shape[1]):
                plane = images[splits == split, channel]
                counts[split, channel] = Image.fromarray(plane.reshape(len(plane), -1)).histogram()
        return piece.stop, counts

    threads = min(usable_cores(), _MOST_THREADS)
    advance("survey", 0, len(rows))
    for done, counts in prefetched(look, rows.pieces(len(rows)), threads, 2 * threads):
        found.histograms[...] += counts
        advance("survey", done, len(rows))
    return found


def _traits(pixels: Floats, greys: Floats) -> Records:
    """Return the `TRAITS` of each image. `pixels` is overwritten."""
    traits, area = np.zeros(len(pixels), TRAITS), greys[0].size
    traits["darkest"], traits["brightest"] = greys.min(axis=(1, 2)), greys.max(axis=(1, 2))
    traits["brightness"] = greys.mean(axis=(1, 2))
    greys = greys - traits["brightness"][:, None, None]
    across = np.einsum("nhw,nhw->n", greys[:, :, 1:], greys[:, :, :-1])
    down = np.einsum("nhw,nhw->n", greys[:, 1:], greys[:, :-1])
    traits["smoothness"] = np.maximum(across, down) / (np.einsum("nhw,nhw->n", greys, greys) + 1e-6)
    means = pixels.mean(axis=(2, 3))
    pixels -= means[:, :, None, None]
    traits["contrast"] = np.sqrt(np.einsum("nchw,nchw->nc", pixels, pixels).max(axis=1) / area)
    traits["warmth"] = means[:, 0] - means[:, -1]
    return traits
