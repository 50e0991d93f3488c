"""Plans the rows of a dataset's next version, from metadata alone: where each comes from, and its split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Hashes, Ints, Item
from pixmill.base.columns import TextColumn
from pixmill.base.hashing import hash_texts
from pixmill.base.lookup import find_last
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.pipeline.decode.order import final_order
from pixmill.pipeline.decode.shards import pixel_digests
from pixmill.pipeline.decode.stage import DecodedShards
from pixmill.pipeline.placement.fitting import fit_targets
from pixmill.pipeline.placement.place import DROPPED, Candidates, Placement, dictated_splits, place
from pixmill.sources.listing import Listing
from pixmill.store.own_splits import SPLIT_FLAGS, split_flags
from pixmill.store.reference import is_trained_on
from pixmill.targets.protocol import Fitted, Targets


@dataclass(frozen=True)
class Update:
    """The changes that an append applies to the existing rows."""

    decoded: DecodedShards
    replaced: Ints
    """The row that each decoded entry takes the place of, or -1."""
    movers: Listing
    """An entry for each of the `moved` rows, whose pixels stay."""
    moved: Ints
    pruned: Ints


@dataclass(frozen=True)
class Version:
    """The rows of the next version: the existing ones in order, then the new ones. Each array has an item for each."""

    pixel_origins: Ints
    """Where each row's pixels come from: an existing row, or the number of existing rows plus a decoded entry."""
    name_origins: Ints
    """Where each row's key, label and targets come from. It counts like `pixel_origins`, and then through `movers`."""
    keys: TextColumn
    named_groups: Hashes
    pixels: Hashes
    placement: Placement
    fitted: tuple[Fitted, Fitted]
    """The targets of the decoded entries, and of the movers."""
    split_flags: Ints


def gather_targets(existing: ExistingRows, fitted: Sequence[Fitted], name_origins: Ints, size_number: int) -> Targets:
    """Return the next version's targets at one size, from the existing rows and the `fitted` new ones."""
    parts = [existing.targets(size_number), *(each.by_size[size_number] for each in fitted)]
    return parts[0].concatenate(parts).take(name_origins)


def plan_version(existing: ExistingRows, update: Update) -> Version:
    """Apply `update` to the existing rows, and give every row its split."""
    recipe, old, decoded = existing.recipe, len(existing), update.decoded
    listings, is_good = (decoded.listing, update.movers), decoded.outcomes["fault"] == 0
    sequence = final_order(decoded.sort_keys)
    origins = np.concatenate([np.arange(old), old + sequence[update.replaced[sequence] < 0]])
    replacing = np.flatnonzero((update.replaced >= 0) & is_good)
    origins[update.replaced[replacing]] = old + replacing
    names = origins.copy()
    names[update.moved] = old + len(is_good) + np.arange(len(update.moved))

    def named(*parts: NDArray[Item]) -> NDArray[Item]:
        return np.concatenate(parts).take(names)

    keys = TextColumn.concatenate([existing.keys, *(each.keys for each in listings)])[names]
    hashes = named(existing.key_hashes, *(hash_texts(each.keys) for each in listings))
    groups = named(existing.detail("named_group"), *(each.groups for each in listings))
    labels = named(existing.labels, *(each.labels for each in listings))
    splits = named(existing.splits, *(dictated_splits(each.splits, recipe) for each in listings))
    is_stated = (splits > 0) & (names >= old)
    silent = [(labels[:old], existing.labels)] * existing.manifest.kind.is_the_label
    for stated, had in (*silent, (splits[:old], existing.splits)):
        np.copyto(stated, had, where=stated < 0)  # A source that gives no value leaves the stored one.
    is_real = np.concatenate([existing.is_real, is_good])[origins]
    is_real[update.pruned] = False
    pixels = np.stack([existing.detail("pixels", number) for number in range(len(recipe.sizes))], axis=1)
    pixels = np.concatenate([pixels, pixel_digests(decoded.outcomes, recipe)])[origins]

    likes = _by_content(pixels, existing, decoded, origins)

    widths, heights = (existing.detail(side)[update.moved] for side in ("width", "height"))
    fresh = fit_targets(decoded.listing, decoded.outcomes["width"], decoded.outcomes["height"], recipe)
    fitted = fresh, fit_targets(update.movers, widths, heights, recipe)
    targets = partial(gather_targets, existing, fitted, names, 0)
    candidates = Candidates(keys, hashes, labels, splits, groups, likes, is_real, old, targets)
    if len(reference := existing.snapshots[0].reference()):
        contents = np.concatenate([existing.detail("content"), decoded.details(np.arange(len(is_good)), 0)["content"]])
        candidates = replace(
            candidates, is_trained=is_trained_on(reference, contents[origins], pixels[:, 0, 0], groups)
        )
    placement = place(candidates, recipe, existing.manifest.source_has_splits, bool(existing.manifest.like))
    flags = split_flags(existing.manifest, placement.splits, is_stated)
    np.copyto(flags[:old], existing.detail("flags") & SPLIT_FLAGS, "unsafe", where=~is_stated[:old])
    placement.splits[update.pruned], placement.placeholders[update.pruned] = DROPPED, False
    copies = replace(placement.copies, entries=origins[placement.copies.entries] - old)
    return Version(origins, names, keys, groups * is_real, pixels, replace(placement, copies=copies), fitted, flags)


def _by_content(pixels: Hashes, existing: ExistingRows, decoded: DecodedShards, origins: Ints) -> Hashes:
    """Return `pixels`, in which a new copy of an existing row's file has that row's digests.

    The two then count as duplicates even if the row came from another decoder or dataset.
    """
    old, rows = len(existing), np.flatnonzero(origins >= len(existing))
    contents, old_contents = decoded.details(origins[rows] - old, 0)["content"], existing.detail("content")
    originals = np.flatnonzero(np.isin(old_contents, contents) & (origins[:old] < old) & existing.is_real)
    twins = find_last(contents, old_contents[originals])
    if (twins >= 0).any():
        pixels = pixels.copy()
        pixels[rows[twins >= 0]] = pixels[originals[twins[twins >= 0]]]
    return pixels
