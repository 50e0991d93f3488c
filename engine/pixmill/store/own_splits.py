"""Recording which rows of val and test were put there by their source, and which by pixmill's random split.

`Manifest.source_has_splits` answers for most datasets. Two flags in a row's details record the exceptions.
"""

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Ints, Mask
from pixmill.settings.recipe import SPLITS
from pixmill.store.edits import Edits
from pixmill.store.manifest import Manifest

DRAWN_SPLIT = 16
OWN_SPLIT = 32
SPLIT_FLAGS = np.uint32(DRAWN_SPLIT | OWN_SPLIT)


def split_flags(manifest: Manifest, splits: Ints, is_stated: Mask) -> NDArray[np.uint8]:
    """Return the flag for each row of `splits`, or 0. `is_stated` marks the rows whose source gave their split."""
    flags = np.zeros(len(splits), np.uint8)
    if manifest.source_has_splits:
        flags[(splits > 0) & ~is_stated] = DRAWN_SPLIT
    flags[(splits > 0) & is_stated & ~_is_presumed_own(manifest, splits)] = OWN_SPLIT
    return flags


def is_held_out_by_source(manifest: Manifest, splits: Ints, flags: Ints) -> Mask:
    """Return which rows a source has put into val or test."""
    is_own = (flags & OWN_SPLIT != 0) | (_is_presumed_own(manifest, splits) & (flags & DRAWN_SPLIT == 0))
    return np.asarray(is_own & (splits > 0))


def _is_presumed_own(manifest: Manifest, splits: Ints) -> Mask:
    # Earlier releases set `source_has_splits` where `--like` had put everything into test.
    is_test_set = manifest.like and "train" not in manifest.splits
    if not manifest.source_has_splits or is_test_set:
        return np.zeros(len(splits), bool)
    return ~np.isin(splits, [*map(SPLITS.index, (manifest.edits or Edits()).pooled)])
