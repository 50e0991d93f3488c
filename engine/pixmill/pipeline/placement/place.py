"""Decides which candidates get a row, and in which split. Conversions and appends share this one policy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.groups import connect, find_copies
from pixmill.base.hashing import mix
from pixmill.base.lookup import find_last
from pixmill.base.ragged import Ragged
from pixmill.pipeline.placement.quotas import assign_splits
from pixmill.pipeline.placement.strata import assign_overlapping, count_held
from pixmill.settings.recipe import DEFAULT_RATIOS, SPLITS, Ratios, Recipe
from pixmill.store.digests import CHECKSUM, PICTURE
from pixmill.targets.classes import LabelOnly
from pixmill.targets.kinds import first_kind
from pixmill.targets.protocol import Strata, Targets

DROPPED = -1


@dataclass(frozen=True)
class Candidates:
    """The images to place: a dataset's existing rows, then the decoded entries. Each array has an item for each."""

    keys: TextColumn
    key_hashes: Hashes
    labels: Ints
    splits: Ints
    """An old row's split, or the source's own, or -1."""
    named_groups: Hashes
    pixels: Hashes
    """(N, sizes, 2) digests."""
    is_real: Mask
    """False for a reject."""
    old: int = 0
    targets: Callable[[], Targets] = LabelOnly
    is_trained: Mask | None = None
    """Which of them the dataset named by `--like` has in its train split."""


@dataclass(frozen=True)
class Copies:
    """The entries that were dropped as duplicates: by `--dedupe`, or of a training image of the `--like` dataset."""

    entries: Ints
    originals: TextColumn
    """The key that each of them repeats. It is empty for a copy of such a training image."""
    conflicts: Mask
    """Whether the original has another label."""


@dataclass(frozen=True)
class Placement:
    """Each candidate's split, group and label, and the duplicates that were dropped."""

    splits: Ints
    """For each candidate: its split, or `DROPPED`."""
    groups: Hashes
    placeholders: Mask
    """Which candidates are rejects that keep a row."""
    labels: Ints
    copies: Copies

    @property
    def is_in_statistics(self) -> Mask:
        return np.asarray((self.splits == 0) & ~self.placeholders)


def place(candidates: Candidates, recipe: Recipe, has_own_splits: bool = False, is_like: bool = False) -> Placement:
    """Choose each candidate's split.

    `has_own_splits` says that the old rows' splits came with their source. In a dataset that `is_like` another, images
    without a split go to test, unless the recipe has shares.
    """
    labels, is_real = candidates.labels, candidates.is_real.copy()
    # A dropped copy still ties its named group to that of its original, but a reject ties nothing.
    # The rows of an earlier release's pack have no fingerprint, so a copy of one is known by its checksum.
    links = (candidates.named_groups, *(candidates.pixels[:, 0] if recipe.pack else candidates.pixels[:, :, 0]).T)
    groups = connect(candidates.key_hashes, (link * is_real for link in links))
    copies, originals = _repeats(candidates, recipe.pack) if recipe.dedupe else np.zeros((2, 0), np.int64)
    is_real[copies] = False

    splits = candidates.splits.astype(np.int8)
    splits[candidates.old :] = dictated_splits(splits[candidates.old :], recipe)
    is_test_set, is_trained = is_like and recipe.split is None, np.zeros(len(labels), bool)
    if candidates.is_trained is not None:
        is_trained = is_real & (splits < 0) & np.isin(groups, groups[candidates.is_trained & is_real])
    barred = np.zeros(0, np.int64)
    if is_test_set or (recipe.split and not recipe.split[0]):  # There is no train split to put them in.
        barred = np.flatnonzero(is_trained)
        is_real[barred] = is_trained[barred] = False
    splits[is_trained] = 0
    if is_test_set:
        splits[splits < 0] = SPLITS.index("test")
    _choose_splits(splits, candidates, groups, is_real, recipe, has_own_splits, is_trained)
    placeholders = ~is_real & recipe.keep_rejects
    splits[~is_real] = np.maximum(splits[~is_real], 0) if recipe.keep_rejects else DROPPED
    dropped = Copies(
        np.concatenate([copies, barred]),
        TextColumn.concatenate([candidates.keys[originals], TextColumn.of([""] * len(barred))]),
        np.concatenate([labels[copies] != labels[originals], np.zeros(len(barred), bool)]),
    )
    return Placement(splits, groups, placeholders, np.where(is_real, labels, -1), dropped)


def dictated_splits(own: Ints, recipe: Recipe) -> Ints:
    """Return the source's own splits, with -1 where pixmill must choose.

    An explicit `--split` divides the source's train.
    """
    return np.where((own == 0) & (recipe.split is not None), -1, own)


def _choose_splits(
    splits: Ints,
    candidates: Candidates,
    groups: Hashes,
    is_real: Mask,
    recipe: Recipe,
    has_own_splits: bool,
    is_trained: Mask,
) -> None:
    """Fill in `splits`. A candidate joins its group, or else the split in which its class is furthest below its share.

    The `is_trained` candidates are in train already, and count toward its share.
    """
    labels, fixed, kind = candidates.labels, is_real & (splits >= 0), first_kind(recipe)
    if candidates.old:  # New rows join their groups first, so that the rest can restore the shares.
        _follow(splits, groups, leaders=fixed, followers=is_real & ~fixed)
    free = is_real & (splits < 0)
    divided = free & ((labels >= 0) | (recipe.split is not None) | (not kind.is_the_label))
    # A source's own test set is a fixed benchmark, so new images join it only with `--split`.
    ratios = recipe.split or ((1.0, 0.0, 0.0) if has_own_splits else DEFAULT_RATIOS)
    counted = is_trained
    if candidates.old and not has_own_splits:
        counted = is_real & ~free & (np.array(ratios)[splits] > 0)
    splits[free] = 0
    if divided.any():
        strata = None if kind.label_serves else candidates.targets().strata()
        strata = labels if strata is None else strata
        splits[divided] = _divide(strata, groups, divided, np.where(counted, splits, -1), ratios, recipe.seed)
    _follow(splits, groups, leaders=divided, followers=free & ~divided)
    _follow(splits, groups, leaders=fixed, followers=free & (candidates.splits < 0))


def _divide(strata: Strata, groups: Hashes, divided: Mask, placed: Ints, ratios: Ratios, seed: int) -> Ints:
    """Return the splits of the `divided` candidates.

    `placed` has the split of each other one that counts toward the shares, or -1.
    """
    chosen = slice(None) if divided.all() else divided
    if isinstance(strata, Ragged):
        return assign_overlapping(strata.take(chosen), groups[chosen], ratios, seed, count_held(strata, placed))
    held = np.zeros((int(strata.max(initial=0)) + 2, 3), np.int64)
    np.add.at(held, (strata[placed >= 0] + 1, placed[placed >= 0]), 1)
    return assign_splits(strata[chosen] + np.int32(1), groups[chosen], ratios, seed, held)


def _follow(splits: Ints, groups: Hashes, leaders: Mask, followers: Mask) -> None:
    """Move each follower to the first split in which its group has a leader."""
    if leaders.any() and followers.any():
        for split in (2, 1, 0):
            splits[followers & np.isin(groups, groups[leaders & (splits == split)])] = split


def _repeats(candidates: Candidates, is_packed: bool) -> tuple[Ints, Ints]:
    """Return the new candidates that are duplicates, and the original of each.

    The original is an existing row, which always stays, or else the new candidate with the smallest key.
    """
    digests = candidates.pixels[:, 0, [CHECKSUM, CHECKSUM if is_packed else PICTURE]]
    for number in range(1, candidates.pixels.shape[1]):  # Equal only where the rows of every size are.
        digests = mix(digests) ^ candidates.pixels[:, number]
    if (identities := candidates.targets().identities()) is not None:
        digests ^= identities[:, None]
    real = np.flatnonzero(candidates.is_real)
    old, new = real[real < candidates.old], real[real >= candidates.old]
    twins = np.append(old, -1)[find_last(digests[new, 0], digests[old, 0])]
    is_repeat = (twins >= 0) & (digests[twins, 1] == digests[new, 1])
    copies, originals = find_copies(digests[new[~is_repeat]], candidates.keys, new[~is_repeat])
    return np.concatenate([new[is_repeat], copies]), np.concatenate([twins[is_repeat], originals])
