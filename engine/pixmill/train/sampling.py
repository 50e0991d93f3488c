"""Which samples an epoch holds, and how often each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from pixmill.base.arrays import Floats, Ints, Mask
from pixmill.base.errors import UsageError
from pixmill.settings.values import check_switch
from pixmill.train.order import apportion, balanced, weighted
from pixmill.train.samples.protocol import Samples, Shares

Balance = bool | str | Sequence[float] | NDArray[Any]
"""True for equally many of each class, "sqrt", a weight for each class, or one for each sample."""

_MOST_REPEATED = 100_000_000


class Weights(NamedTuple):
    values: Floats
    are_of_classes: bool

    def name(self) -> str:
        return f"weights {xxh3_64_hexdigest(self.values.astype('<f8').data)}"


def parse_balance(balance: Balance, dataset: Samples) -> bool | Weights:
    parsed, kind = _parse(balance, dataset), dataset.kind
    if kind.label_serves or not parsed or (isinstance(parsed, Weights) and not parsed.are_of_classes):
        return parsed
    if not kind.balances:
        raise UsageError(
            f"{dataset!r} has {kind.plural}, which form no classes to balance; give balance a weight for each sample"
        )
    return _by_sample(parsed.values if isinstance(parsed, Weights) else np.ones(len(dataset.classes)), dataset)


def _by_sample(weights: Floats, dataset: Samples) -> Weights:
    """Turn class weights into sample weights.

    Each class spreads its weight over its images, and an image gets the largest of its shares.

    Images that show no class are evidence too, and get the least that any other has.
    """
    shown, values = next(iter(dataset.fields.values())).shown_classes(), np.zeros(len(dataset))
    np.maximum.at(values, shown.owners, weights[shown.values] / np.bincount(shown.values)[shown.values])
    values[shown.counts == 0] = values[values > 0].min(initial=weights.max(initial=1))
    return Weights(values, False)


def _parse(balance: Balance, dataset: Samples) -> bool | Weights:
    classes, kind = len(dataset.classes), dataset.kind
    if isinstance(balance, str) and balance == "sqrt":
        labels = dataset.labels[~dataset.placeholders]
        if not kind.label_serves:
            labels = next(iter(dataset.fields.values())).shown_classes().values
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


def served_rows(dataset: Samples, placeholders: bool, unlabelled: bool) -> Mask:
    """Return which rows may be served. `placeholders` asks for every row, and `unlabelled` for every real image."""
    if placeholders:
        return np.ones(len(dataset), bool)
    real = ~dataset.placeholders
    return real if unlabelled or not dataset.kind.is_the_label else without_unlabelled(real, dataset.labels)


def without_unlabelled(rows: Mask, labels: Ints) -> Mask:
    """Return those of `rows` that have a label, or all of them if none has: -1 misleads only among real labels."""
    labelled = rows & (labels >= 0)
    return labelled if labelled.any() else rows


def members_of(
    dataset: Samples, shuffle: bool, balance: bool | Weights, placeholders: bool, unlabelled: bool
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
    if dataset.shares:
        _check_shares(dataset, dataset.shares, wanted & _has_weight(dataset, weights))
    if shuffle and dataset.positions is not None:
        members = np.flatnonzero(wanted)
        return members[np.argsort(dataset.positions[members], kind="stable")]
    return None if wanted.all() and not balance and not dataset.shares else np.flatnonzero(wanted)


def _has_weight(dataset: Samples, weights: Weights | None) -> Mask | bool:
    if weights is None:
        return True
    return (weights.values[dataset.labels] if weights.are_of_classes else weights.values) > 0


def _check_shares(dataset: Samples, shares: Shares, wanted: Mask) -> None:
    """Stop if a dataset of a mix has rows and a weight, and yet nothing to fill its share with."""
    held, served = (np.bincount(own, minlength=len(shares.weights)) for own in (shares.groups, shares.groups[wanted]))
    if len(starved := np.flatnonzero((held > 0) & (shares.weights > 0) & (served == 0))):
        raise UsageError(
            f"dataset {starved[0]} of {dataset!r} cannot fill its share, for all its rows are unlabelled, placeholders "
            "or given no weight by balance; pass unlabelled=True to serve unlabelled rows, or give it the weight 0"
        )
    if len(dataset) and not shares.weights[served > 0].any():
        raise UsageError(f"the mix gives the weight 0 to all that {dataset!r} holds; choose other rows or weights")


def epoch_members(dataset: Samples, members: Ints, balance: bool | Weights, seed: int, epoch: int) -> Ints:
    """Return the indexes that an epoch holds, as many as there are `members`.

    Each dataset of a weighted mix gets its share first, and `balance` then acts within that share.
    """
    if not len(members) or not (dataset.shares or balance):
        return members
    if not dataset.shares:
        return _pick(dataset, members, balance, len(members), seed, epoch)
    groups = dataset.shares.groups[members]
    present = np.flatnonzero(np.bincount(groups))
    quotas = apportion(len(members), dataset.shares.weights[present], seed, epoch)
    pairs = zip(present.tolist(), quotas.tolist(), strict=True)
    return np.concatenate([_pick(dataset, members[groups == g], balance, n, seed, epoch) for g, n in pairs if n])


def _pick(dataset: Samples, members: Ints, balance: bool | Weights, total: int, seed: int, epoch: int) -> Ints:
    if isinstance(balance, Weights) and not balance.are_of_classes:
        return members[weighted(balance.values[members], seed, epoch, total)]
    labels = dataset.labels[members] if balance else np.zeros(len(members), np.int64)
    return members[balanced(labels, seed, epoch, balance.values if isinstance(balance, Weights) else None, total)]


def indexed_rows(dataset: Samples, placeholders: bool, unlabelled: bool) -> Ints:
    """Return the row at each index of a map-style dataset.

    Such a dataset has no epochs in which rows could take turns. So for a weighted mix it holds every row, and repeats
    the rows of the datasets that would fall short of their shares.
    """
    wanted = served_rows(dataset, placeholders, unlabelled)
    if not (shares := dataset.shares) or not len(dataset):
        return np.flatnonzero(wanted)
    _check_shares(dataset, shares, wanted)
    groups = [np.flatnonzero(wanted & (shares.groups == group)) for group in range(len(shares.weights))]
    pairs = [
        (rows, weight) for rows, weight in zip(groups, shares.weights.tolist(), strict=True) if weight and len(rows)
    ]
    length = max(len(rows) / weight for rows, weight in pairs)
    if length > max(_MOST_REPEATED, 10 * len(dataset)):
        raise UsageError(
            f"{dataset!r} would need {length:,.0f} samples to hold every row at these weights; "
            "use TorchLoader or DetectionLoader, or a subset of the dataset that has the least weight for its size"
        )
    return np.concatenate([np.resize(rows, round(length * weight)) for rows, weight in pairs])
