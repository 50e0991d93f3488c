"""Reads targets of the kind `image`: a second image that is paired with each one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_64_intdigest

from pixmill.base.arrays import Hashes, Index, Ints, Pixels
from pixmill.base.columns import TextColumn, chunks
from pixmill.base.deep import DTYPES, can_hold
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.base.faults import Fault, Rejected
from pixmill.base.prefetch import prefetched
from pixmill.base.ragged import Ragged
from pixmill.imaging.boxes import read_header
from pixmill.imaging.deep.reading import Bands
from pixmill.imaging.pairs import read_pair
from pixmill.settings.recipe import Recipe
from pixmill.sources.description.schema import TargetSpec
from pixmill.sources.interpreter.files import Found
from pixmill.sources.interpreter.masks import within_reach
from pixmill.sources.listing import Listing
from pixmill.sources.masks.stated import without_content
from pixmill.system.machine import usable_cores
from pixmill.targets.fields import with_first
from pixmill.targets.image import KIND, Form, StoredPictures
from pixmill.targets.protocol import Fitted, Originals

_PROBED = 5
"""The pairs that decide a field's scale, dtype and channels. Workers check all others against them."""


def read_pictures(images: Listing, found: Found, target: TargetSpec) -> Listing:
    """Pair each image with its file, and take the files' digests."""
    if len(twice := np.flatnonzero(np.bincount(found.images, minlength=1) > 1)):
        names = " and ".join(map(quoted, found.files.keys[found.numbers[found.images == twice[0]][:2]]))
        raise SourceError(f"{target.where}: {names} are both paired with one image; spell more of the path")
    used, numbers = np.unique(found.numbers, return_inverse=True)
    files, order = within_reach(found.files.take(used)), replace(found, numbers=numbers).first(len(images))

    def digests_of(part: slice) -> list[int]:
        return [xxh3_64_intdigest(each) if isinstance(each, bytes) else 0 for each in files.take(part).read()]

    parts = prefetched(digests_of, chunks(len(files), 16), usable_cores(), 2 * usable_cores())
    digests = np.array([*(digest for part in parts for digest in part), 0], np.uint64)
    paired = Listing.concatenate([files, without_content(Fault.NO_PAIR)]).take(order)
    stated = StatedPictures(paired, digests[order], target.dtype, target.channels, next(iter(target.ignore), None))
    return replace(images, targets=with_first(images.targets, stated), labels=np.array(-1), classes=())


@dataclass(frozen=True)
class StatedPictures:
    """The files of a paired-image field, one for each image, before they are decoded and stored."""

    files: Listing
    digests: Hashes
    """The hash of each file's bytes when it was scanned."""
    dtype: str = ""
    channels: int = 0
    nodata: int | None = None
    """`dtype`, `channels` and `nodata` are as the description states them."""
    kind = KIND
    is_in_memory = False

    def concatenate(self, parts: Sequence[StatedPictures]) -> StatedPictures:
        files = Listing.concatenate([part.files for part in parts])
        return replace(parts[0], files=files, digests=np.concatenate([part.digests for part in parts]))

    def take(self, index: Index) -> StatedPictures:
        return replace(self, files=self.files.take(index), digests=self.digests[index])

    def renumbered(self, ids: Ints) -> StatedPictures:
        return self

    def blank(self, rows: int) -> StatedPictures:
        return replace(self, files=without_content(Fault.NO_PAIR, rows), digests=np.zeros(rows, np.uint64))

    def shown_classes(self, labels: Ints) -> Ragged[np.int64]:
        return StoredPictures(self.digests).shown_classes(labels)

    def settled(self, recipe: Recipe, images: Listing) -> Recipe:
        """Take the scale that most of a few pairs have, and the dtype and channels that hold them all."""
        if recipe.found:
            return recipe
        probes = [*self._probe(images, recipe)]
        scales = Counter(scale for _, scale, _ in probes if scale)
        if not scales:
            told = next((told for _, _, told in probes), "no pair can be decoded")
            raise SourceError(
                f"{told}; a paired picture has its image's size or a whole multiple of it, so let `images` name the "
                "smaller of each pair"
            )
        dtype = self.dtype or max((_dtype_of(bands.values) for bands, _, _ in probes), key=DTYPES.__getitem__)
        channels = self.channels or max(len(bands.values) for bands, _, _ in probes)
        nodata = probes[0][0].nodata if self.nodata is None else self.nodata
        nodata = float(nodata) if nodata is not None and can_hold(dtype, nodata) else None
        form = Form(scales.most_common(1)[0][0], dtype, channels, nodata)
        return replace(recipe, found=tuple(form._asdict().items()))

    def _probe(self, images: Listing, recipe: Recipe) -> Iterator[tuple[Bands, int, str]]:
        """Yield for a sample of the pairs the paired image, its scale or else 0, and a phrase with both sizes."""
        order = images.keys.argsort()
        for part in filter(len, np.array_split(order[self.digests[order] != 0], _PROBED)):
            for row in part[:_PROBED, None]:
                (image,), (picture,) = images.take(row).read(), self.files.take(row).read()
                size = image.shape[:0:-1] if isinstance(image, np.ndarray) else (read_header(image) or [None])[0]
                with suppress(Rejected):
                    if size and isinstance(picture, bytes):
                        bands = read_pair(picture, recipe)[0]
                        scale = max(bands.size) // max(size)
                        fits = sorted(bands.size) == sorted(side * scale for side in size)
                        told = f"{quoted(images.keys[int(row[0])])} is {size[0]}x{size[1]}, and its paired picture"
                        yield bands, scale * fits, f"{told} {bands.size[0]}x{bands.size[1]}"
                        break

    def fitted(self, originals: Originals) -> Fitted:
        return Fitted([StoredPictures(self.digests)] * len(originals.recipe.sizes), [])

    def fault_rows(self, keys: TextColumn) -> Iterator[tuple[str, ...]]:
        return iter(())

    def versions(self) -> Hashes:
        return self.digests

    def parcel(self, index: Index) -> StatedPictures:
        return replace(self, files=self.files.parcel(index), digests=self.digests[index])

    def read(self) -> Iterator[bytes | Rejected]:
        for digest, content in zip(self.digests.tolist(), self.files.read(), strict=True):
            if isinstance(content, bytes):
                yield content if xxh3_64_intdigest(content) == digest else Rejected(Fault.CHANGED_MASK)
            else:
                yield content if isinstance(content, Rejected) else Rejected(Fault.BAD_PAIR)


def _dtype_of(values: Pixels) -> str:
    """Return the smallest stored dtype that holds the values. Pillow gives some 16-bit files as int32."""
    if np.can_cast(values.dtype, np.uint8):
        return "uint8"
    return "uint16" if values.dtype.kind in "iu" and 0 <= values.min() <= values.max() <= 0xFFFF else "float32"
