"""What a batch holds beside its images."""

from typing import Any

import numpy as np

from pixmill.base.arrays import Floats, Ints
from pixmill.base.errors import UsageError
from pixmill.base.hashing import draw
from pixmill.train.augment import Augment
from pixmill.train.samples.protocol import Samples

_MIXINGS = {"mixup": "MixUp", "cutmix": "CutMix"}


def check_mixing(augment: Augment, dataset: Samples, members: Ints | None) -> None:
    """`members` are the indexes that are served, or None for all."""
    kind = dataset.kind
    for field, name in _MIXINGS.items():
        if getattr(augment, field) and field not in kind.mixings:
            raise UsageError(f"{dataset!r} has {kind.plural}, which {name} cannot blend; leave out {field}")
    if augment.mixes and kind.label_serves and (dataset.labels[slice(None) if members is None else members] < 0).any():
        raise UsageError("MixUp and CutMix need a label for every image; pass ds.subset(ds.labels >= 0)")


def batch_targets(samples: Samples, rows: Ints, seed: int, epoch: int, shares: Floats | None) -> Any:
    """`shares` says how much of each image is that of the sample before it."""
    collate, classes = samples.kind.collate, len(samples.classes)
    if not collate:
        labels = np.asarray(samples.labels[rows], np.int64)
        return labels if shares is None else _mix_labels(labels, shares, classes)
    positions = rows if samples.positions is None else samples.positions[rows]  # A subset draws as the whole does.
    own = collate(samples.annotations, rows, draw(positions, "target", seed, epoch), classes)
    if shares is not None:
        # An image that stays whole must not take on its partner's NaN.
        mixed, weights = shares > 0, shares.astype(np.float32)[:, None]
        own[mixed] = (own + weights * (np.roll(own, 1, axis=0) - own))[mixed]
    return own


def _mix_labels(labels: Ints, shares: Floats, classes: int) -> Floats:
    mixed, samples = np.zeros((len(labels), classes), np.float32), np.arange(len(labels))
    mixed[samples, labels] = 1 - shares
    mixed[samples, np.roll(labels, 1)] += shares
    return mixed
