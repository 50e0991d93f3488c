"""Multi-label tags as a kind of target. They are stored as lists of ids, since few of thousands are ever set."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixmill.base.arrays import Floats, Hashes, Index, Ints, Item, Mask
from pixmill.base.columns import sorted_distinct
from pixmill.base.ragged import Ragged
from pixmill.settings.recipe import Size
from pixmill.targets.protocol import ArrayFiles, Kind, Overlay, Tally
from pixmill.targets.serving import Serving, blended
from pixmill.targets.unfitted import Unfitted

if TYPE_CHECKING:
    from pixmill.targets.fields import Field


@dataclass(frozen=True)
class Tags(Unfitted):
    ids: Ragged[np.int32]
    """The class ids, rising within each row."""

    @property
    def kind(self) -> Kind:
        return KIND

    @staticmethod
    def of_pairs(rows: Ints, ids: Ints, count: int) -> Tags:
        """Build tags from pairs of a row and a class id. Repeats and pairs with a negative number are ignored."""
        pairs = sorted_distinct((rows.astype(np.int64) << 32 | ids)[(rows >= 0) & (ids >= 0)])
        return Tags(Ragged.of_counts(pairs.astype(np.int32), np.bincount(pairs >> 32, minlength=count)))

    @staticmethod
    def open(files: ArrayFiles, rows: int, classes: int) -> Tags:
        offsets = files.offsets("tag_offsets", rows)
        return Tags(Ragged(files.array("tags", "<i4", (int(offsets[-1]),)), offsets))

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"tags": self.ids.values, "tag_offsets": self.ids.offsets}

    def marks(self, classes: int, dtype: type[Item]) -> NDArray[Item]:
        """Return the multi-hot (N, classes) matrix."""
        marks = np.zeros((len(self.ids), classes), dtype)
        marks[self.ids.owners, self.ids.values] = 1
        return marks

    @staticmethod
    def concatenate(parts: Sequence[Tags]) -> Tags:
        return Tags(Ragged.concatenate([part.ids for part in parts]))

    def take(self, index: Index) -> Tags:
        return Tags(self.ids.take(index))

    def blank(self, rows: int) -> Tags:
        return Tags(Ragged(self.ids.values[:0], np.zeros(rows + 1, np.int64)))

    def renumbered(self, ids: Ints) -> Tags:
        return Tags.of_pairs(self.ids.owners, ids[self.ids.values], len(self.ids))

    def cleared(self, rows: Mask) -> Tags:
        return Tags(self.ids.where(~rows[self.ids.owners]))

    def differs(self, other: Tags) -> Mask:
        return self.ids.differs(other.ids)

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return self.strata()

    def strata(self) -> Ragged[np.int64]:
        return Ragged(self.ids.values.astype(np.int64), self.ids.offsets)

    def value(self, field: Field, row: int, pixels: Any) -> NDArray[np.uint8]:
        return np.asarray(self.take(slice(row, row + 1)).marks(len(field.classes), np.uint8)[0])

    def batch(self, serving: Serving) -> Floats:
        return blended(self.take(serving.rows).marks(len(serving.field.classes), np.float32), serving.shares)

    def sample(self, field: Field, row: int, pixels: Any, size: Size, draw: Callable[[], Hashes]) -> Floats:
        return self.value(field, row, pixels).astype(np.float32)

    def histograms(self, classes: Sequence[str]) -> dict[str, Ints | Floats]:
        return {"tags of an image": self.ids.counts}

    def problems(self, classes: int) -> Iterator[tuple[str, str]]:
        if len(self.sound(classes).ids.values) < len(self.ids.values):
            yield "tags", "has tags of no class"

    def sound(self, classes: int) -> Tags:
        return Tags(self.ids.where((self.ids.values >= 0) & (self.ids.values < classes)))

    def plain(self, row: int, classes: Sequence[str]) -> dict[str, Any]:
        return {"tags": [classes[tag] for tag in self.ids.item(row)]}

    def overlay(self, row: int) -> Overlay:
        return Overlay(words=[(tag, "") for tag in self.ids.item(row).tolist()])


def _correct(old: Tags, new: Tags, rows: Mask, classes: Mask | None) -> Tags:
    staying = old.ids.where(~(rows[old.ids.owners] & (True if classes is None else classes[old.ids.values])))
    return Tags.of_pairs(
        np.append(staying.owners, new.ids.owners), np.append(staying.values, new.ids.values), len(rows)
    )


KIND = Kind(
    task="multilabel",
    noun="tag",
    plural="tags",
    open=Tags.open,
    matrix=lambda tags, classes: tags.marks(classes, np.uint8),
    mixings=("mixup", "cutmix"),
    correct=_correct,
    lacking=lambda tags: tags.ids.counts == 0,
    tally=Tally("Images by tag", "images with tag", "(no tag)"),
    source_hint="pass a table with a column of tags, or with a 0/1 column for each, as --labels",
    readme="""
## Tags

`<split>/tags.npy` holds the int32 class ids of all tags, and `tag_offsets.npy` where each image's begin.
The counts of its classes are images.

```python
tags, tag_offsets = np.load("{split}/tags.npy"), np.load("{split}/tag_offsets.npy")
first_tags = tags[tag_offsets[0] : tag_offsets[1]]
```
""",
)
