"""Parses table cells into a listing's tags, regression values or captions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pixmill.sources.listing import Listing
from pixmill.sources.request import Request
from pixmill.sources.targets.captions import with_captions
from pixmill.sources.targets.cells import Cells
from pixmill.sources.targets.tags import with_tags
from pixmill.sources.targets.values import with_values
from pixmill.targets.fields import with_first

_READERS = {"multilabel": with_tags, "values": with_values, "captions": with_captions}


def with_targets(listing: Listing, task: str, parts: Sequence[Cells], request: Request) -> Listing:
    """Return the listing with the targets that the cells give, in place of any classes from the folders."""
    stated = _READERS[task](replace(listing, labels=np.array(-1)), parts, request)
    return replace(stated, targets=with_first(listing.targets, stated.targets))
