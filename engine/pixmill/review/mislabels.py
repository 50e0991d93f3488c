"""Finds labels that are probably wrong, by cross-validation on image embeddings.

Each image is classified by linear discriminants that were fitted without its fold. They need only each class's mean and
one covariance, so the embeddings stream from a temporary file, and a few wrong labels barely move them.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Floats, Ints, Mask, Pixels
from pixmill.base.columns import chunks
from pixmill.base.groups import connect
from pixmill.review.rows import AllRows
from pixmill.review.survey import Advance
from pixmill.store.folds import assign_folds

LEAST_IMAGES = 5
"""A class with fewer is neither judged nor suggested."""
_FOLDS = 5
_BATCH = 16
_STEP = 1024
_LEAST_RIVAL_CHANCE = 0.5
_MOST_OWN_CHANCE = 0.005
_RANDOM_SHARES = np.array([[0.002], [0.01], [0.03], [0.06], [0.12], [0.25]])
_TEMPERATURES = 2.0 ** np.arange(-2, 12, 0.25)


@dataclass(frozen=True)
class Doubts:
    """The cross-validated predictions for all checked rows, with the most doubtful label first."""

    rows: Ints
    rivals: Ints
    """The likeliest class besides the row's own."""
    rival_chances: Floats
    own_chances: Floats

    @property
    def confident(self) -> Mask:
        return np.asarray((self.rival_chances > _LEAST_RIVAL_CHANCE) & (self.own_chances < _MOST_OWN_CHANCE))

    def outvoted(self, labels: Ints, clusters: Ints) -> Ints:
        """Return the rows for which a duplicate's label is likelier than their own."""
        held = clusters * (int(labels.max()) + 2) + 1
        is_held = np.isin(held[self.rows] + self.rivals, held + labels)
        return np.asarray(self.rows[is_held & (self.rival_chances > self.own_chances)])


def rank_labels(rows: AllRows, clusters: Ints, embed: Callable[[Pixels], Floats], advance: Advance) -> Doubts | None:
    """Rank the labels by how doubtful they are, or return None unless two classes have enough images.

    Duplicates share a value of `clusters`, and so a fold.
    """
    judged = np.flatnonzero(rows.original & (rows.labels >= 0))
    judged = judged[np.bincount(rows.labels[judged])[rows.labels[judged]] >= LEAST_IMAGES]
    classes, labels = np.unique(rows.labels[judged], return_inverse=True)
    if len(classes) < 2:
        return None
    groups = connect(judged + 1, [clusters[judged] + 1, rows.detail("group")[judged]])
    folds = assign_folds(labels, groups, _FOLDS, 0)
    advance("embed", 0, len(judged))
    with tempfile.TemporaryFile() as file:
        for part in chunks(len(judged), _BATCH):
            file.write(embed(rows.images(judged[part])).astype(np.float16).tobytes())
            advance("embed", part.stop, len(judged))
        file.flush()
        vectors = np.asarray(np.memmap(file, np.float16, "r")).reshape(len(judged), -1)
        rivals, rival_chances, own_chances, margins = predict_out_of_fold(vectors, labels, folds)
    order = np.argsort(-margins, kind="stable")
    order = order[np.isfinite(margins[order])]
    return Doubts(judged[order], classes[rivals[order]], rival_chances[order], own_chances[order])


def predict_out_of_fold(vectors: Floats, labels: Ints, folds: Ints) -> tuple[Ints, Floats, Floats, Floats]:
    """Return each vector's likeliest other class, its probability, that of the own class, and the log of their ratio.

    The last is NaN where the other folds lack its class, or every other class.
    """
    classes, width = int(labels.max()) + 1, vectors.shape[1]
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    counts = np.array([np.bincount(labels[own], minlength=classes) for own in members])
    sums, products = np.zeros((len(members), classes, width), np.float32), np.zeros((len(members), width, width))
    for fold, own in enumerate(members):
        for part in chunks(len(own), _STEP):
            block = vectors[own[part]].astype(np.float64)
            np.add.at(sums[fold], labels[own[part]], block.astype(np.float32))
            products[fold] += block.T @ block

    fitted, scores, samples = [], [], []
    for fold, own in enumerate(members):
        rest = np.arange(len(members)) != fold
        known = counts[rest].sum(axis=0)
        own = own[known[labels[own]] > 0]
        if np.count_nonzero(known) > 1 and len(own):
            weights, biases = _discriminants(
                known, sums[rest].sum(axis=0, dtype=np.float64), products[rest].sum(axis=0)
            )
            fitted.append((own, weights, biases))
            samples.append(own[:: len(labels) // _STEP + 1])
            scores.append(vectors[samples[-1]].astype(np.float32) @ weights + biases)

    # All folds share one temperature, so that their doubts can be ranked together.
    temperature = _temperature(np.concatenate(scores), labels[np.concatenate(samples)]) if fitted else 1.0
    rivals, results = np.zeros(len(labels), np.int64), np.full((3, len(labels)), np.nan, np.float32)
    for own, weights, biases in fitted:
        for part in chunks(len(own), _STEP):
            chosen, lines = own[part], np.arange(part.stop - part.start)
            logs = _log_softmax((vectors[chosen].astype(np.float32) @ weights + biases) / temperature)
            own_logs = logs[lines, labels[chosen]]
            logs[lines, labels[chosen]] = -np.inf
            rivals[chosen], rival_logs = logs.argmax(axis=1), logs.max(axis=1)
            results[:, chosen] = np.exp(rival_logs), np.exp(own_logs), rival_logs - own_logs
    return rivals, results[0], results[1], results[2]


def _discriminants(counts: Ints, sums: Floats, products: Floats) -> tuple[Floats, Floats]:
    """Return the weights and biases of a linear discriminant.

    Classes get equal priors, or every image of a rare one would be in doubt.
    """
    width, total = len(products), counts.sum()
    means = sums / np.maximum(counts, 1)[:, None]
    covariance = (products - means.T @ sums) / total
    # The fewer images there are for each dimension, the less the covariance is trusted.
    ridge = (0.1 + 4 * width / total) * max(np.trace(covariance) / width, 1e-9)
    centre = means[counts > 0].mean(axis=0)
    weights = np.linalg.solve(covariance + ridge * np.eye(width), (means - centre).T)
    biases = np.where(counts > 0, -0.5 * np.einsum("kd,dk->k", means + centre, weights), -np.inf)
    return weights.astype(np.float32), biases.astype(np.float32)


def _temperature(scores: Floats, labels: Ints) -> float:
    """Return the softmax temperature under which the labels are likeliest, if some share of them is random.

    Without that share, wrong labels would pass for the classifier's own uncertainty, and so excuse themselves.
    """

    def likelihood(temperature: float) -> float:
        chances = np.exp(_log_softmax(scores / temperature)[np.arange(len(labels)), labels])
        return float(np.log((1 - _RANDOM_SHARES) * chances + _RANDOM_SHARES / scores.shape[1]).sum(axis=1).max())

    return float(max(_TEMPERATURES.tolist(), key=likelihood))


def _log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
