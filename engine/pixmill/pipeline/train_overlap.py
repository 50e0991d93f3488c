"""Finds the decoded images that the dataset named by `--like` has in its train split."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints, Pixels
from pixmill.base.columns import TextColumn, chunks, sorted_distinct
from pixmill.base.hashing import hash_texts, mix
from pixmill.base.lookup import find_last, is_among
from pixmill.imaging.build import choose
from pixmill.imaging.deep.values import as_floats
from pixmill.imaging.renderer import Renderer
from pixmill.pipeline.decode.finished import locate_rows, widest_spans
from pixmill.pipeline.decode.stage import DecodedShards
from pixmill.settings.recipe import Recipe
from pixmill.store.rows.extents import Extents
from pixmill.store.snapshot import Snapshot
from pixmill.store.split import PLACEHOLDER

_SIDE = 16
_MOST_DIFFERENCE = 0.1
"""Two thumbnails show one picture if they differ by less than this share of its contrast: a correlation of 0.995."""
_WINDOW_BYTES = 4 << 20


def training_digests(model: Snapshot, decoded: DecodedShards) -> Hashes:
    """Return the digests for `reference.npy`: those of the model's training images, and of their re-saved copies."""
    digests = [model.reference()]
    if train := model.splits.get("train"):
        details = train.columns.details
        is_real = details["flags"] & PLACEHOLDER == 0
        digests += [each[is_real] for each in (details["content"], details["pixels"][:, 0], details["named_group"])]
        pixels = decoded.outcomes["pixels"][:, 0, 0]
        is_known = is_among(decoded.outcomes["content"], details["content"]) | is_among(pixels, digests[2])
        unknown = np.flatnonzero((decoded.outcomes["fault"] == 0) & ~is_known)
        digests += [pixels[entries] for entries in _resaved(model, decoded, unknown)]
    found = sorted_distinct(np.concatenate(digests))
    return np.asarray(found[found != 0])


def _resaved(model: Snapshot, decoded: DecodedShards, entries: Ints) -> Iterator[Ints]:
    """Yield the entries that have a training image's name and show its picture, although their bytes differ.

    A name alone proves nothing, since many folders have a `cat/1.jpg`.
    """
    train, listing, recipe = model.splits["train"], decoded.listing, decoded.recipe
    rows = find_last(decoded.key_hashes[entries], hash_texts(train.columns.keys))
    ours, theirs = _names(listing.keys, listing.labels), _names(train.columns.keys, train.columns.labels)
    rows = np.where(rows >= 0, rows, find_last(ours[entries], theirs))
    entries, rows = entries[rows >= 0], rows[rows >= 0]
    if not len(entries):
        return
    spans = widest_spans(decoded.scratch, 0)
    fresh = locate_rows(decoded.scratch, recipe, 0, spans, decoded.sort_keys, decoded.outcomes)
    for part in chunks(len(entries), 1 if recipe.pack else max(1, _WINDOW_BYTES // recipe.row_bytes)):
        if recipe.pack:
            files = _read(fresh, entries[part]).tobytes(), train.rows.encoded(int(rows[part][0]))
            new, old = _thumbnails(_render(files, recipe), recipe)[:, None]
        else:
            new = _thumbnails(_read(fresh, entries[part]).view(recipe.dtype).reshape(-1, *model.manifest.shape), recipe)
            old = _thumbnails(np.stack([train.rows.image(row) for row in rows[part].tolist()]), recipe)
        difference, contrast = np.square(new - old).mean(axis=(1, 2)), old.var(axis=2).mean(axis=1)
        yield entries[part][difference < _MOST_DIFFERENCE**2 * contrast]


def _names(keys: TextColumn, labels: Ints) -> Hashes:
    """Hash each class with the file's stem, which both survive a move to another folder or format."""
    stems = TextColumn.of_bytes(key.rpartition(b"/")[2].rsplit(b".", 1)[0] for key in keys.iter_raw())
    return mix(hash_texts(stems)) ^ labels.astype(np.uint64)


def _read(stored: Extents, rows: Ints) -> Pixels:
    stored.read(rows, data := np.empty(int(stored.lengths[rows].sum()), np.uint8))
    return data


def _render(files: tuple[bytes, bytes], packed: Recipe) -> Pixels:
    recipe = replace(packed, pack=False, max_side=None, quality=None, sizes=((4 * _SIDE, 4 * _SIDE),))
    renderer, images = Renderer(recipe, choose(recipe)), np.empty((len(files), *recipe.shapes[0]), recipe.dtype)
    for file, image in zip(files, images, strict=True):
        renderer.render(file, [image])
    return images


def _thumbnails(images: Pixels, recipe: Recipe) -> Floats:
    """Average (N, C, H, W) images down to (N, C, at most 16 x 16)."""
    means: Floats = np.nan_to_num(as_floats(images, recipe.deep)) if recipe.deep else images.astype(np.float32)
    for axis in (2, 3):
        starts = np.unique(np.arange(_SIDE) * means.shape[axis] // _SIDE)
        lengths = np.diff(starts, append=means.shape[axis]).reshape(-1, *[1] * (3 - axis))
        means = np.add.reduceat(means, starts, axis) / lengths.astype(np.float32)
    return means.reshape(*images.shape[:2], -1)
