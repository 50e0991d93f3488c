"""`reference.npy`: digests that identify the training images of the dataset that `--like` named.

A dataset keeps them so that later appends and edits, which do not have the reference, keep those images out of val and
test as well.
"""

import numpy as np

from pixmill.base.arrays import Hashes, Mask
from pixmill.base.lookup import is_among

REFERENCE = "reference.npy"


def is_trained_on(reference: Hashes, contents: Hashes, pixels: Hashes, named_groups: Hashes) -> Mask:
    """Return which images share their file's bytes, their pixels or their named group with a training image."""
    return np.asarray(
        is_among(np.stack([contents, pixels, named_groups]).ravel(), reference).reshape(3, -1).any(axis=0)
    )
