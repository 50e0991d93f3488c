"""Captions as a kind of target: any number of texts for each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Hashes, Index, Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Size
from pixmill.targets.protocol import ArrayFiles, Kind, Overlay, Tally, open_texts
from pixmill.targets.serving import Serving
from pixmill.targets.unfitted import Unfitted

if TYPE_CHECKING:
    from pixmill.targets.fields import Field

_MOST_MEASURED = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Captions(Unfitted, Sequence[list[str]]):
    """The captions of some rows. `captions[i]` is a list of str, which may be empty."""

    texts: TextColumn
    offsets: Ints
    """Where each row's captions begin in `texts`."""

    @property
    def kind(self) -> Kind:
        return KIND

    @staticmethod
    def of_rows(rows: Ints, texts: TextColumn, count: int) -> Captions:
        """Group texts by their row, or -1. Empty texts are left out, and the others keep their order."""
        kept = np.flatnonzero((rows >= 0) & (np.diff(texts.offsets) > 0))
        kept = kept[np.argsort(rows[kept], kind="stable")]
        return Captions(texts[kept], np.append(0, np.cumsum(np.bincount(rows[kept], minlength=count))))

    @staticmethod
    def open(files: ArrayFiles, rows: int, classes: int) -> Captions:
        offsets = files.offsets("caption_offsets", rows)
        return Captions(open_texts(files, "texts", "text_offsets", int(offsets[-1])), offsets)

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"texts": self.texts.blob, "text_offsets": self.texts.offsets, "caption_offsets": self.offsets}

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> list[str]: ...
    @overload
    def __getitem__(self, index: slice) -> Captions: ...
    def __getitem__(self, index: Any) -> list[str] | Captions:
        if isinstance(index, slice) or np.ndim(index):
            return self.take(index)
        row = range(len(self))[index]
        return [*self.texts[self.offsets[row] : self.offsets[row + 1]]]

    def __repr__(self) -> str:
        return f"<{len(self.texts):,} captions of {len(self):,} images>"

    @property
    def counts(self) -> Ints:
        return np.diff(self.offsets)

    def drawn(self, rows: Ints, draws: Hashes) -> list[str]:
        """Return one caption for each of `rows`, chosen by `draws`, or "" where it has none."""
        starts = self.offsets[rows]
        counts = self.offsets[rows + 1] - starts
        chosen = starts + (draws % np.maximum(counts, 1).astype(np.uint64)).astype(np.int64)
        texts = iter(self.texts[chosen[counts > 0]])
        return [next(texts) if count else "" for count in counts.tolist()]

    @staticmethod
    def concatenate(parts: Sequence[Captions]) -> Captions:
        offsets = np.cumsum(np.concatenate([[0], *(part.counts for part in parts)]), dtype=np.int64)
        return Captions(TextColumn.concatenate([part.texts for part in parts]), offsets)

    def take(self, index: Index) -> Captions:
        places = Ragged(np.arange(len(self.texts)), self.offsets).take(index)
        return Captions(self.texts[places.values], places.offsets)

    def blank(self, rows: int) -> Captions:
        return Captions(self.texts[:0], np.zeros(rows + 1, np.int64))

    def renumbered(self, ids: Ints) -> Captions:
        return self

    def cleared(self, rows: Mask) -> Captions:
        if not rows.any():
            return self
        return Captions.of_rows(np.repeat(np.where(rows, -1, np.arange(len(self))), self.counts), self.texts, len(self))

    def differs(self, other: Captions) -> Mask:
        return Ragged(self.texts.hashes(), self.offsets).differs(Ragged(other.texts.hashes(), other.offsets))

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return Ragged(np.zeros(0, np.int64), np.zeros(len(self) + 1, np.int64))

    def strata(self) -> Ints:
        return np.minimum(self.counts, 1)

    def value(self, field: Field, row: int, pixels: Any) -> list[str]:
        return self[row]

    def batch(self, serving: Serving) -> list[str]:
        return self.drawn(serving.rows, serving.draws())

    def sample(self, field: Field, row: int, pixels: Any, size: Size, draw: Callable[[], Hashes]) -> str:
        return self.drawn(np.array([row]), draw())[0]

    def batch_overlay(self, batch: Any, sample: int) -> Overlay:
        return Overlay(words=[(-1, batch[sample])])

    def histograms(self, classes: Sequence[str]) -> dict[str, Ints | Floats]:
        sample = self.texts[:: max(1, len(self.texts) // _MOST_MEASURED)]
        words = np.array([len(text.split()) for text in sample], np.int64)
        return {"captions of an image": self.counts, "words of a caption": words}

    def plain(self, row: int, classes: Sequence[str]) -> dict[str, Any]:
        return {"captions": self[row]}

    def overlay(self, row: int) -> Overlay:
        return Overlay(words=[(-1, text) for text in self[row]])


def _correct(old: Captions, new: Captions, rows: Mask, classes: Mask | None) -> Captions:
    return Captions.concatenate([old, new]).take(np.arange(len(old)) + len(old) * rows)


KIND = Kind(
    task="captions",
    noun="caption",
    plural="captions",
    open=Captions.open,
    balances=False,
    correct=_correct,
    lacking=lambda captions: captions.counts == 0,
    tally=Tally(heading="", bare=""),
    source_hint="put a .txt file beside each image, or pass a table or a COCO file of captions as --labels",
    readme="""
## Captions

`<split>/texts.npy` holds all captions as UTF-8 bytes, and `text_offsets.npy` where each begins. `caption_offsets.npy`
gives the number of each image's first caption.

```python
texts, edges = np.load("{split}/texts.npy"), np.load("{split}/text_offsets.npy")
firsts = np.load("{split}/caption_offsets.npy")
first_captions = [texts[edges[n] : edges[n + 1]].tobytes().decode() for n in range(firsts[0], firsts[1])]
```
""",
)
