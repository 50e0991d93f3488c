"""Classification as a kind of target. The integer label is all there is, so nothing else is stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Index, Ints
from pixmill.base.ragged import Ragged
from pixmill.targets.protocol import Kind
from pixmill.targets.serving import Serving
from pixmill.targets.unfitted import Unfitted

KIND = Kind(
    task="classify",
    noun="label",
    plural="labels",
    open=lambda *_: LabelOnly(),
    is_the_label=True,
    label_serves=True,
    mixings=("mixup", "cutmix"),
)


@dataclass(frozen=True)
class LabelOnly(Unfitted):
    """The empty targets of classification. It is both `Stated` and `Targets`, for any number of rows."""

    kind = KIND

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {}

    def concatenate(self, parts: Sequence[LabelOnly]) -> LabelOnly:
        return self

    def take(self, index: Index) -> LabelOnly:
        return self

    def renumbered(self, ids: Ints) -> LabelOnly:
        return self

    def blank(self, rows: int) -> LabelOnly:
        return self

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return Ragged.of_counts(labels[labels >= 0].astype(np.int64), (labels >= 0).view(np.int8))

    def batch(self, serving: Serving) -> Ints | Floats:
        """Return int64 labels, or with MixUp or CutMix float32 (n, classes) probabilities."""
        labels, shares = np.asarray(serving.field.labels[serving.rows], np.int64), serving.shares
        if shares is None:
            return labels
        mixed, samples = np.zeros((len(labels), len(serving.field.classes)), np.float32), np.arange(len(labels))
        mixed[samples, labels] = 1 - shares
        mixed[samples, np.roll(labels, 1)] += shares
        return mixed
