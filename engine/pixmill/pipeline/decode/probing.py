"""Reads a source's first images to find the band count and no-data value before any row is written."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from pixmill import native
from pixmill.base.columns import chunks
from pixmill.base.faults import Rejected
from pixmill.imaging.deep.reading import Bands, read_bands, usable_nodata
from pixmill.settings.recipe import Recipe
from pixmill.sources.listing import Listing

_PROBED_IMAGES = 3
_CORNER = [(slice(0, 1), slice(0, 1))]


def probe_bands(listing: Listing, recipe: Recipe) -> Recipe:
    """Return the recipe with the band count and the no-data value that most of the first readable images have.

    Workers then check every image against these.
    """
    votes = Counter(
        (len(each.values), usable_nodata(each, recipe)) for each in islice(_read(listing, recipe), _PROBED_IMAGES)
    )
    if not votes:
        return recipe
    (count, nodata), _ = votes.most_common(1)[0]
    return replace(recipe, bands=count if recipe.kept_channels == "all" else None, stated_nodata=nodata)


def _read(listing: Listing, recipe: Recipe) -> Iterator[Bands]:
    for part in chunks(len(listing), 16):
        for content in listing.take(listing.in_reading_order(np.arange(part.start, part.stop))).read():
            if isinstance(content, np.ndarray):
                yield Bands.of(content)
            elif isinstance(content, bytes):
                try:
                    yield read_bands(content, recipe, native.load(), lambda _: None, _CORNER)
                except Rejected:
                    continue
