"""Fits a listing's targets to the stored rows, after resizing and cropping."""

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.settings.recipe import Recipe
from pixmill.sources.listing import Listing
from pixmill.targets.protocol import Fitted, Originals


def fit_targets(listing: Listing, widths: Ints, heights: Ints, recipe: Recipe) -> Fitted:
    """Return the listing's targets at each stored size, given the originals' widths and heights."""
    sizes = np.stack([widths, heights], axis=1, dtype=np.int64)
    return listing.targets.fitted(Originals(listing.keys, sizes, recipe, lambda entries: listing.take(entries).read()))
