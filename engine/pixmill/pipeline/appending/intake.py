"""Chooses the entries that an append decodes, and gives them their keys, splits and class ids."""

from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.columns import TextColumn, encode, rank_within
from pixmill.base.display import examples, natural_key
from pixmill.base.errors import RunError
from pixmill.base.hashing import draw, hash_texts
from pixmill.base.lookup import is_among
from pixmill.pipeline.appending.changes import Changes
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.settings.recipe import SPLIT_NAMES, SPLITS
from pixmill.sources.listing import Listing
from pixmill.targets.rasters import Raster


def within_limit(listing: Listing, new: Ints, existing: ExistingRows) -> Ints:
    """Return the new entries that `--limit-per-class` still has room for."""
    recipe = existing.recipe
    if recipe.limit_per_class is None:
        return new
    held = np.zeros((len(existing.manifest.classes) + 2, 4), np.int64)
    np.add.at(held, (existing.labels, existing.splits), 1)
    held[:, -1] = held.sum(axis=1)
    labels = existing.class_ids(listing)[listing.labels[new]]
    strata = listing.labels[new].astype(np.int64) * 4 + listing.splits[new]
    turns = rank_within(strata, draw(hash_texts(listing.keys[new]), "limit", recipe.seed))
    admitted: Ints = new[turns + held[labels, listing.splits[new]] < recipe.limit_per_class]
    return admitted


def admit(listing: Listing, changes: Changes, existing: ExistingRows, allow_new_classes: bool) -> Listing:
    """Return the listing with the dataset's own splits, class ids, source names and keys."""
    listing = _with_splits(listing, changes, existing)
    _refuse_unlabelled(listing, changes.new, existing)
    used = np.concatenate([changes.new, changes.changed[0], changes.moved[0]])
    manifest, rasters = existing.manifest, {layer.field: layer.raster for layer in existing.manifest.storage.fields}
    further = {
        name: _with_class_ids(own, used, manifest.fields[name].classes, rasters.get(name), allow_new_classes)
        for name, own in listing.further_fields().items()
    }
    listing = _with_class_ids(
        listing, used, manifest.classes, rasters.get(next(iter(manifest.kinds))), allow_new_classes
    )
    listing = replace(listing.with_fields(further), source_ids=changes.source_ids)
    return replace(with_free_keys(listing, changes, existing), sources=changes.sources)


def _with_splits(listing: Listing, changes: Changes, existing: ExistingRows) -> Listing:
    """Give a split to the entries of a source that filled only one split before, or is named after one.

    This applies only to a dataset whose splits came from its sources.
    """
    if not existing.manifest.source_has_splits or (existing.manifest.like and not existing.recipe.split):
        return listing
    filled = np.zeros((len(changes.sources), len(SPLITS)), bool)
    filled[existing.detail("source"), existing.splits] = True
    named = [SPLIT_NAMES.get(name.partition("~")[0].lower(), -1) for name in changes.sources]
    splits = np.where(filled.sum(axis=1) == 1, filled.argmax(axis=1), named)[changes.source_ids]
    return replace(listing, splits=np.where(listing.splits < 0, splits, listing.splits))


def _refuse_unlabelled(listing: Listing, new: Ints, existing: ExistingRows) -> None:
    labelled = np.unique(existing.splits[existing.labels >= 0])
    if (
        listing.targets.kind.is_the_label
        and not listing.classes
        and np.isin(np.maximum(listing.splits[new], 0), labelled).any()
    ):
        raise RunError(
            "the source gives no labels, and the dataset has them; pass the folder that holds the class folders, "
            "--labels, or --new-classes if its one folder is a new class"
        )


def _with_class_ids(
    listing: Listing, used: Ints, classes: tuple[str, ...], raster: Raster | None, allow_new: bool
) -> Listing:
    """Return the listing with the dataset's class ids. New classes of the `used` entries get the next free ids."""
    labels = np.unique(listing.targets.take(used).shown_classes(listing.labels[used]).values)
    fresh = sorted({listing.classes[label] for label in labels if label >= 0} - set(classes), key=natural_key)
    if fresh and not allow_new:
        raise RunError(
            f"the dataset has no class {examples(fresh, len(fresh), 10)}; fix the name, or pass --new-classes to add it"
        )
    if fresh and listing.class_order == "number" and listing.classes[: len(classes)] == classes:
        fresh = list(listing.classes[len(classes) :])  # Integer labels keep their values.
    if raster:
        raster.check_room(len(classes), len(classes) + len(fresh))
    return listing.with_classes((*classes, *fresh))


def with_free_keys(listing: Listing, changes: Changes, existing: ExistingRows) -> Listing:
    """Return the listing with each changed file under its row's key, and each new or renamed file under a free key."""
    keys, taken = listing.keys, existing.key_hashes
    hashes, is_arriving = hash_texts(keys), np.zeros(len(keys), bool)
    is_arriving[changes.new] = True
    is_arriving[changes.moved[0]] = hashes[changes.moved[0]] != taken[changes.moved[1]]
    # In a known source, a path that was left out is the same file again. In a new source, it is another file.
    is_new_source = changes.source_ids >= len(existing.manifest.sources)
    prefixes = [encode(name) + b"/" for name in changes.sources]
    owners = np.full(len(keys), -1)
    owners[changes.changed[0]] = changes.changed[1]
    was_left_out = existing.has_rejected(keys) | existing.has_excluded(keys)
    clashes = is_arriving & (is_among(hashes, taken) | (is_new_source & was_left_out))
    is_prefixed = np.zeros(len(keys), bool)
    while clashes.any() or (owners >= 0).any():
        keys = TextColumn.of_bytes(
            existing.keys.raw(owner) if owner >= 0 else prefixes[source] + key if clash else key
            for key, source, clash, owner in zip(keys.iter_raw(), changes.source_ids, clashes, owners, strict=True)
        )
        owners[:], hashes = -1, hash_texts(keys)
        is_prefixed |= clashes
        clashes = is_prefixed & (is_among(hashes, taken) | np.isin(hashes, hashes[~is_prefixed]))
    return replace(listing, keys=keys)
