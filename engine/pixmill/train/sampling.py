"""Which samples an epoch holds, and how often each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.errors import UsageError
from pixmill.settings.values import check_switch
from pixmill.store.dataset import Dataset, Subset
from pixmill.train.order import balanced, weighted

Balance = bool | str | Sequence[float] | NDArray[Any]
"""True for equally many of each class, "sqrt", a weight for each class, or one for each sample."""


class Weights(NamedTuple):
    values: Floats
    are_of_classes: bool

    def picks(self, labels: Ints, members: Ints, seed: int, epoch: int) -> Ints:
        """Places among `members`."""
        if self.are_of_classes:
            return balanced(labels[members], seed, epoch, self.values)
        return weighted(self.values[members], seed, epoch)

    def name(self) -> str:
        return f"weights {xxh3_64_hexdigest(self.values.astype('<f8').data)}"


def parse_balance(balance: Balance, dataset: Dataset) -> bool | Weights:
    parsed, kind = _parse(balance, dataset), dataset.manifest.kind
    if kind.label_serves or not parsed or (isinstance(parsed, Weights) and not parsed.are_of_classes):
        return parsed
    if not kind.balances:
        raise UsageError(
            f"{dataset!r} has {kind.plural}, which form no classes to balance; give balance a weight for each sample"
        )
    return _by_sample(parsed.values if isinstance(parsed, Weights) else np.ones(len(dataset.manifest.classes)), dataset)


def _by_sample(weights: Floats, dataset: Dataset) -> Weights:
    """Each class spreads its weight over its images, and an image gets the largest of its shares.

    Images that show no class are evidence too, and get the least that any other has.
    """
    shown, values = dataset.stored_targets().shown_classes(dataset.labels), np.zeros(len(dataset))
    np.maximum.at(values, shown.owners, weights[shown.values] / np.bincount(shown.values)[shown.values])
    values[shown.counts == 0] = values[values > 0].min(initial=weights.max(initial=1))
    return Weights(values, False)


def _parse(balance: Balance, dataset: Dataset) -> bool | Weights:
    classes, kind = len(dataset.manifest.classes), dataset.manifest.kind
    if isinstance(balance, str) and balance == "sqrt":
        labels = dataset.labels[~dataset.placeholders]
        if not kind.label_serves:
            labels = dataset.stored_targets().shown_classes(dataset.labels).values
        return Weights(np.sqrt(np.bincount(labels[labels >= 0], minlength=classes)), True)
    try:
        given = balance.tolist() if hasattr(balance, "tolist") else balance  # A tensor may lie on any device.
        if not isinstance(given, Sequence):
            return check_switch("balance", given)
        values = np.array(given, np.float64)
        if values.shape in ((classes,), (len(dataset),)) and (values >= 0).all() and 0 < values.sum() < np.inf:
            return Weights(values, len(values) == classes and (kind.balances or classes != len(dataset)))
    except (TypeError, UsageError, ValueError):
        pass
    raise UsageError(
        f'balance takes True, False, "sqrt", or a weight of 0 or more for each of the {classes:,} classes or for '
        f"each of the {len(dataset):,} samples; got {repr(balance)[:80]}"
    )


def served_rows(dataset: Dataset, placeholders: bool, unlabelled: bool) -> Mask:
    """Return which rows may be served. `placeholders` asks for every row, and `unlabelled` for every real image."""
    if placeholders:
        return np.ones(len(dataset), bool)
    real = ~dataset.placeholders
    return real if unlabelled or not dataset.manifest.kind.is_the_label else without_unlabelled(real, dataset.labels)


def without_unlabelled(rows: Mask, labels: Ints) -> Mask:
    """Return those of `rows` that have a label, or all of them if none has: -1 misleads only among real labels."""
    labelled = rows & (labels >= 0)
    return labelled if labelled.any() else rows


def members_of(
    dataset: Dataset, shuffle: bool, balance: bool | Weights, placeholders: bool, unlabelled: bool
) -> Ints | None:
    """Return the indexes that a loader may serve, or None for all. For a shuffle they come in the order of the file."""
    wanted = served_rows(dataset, placeholders, unlabelled or not shuffle)
    weights = balance if isinstance(balance, Weights) else None
    if balance is True or (weights and weights.are_of_classes):
        wanted &= dataset.labels >= 0
        if len(dataset) and not wanted.any():
            raise UsageError(f"balance needs labels, and {dataset!r} has none")
    if weights and len(dataset):
        weighed = dataset.labels[wanted] if weights.are_of_classes else wanted
        if not weights.values[weighed].any():
            raise UsageError(f"balance gives the weight 0 to all that {dataset!r} holds")
    if shuffle and isinstance(dataset, Subset):
        members = np.flatnonzero(wanted)
        return members[np.argsort(dataset.rows[members], kind="stable")]
    return None if wanted.all() and not balance else np.flatnonzero(wanted)
