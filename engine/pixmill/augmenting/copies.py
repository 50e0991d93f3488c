"""Plans the rows of an augmented train split and their order, without touching any pixel."""

from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Hashes, Ints, Mask
from pixmill.base.columns import TextColumn, chunks, encode, rank_within
from pixmill.base.display import quoted
from pixmill.base.errors import RunError
from pixmill.base.formats import EXTENSIONS, extension
from pixmill.base.hashing import draw, hash_texts
from pixmill.store.dataset import Dataset


@dataclass(frozen=True)
class CopyPlan:
    """The rows of the new train split, in their order."""

    rows: Ints
    """The row that each is made from."""
    keys: TextColumn
    is_copy: Mask
    draws: Hashes
    """The random number that decides each copy's effects. It depends on the copy's key and the seed alone."""


def copy_key(key: str, number: int) -> str:
    """Return the key of an augmented copy.

    `cat/7.jpg` gives `cat/7#copy1.jpg`, which keeps its folder and extension.
    """
    if extension(encode(key)) not in EXTENSIONS:
        return f"{key}#copy{number}"
    stem, _, ending = key.rpartition(".")
    return f"{stem}#copy{number}.{ending}"


def count_copies(train: Dataset, copies: int, balance: bool, seed: int) -> Ints:
    """Return the number of copies for each row.

    With `balance`, a class's extra copies are spread evenly over its images.
    """
    counts = np.where(train.placeholders, 0, copies)
    labelled = np.flatnonzero(train.labels >= 0)
    if balance and len(labelled):
        labels = train.labels[labelled]
        sizes = np.bincount(labels)
        each, spare = np.divmod((sizes.max() - sizes[labels]) * (copies + 1), sizes[labels])
        ranks = rank_within(labels, draw(hash_texts(train.keys)[labelled], "top up", seed))
        counts[labelled] += each + (ranks < spare)
    return counts


def plan_copies(train: Dataset, counts: Ints, seed: int) -> CopyPlan:
    """Return the rows of the new train split.

    Copies are shuffled in among the originals, or follow them all if the dataset was not shuffled.
    """
    parents = np.repeat(np.arange(len(train)), counts)
    numbers = np.arange(len(parents)) - np.repeat(np.cumsum(counts) - counts, counts) + 1
    added = TextColumn.of(
        copy_key(key, number)
        for part in chunks(len(parents))
        for key, number in zip(train.keys[parents[part]], numbers[part].tolist(), strict=True)
    )
    keys, rows = TextColumn.concatenate([train.keys, added]), np.concatenate([np.arange(len(train)), parents])
    hashes = hash_texts(keys)
    if len(taken := np.flatnonzero(np.isin(hashes[: len(train)], hashes[len(train) :]))):
        raise RunError(
            f"{quoted(keys[taken[0]])}: is the key that a copy would get; rename that file, and convert again"
        )
    order = np.arange(len(rows))
    if train.manifest.recipe.shuffle:
        order = np.argsort(draw(hashes, "augmented order", seed), kind="stable")
    return CopyPlan(rows[order], keys[order], order >= len(train), draw(hashes[order], "augment", seed))
